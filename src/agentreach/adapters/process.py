"""Runs a child process in its own process group, so that nothing it starts outlives its use."""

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


class ChildProcess(asyncio.SubprocessProtocol):
    """A child process and its group. A subclass reads the output through asyncio's protocol callbacks."""

    process: asyncio.SubprocessTransport
    stdin: asyncio.WriteTransport

    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.started = False

    @asynccontextmanager
    async def running(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> AsyncIterator[None]:
        """Runs a program for the length of the block. However the block ends, the whole group is then killed.

        Args:
            argv: The program and its arguments.
            env: The program's complete environment.
            cwd: The program's working directory.

        Raises:
            OSError: The program cannot be started.
        """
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
        """Kills the process group and closes the pipes."""
        if not self.started:
            return
        try:
            self.signal(kill=True)
            # Closing the transport sooner would race with the event loop to reap the process.
            await wait_at_most(self.exited, _REAP_SECONDS)
        finally:
            self.process.close()

    def signal(self, *, kill: bool) -> None:
        """Sends SIGKILL to the group if `kill` is true, and SIGTERM otherwise. On Windows it kills the child alone."""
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
        # The arguments are passed as bytes, so that Reach's locale cannot change them. Windows accepts only text.
        words = argv if sys.platform == "win32" else [word.encode(errors="surrogateescape") for word in argv]
        start = asyncio.get_running_loop().subprocess_exec
        try:
            await start(lambda: self, *words, env=env, cwd=cwd, start_new_session=True)
        except ValueError as error:  # A NUL, or an = in a variable's name.
            raise OSError(errno.EINVAL, str(error)) from None


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    """Waits until an event is set or `seconds` have passed, and raises nothing in either case."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
