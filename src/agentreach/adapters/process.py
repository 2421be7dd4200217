"""A child process that leads a group of its own, and does not outlive its use."""

import asyncio
import errno
import os
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import cast

_REAP_SECONDS = 1.0


class Child(asyncio.SubprocessProtocol):
    process: asyncio.SubprocessTransport
    stdin: asyncio.WriteTransport

    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.started = False

    @asynccontextmanager
    async def running(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> AsyncIterator[None]:
        """Raises OSError if the program cannot be started. However the block ends, the whole group has too."""
        starting = asyncio.create_task(self._start(argv, env, cwd))
        try:
            # Cancelled half-way, asyncio would kill the leader alone, and wait for ever on pipes that the rest hold.
            await asyncio.shield(starting)
            yield
        finally:
            if not starting.done():
                await asyncio.gather(starting, return_exceptions=True)
            await self.end()

    async def end(self) -> None:
        if not self.started:
            return
        try:
            self.signal(kill=True)
            # Closing sooner would race the event loop to reap it.
            await briefly(self.exited, _REAP_SECONDS)
        finally:
            self.process.close()

    def signal(self, *, kill: bool) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.get_pid(), signal.SIGKILL if kill else signal.SIGTERM)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.process = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self.process.get_pipe_transport(0))
        self.started = True

    def process_exited(self) -> None:
        self.exited.set()

    async def _start(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        # As bytes, so that the locale Reach runs in has no say. Windows takes text alone.
        words = argv if sys.platform == "win32" else [word.encode(errors="surrogateescape") for word in argv]
        start = asyncio.get_running_loop().subprocess_exec
        try:
            await start(lambda: self, *words, env=env, cwd=cwd, start_new_session=True)
        except ValueError as error:  # A NUL, or an = in a variable's name.
            raise OSError(errno.EINVAL, str(error)) from None


async def briefly(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
