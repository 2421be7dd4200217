"""The stdio transport, which runs an MCP server as a child process.

A server inherits Reach's proxy and certificate variables, such as `HTTPS_PROXY` and `NODE_EXTRA_CA_CERTS`. It runs in
its own process group, or on Windows in a job object, so whatever it starts ends with it. On Windows, `npx` is found as
`npx.cmd` on the server's own `PATH`. An argument that holds one of `& | < > ^ % ! "` is refused for such a batch file,
because cmd.exe could read the argument as a command.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mcp.client.stdio import get_default_environment

from agentreach.adapters.mcp.client.dispatcher import ENVELOPE, Dispatcher, Headers, answered_by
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
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# Without these, neither a server nor its launcher could reach the network from behind a company's proxy.
_ALSO_INHERITED = frozenset(
    {*_PROXIES, *map(str.lower, _PROXIES), "NODE_USE_ENV_PROXY", "TMPDIR"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}
)


class Stdio(Dispatcher, ChildProcess):
    """Exchanges messages with a child process, as one line of JSON each."""

    # A server that is only slow to start loses nothing: it then answers the probe and the handshake in turn.
    probe_seconds = 3.0

    def __init__(self, source: Source[McpSettings], ended: Callable[[], object]) -> None:
        Dispatcher.__init__(self, source, ended)
        ChildProcess.__init__(self)
        self._line = bytearray()
        self._stderr = b""
        self._drained = asyncio.Event()
        self._oversize = False
        self.stopped_by_itself = False

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        settings, environment = self._source.settings, self._source.environment
        program, *arguments = settings.command or []
        inherited = {name: value for name, value in os.environ.items() if name in _ALSO_INHERITED}
        for name in inherited.keys() & {*_PROXIES, *map(str.lower, _PROXIES)}:
            environment.secrets.add_url(inherited[name])
        env = (dict(os.environ) if settings.inherit_env else get_default_environment()) | inherited | settings.variables
        cwd = settings.cwd or (environment.workspace.folder if settings.workspace else None) or environment.base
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
                "The operator should check its `command` and `cwd`. A desktop app's PATH is often shorter than a "
                "terminal's, so the program may need its full path."
            ) from None

    async def exit_report(self) -> str:
        """Returns the child's exit status and the end of its stderr, as text for an error message."""
        await wait_at_most(self._drained, 0.5)
        said = self._source.environment.secrets.scrub(self._stderr.decode(errors="replace")).strip()[-_STDERR_SHOWN:]
        return self.exit_status() + (said and f" Its last output:\n{said}")

    def exit_status(self) -> str:
        """Returns a sentence with the child's exit status, or nothing if the child still runs."""
        status = self.process.get_returncode()
        return "" if status is None else f" It exited with status {status}."

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(codec.encode(message) + b"\n")
        # A write to a pipe that has no reader fails at once, and closes it.
        if self.stdin.is_closing():
            self._stopped()
            raise StaleConnection(f"{self._source.name} has stopped.")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            self._source.status.write(data)
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._line += end
            self._drop_banner()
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
            self._stopped()

    def process_exited(self) -> None:
        super().process_exited()
        # The server's own children may hold its pipes open. The delay lets a last response be read.
        asyncio.get_running_loop().call_later(0.25, self._stopped)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    def _stopped(self) -> None:
        self.stopped_by_itself = self.stopped_by_itself or not self._closed
        self._close()

    def _drop_banner(self) -> None:
        """Takes off text such as "Loading... ", which was printed with no line end and so precedes an answer."""
        line = self._line
        if line.startswith(b"{") or not line.rstrip().endswith(b"}"):
            return
        if (start := line.find(b'{"')) > 0 and answered_by(line[start:]) in self._waiting:
            self.pipe_data_received(2, bytes(line[:start]) + b"\n")
            del line[:start]

    async def _ask_to_stop(self) -> None:
        self.stdin.close()
        await wait_at_most(self.exited, _GRACE / 2)
        self.signal(kill=False)
        await wait_at_most(self._drained, _GRACE)
