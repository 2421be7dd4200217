"""Runs a child process in its own process group, so that nothing it starts outlives its use."""

import asyncio
import errno
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import cast

from agentreach.adapters import windows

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
        """Sends SIGKILL to the group if `kill` is true, and SIGTERM otherwise. On Windows it always kills."""
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._kill_job()
                self.process.kill()
            else:
                os.killpg(self.process.get_pid(), signal.SIGKILL if kill else signal.SIGTERM)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.process = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self.process.get_pipe_transport(0))
        if sys.platform == "win32":
            self._kill_job = windows.confine(self.process.get_pid())
        self.started = True

    def process_exited(self) -> None:
        self.exited.set()

    async def _start(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        start = asyncio.get_running_loop().subprocess_exec
        try:
            if sys.platform == "win32":
                env = windows.environment(env)
                # The child opens no console window, and is not sent the Ctrl-C that is meant for Reach.
                flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
                await start(lambda: self, *windows.command_line(argv, env, cwd), env=env, cwd=cwd, creationflags=flags)
            else:
                # The arguments are passed as bytes, so that Reach's locale cannot change them.
                words = [word.encode(errors="surrogateescape") for word in argv]
                await start(lambda: self, *words, env=env, cwd=cwd, start_new_session=True)
        except ValueError as error:  # A NUL, or an = in a variable's name.
            raise OSError(errno.EINVAL, str(error)) from None


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    """Waits until an event is set or `seconds` have passed, and raises nothing in either case."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
