"""A server as a child process.

The SDK's own transport spares the process group when its leader exits, and does not bound a line or keep stderr.
"""

import asyncio
import math
import os
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, cast

import anyio
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from agentreach.adapters.mcp.exchange import OVERSIZE, Stale, current, message_limit
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.core import codec
from agentreach.core.adapter import Source
from agentreach.core.errors import Unreachable

_STDERR_KEPT = 16_384
_STDERR_SHOWN = 1_500
_GRACE = 2.0
_ENVELOPE = 256


class Child(asyncio.SubprocessProtocol):
    """The process, and the SDK's stream of messages to it."""

    def __init__(self, source: Source[McpSettings]) -> None:
        self._source = source
        self._inbox, self.incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
        self._line = bytearray()
        self._stderr = b""
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()
        self._oversize = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[tuple[Any, Any]]:
        with self._inbox, self.incoming:
            await self._start()
            try:
                yield self.incoming, self
            finally:
                await self._stop()

    async def last_words(self) -> str:
        await _briefly(self._drained, 0.5)
        status = self._process.get_returncode()
        said = self._source.environment.secrets.scrub(self._stderr.decode(errors="replace")).strip()[-_STDERR_SHOWN:]
        return ("" if status is None else f" It exited with status {status}.") + (said and f" Its last output:\n{said}")

    async def send(self, item: SessionMessage, /) -> None:
        message, exchange = item.message.model_dump(by_alias=True, exclude_unset=True), current.get(None)
        if not self._stdin.is_closing():
            self._stdin.write(codec.encode(message) + b"\n")
        # A write to a pipe that has no reader fails at once, and closes it.
        if self._stdin.is_closing():
            if exchange and "method" in message and "id" in message:
                exchange.failure = Stale(f"{self._source.name} has stopped.")
            self._inbox.close()
            raise anyio.BrokenResourceError

    async def aclose(self) -> None:
        self._stdin.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._receive(self._line + end)
            self._line, self._oversize = bytearray(), False
        self._line += rest
        if self._oversize or len(self._line) > message_limit():
            del self._line[_ENVELOPE:-_ENVELOPE]
            self._oversize = True

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._inbox.close()

    def process_exited(self) -> None:
        self._exited.set()
        # What it started may hold its pipes open. The wait lets a last answer be read.
        asyncio.get_running_loop().call_later(0.25, self._inbox.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    def _receive(self, line: bytearray) -> None:
        message = None
        with suppress(ValueError, RecursionError):
            if not self._oversize:
                message = jsonrpc_message_adapter.validate_python(codec.decode(line), by_name=False)
        message = message or _unreadable(line, OVERSIZE if self._oversize else PARSE_ERROR)
        if message is None:
            # Servers do print banners and logs here.
            self.pipe_data_received(2, bytes(line[-_STDERR_KEPT:]) + b"\n")
            return
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._inbox.send_nowait(SessionMessage(message))

    async def _start(self) -> None:
        settings = self._source.settings
        program, *arguments = settings.command or ()
        env, cwd = get_default_environment() | settings.env, settings.cwd or self._source.environment.base
        if sys.platform == "win32":
            program = shutil.which(program) or program
        try:
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, program, *arguments, env=env, cwd=cwd, start_new_session=True
            )
        except OSError as error:
            raise Unreachable(
                f"{self._source.name} could not be started: {program} in {cwd}: {error.strerror}. "
                "The operator should check its `command` and `cwd`."
            ) from None
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    async def _stop(self) -> None:
        """Asks by closing stdin, then by signal, and whatever happens ends the whole group."""
        try:
            self._stdin.close()
            await _briefly(self._exited, _GRACE / 2)
            self._signal(kill=False)
            await _briefly(self._drained, _GRACE)
        finally:
            self._signal(kill=True)
            try:
                await _briefly(self._exited, _GRACE)
            finally:
                self._process.close()

    def _signal(self, *, kill: bool) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.get_pid(), signal.SIGKILL if kill else signal.SIGTERM)


def _unreadable(line: bytearray, code: int) -> JSONRPCError | None:
    """An error for the request that the line answers, where the line's two ends name one, so that it does not wait."""
    envelope = line[1:_ENVELOPE].partition(b"{")[0] + line[-_ENVELOPE:].rstrip()[:-1].rpartition(b"}")[2]
    found = re.search(rb'"id": ?(\d+)', envelope)
    if not (found and line.startswith(b"{") and re.search(rb'"(result|error)":', envelope)):
        return None
    return JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=ErrorData(code=code, message="its answer is not JSON"))


async def _briefly(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
