"""A program as a child process, in a process group of its own."""

import asyncio
import errno
import os
import signal
import sys
from contextlib import suppress
from typing import cast

from agentreach.adapters.command.output import Output
from agentreach.adapters.command.program import ProgramAdapter, ProgramSettings
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.errors import CallError, Unreachable
from agentreach.core.model import LocalPath

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "SYSTEMROOT", "PATHEXT", "TEMP", "USERPROFILE")


class CommandSettings(ProgramSettings):
    cwd: LocalPath | None = None
    """Default: the config's folder."""


class CommandAdapter(ProgramAdapter[CommandSettings]):
    Settings = CommandSettings

    def __init__(self, settings: CommandSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._env = {**inherited, "LANG": "C.UTF-8", **settings.env}
        self._cwd = settings.cwd or environment.base
        self._running: set[_Child] = set()

    async def run(self, call: Call, argv: list[str], stdin: bytes, output: Output) -> int:
        self._running.add(child := _Child(stdin, output))
        # Cancelled half-way, asyncio would kill the leader alone, and wait for ever on pipes that its children hold.
        starting = asyncio.ensure_future(self._start(child, argv))
        try:
            process = await asyncio.shield(starting)
            await output.ended()
            return cast(int, process.get_returncode())
        finally:
            if not starting.done():
                await asyncio.gather(starting, return_exceptions=True)
            self._running.discard(child)
            await child.end()

    async def close(self) -> None:
        await asyncio.gather(*(child.end() for child in self._running))

    async def _start(self, child: "_Child", argv: list[str]) -> asyncio.SubprocessTransport:
        try:
            # As bytes, so that the locale Reach runs in has no say.
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: child, *map(str.encode, argv), env=self._env, cwd=self._cwd, start_new_session=True
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise CallError("invalid_params", "The arguments are too long for a command line.") from None
            raise Unreachable(
                f"{argv[0]} could not be started in {self._cwd}: {error.strerror}. "
                "The operator should check its `argv` and `cwd`."
            ) from None
        return process


class _Child(asyncio.SubprocessProtocol):
    def __init__(self, stdin: bytes, output: Output) -> None:
        self._stdin = stdin
        self._output = output
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        pipe = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        if not pipe.is_closing():
            pipe.write(self._stdin)
            pipe.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output.add(data, stderr=fd == 2)

    def process_exited(self) -> None:
        self._exited.set()
        self._output.exited()

    def connection_lost(self, exc: Exception | None) -> None:
        self._output.closed()

    async def end(self) -> None:
        if not (process := self._process):
            return
        try:
            with suppress(ProcessLookupError, PermissionError, TimeoutError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.get_pid(), signal.SIGKILL)
                # Closing sooner would race the event loop to reap it.
                async with asyncio.timeout(1):
                    await self._exited.wait()
        finally:
            process.close()
