"""The stdio transport, which runs an MCP server as a child process."""

import asyncio
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mcp.client.stdio import get_default_environment

from agentreach.adapters.mcp.client.dispatcher import ENVELOPE, Dispatcher, Headers
from agentreach.adapters.mcp.exchange import StaleConnection, message_limit
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.process import ChildProcess, wait_at_most
from agentreach.core import codec
from agentreach.core.adapter import Source
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Unreachable

_STDERR_KEPT = 16_384
_STDERR_SHOWN = 1_500
_GRACE = 2.0


class Stdio(Dispatcher, ChildProcess):
    """Exchanges messages with a child process, as one line of JSON each."""

    def __init__(self, source: Source[McpSettings], ended: Callable[[], object]) -> None:
        Dispatcher.__init__(self, source, ended)
        ChildProcess.__init__(self)
        self._line = bytearray()
        self._stderr = b""
        self._drained = asyncio.Event()
        self._oversize = False

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        settings = self._source.settings
        program, *arguments = settings.command or []
        env, cwd = get_default_environment() | settings.env, settings.cwd or self._source.environment.base
        if sys.platform == "win32":
            program = shutil.which(program) or program
        try:
            async with self.running([program, *arguments], env, cwd):
                try:
                    yield
                finally:
                    await self._background.close()
                    await self._ask_to_stop()
        except OSError as error:
            if self.started:
                raise
            raise Unreachable(
                f"{self._source.name} could not be started: {program} in {cwd}: {error.strerror}. "
                "The operator should check its `command` and `cwd`."
            ) from None

    async def exit_report(self) -> str:
        """Returns the child's exit status and the end of its stderr, as text for an error message."""
        await wait_at_most(self._drained, 0.5)
        status = self.process.get_returncode()
        said = self._source.environment.secrets.scrub(self._stderr.decode(errors="replace")).strip()[-_STDERR_SHOWN:]
        return ("" if status is None else f" It exited with status {status}.") + (said and f" Its last output:\n{said}")

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(codec.encode(message) + b"\n")
        # A write to a pipe that has no reader fails at once, and closes it.
        if self.stdin.is_closing():
            self._close()
            raise StaleConnection(f"{self._source.name} has stopped.")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._line += end
            if not self._receive(self._line, cut=self._oversize):
                # Servers also print banners and logs on stdout. Such lines are kept with stderr.
                self.pipe_data_received(2, bytes(self._line[-_STDERR_KEPT:]) + b"\n")
            self._line, self._oversize = bytearray(), False
        self._line += rest
        if self._oversize or len(self._line) > message_limit():
            del self._line[ENVELOPE:-ENVELOPE]
            self._oversize = True

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._close()

    def process_exited(self) -> None:
        super().process_exited()
        # The server's own children may hold its pipes open. The delay lets a last response be read.
        asyncio.get_running_loop().call_later(0.25, self._close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    async def _ask_to_stop(self) -> None:
        self.stdin.close()
        await wait_at_most(self.exited, _GRACE / 2)
        self.signal(kill=False)
        await wait_at_most(self._drained, _GRACE)
