"""One command on one channel."""

import asyncio
import re
from contextlib import suppress

import asyncssh

from agentreach.adapters.command.output import Output

# sshd makes the login shell the leader of a new process group. The protocol's own signals would need no such number,
# but OpenSSH ignores them when the user is root.
_ANNOUNCE = 'echo "reach-group $$" >&2'
_ANNOUNCED = re.compile(rb"reach-group ([1-9]\d+)\n")
_PROMPTS = 6


class Session(asyncssh.SSHClientSession[bytes]):
    def __init__(self, output: Output) -> None:
        self._output = output
        self._group: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.channel: asyncssh.SSHClientChannel[bytes] | None = None
        """Set just before the command is sent."""
        self.running = False
        self._prompts = _PROMPTS

    async def run(self, connection: asyncssh.SSHClientConnection, command: str, stdin: bytes) -> int:
        starting = asyncio.create_task(
            connection.create_session(lambda: self, f"{_ANNOUNCE}; {command}", encoding=None)
        )
        # If it fails after this call is cancelled, there is nobody to tell.
        starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            # Cancelled once the command is sent, asyncssh would never deliver the number of the group to end.
            channel, _ = await asyncio.shield(starting)
        finally:
            if not self.channel:
                starting.cancel()
        # The program may have ended without reading.
        with suppress(BrokenPipeError):
            channel.write(stdin)
            channel.write_eof()
        await self._output.ended()
        if (status := channel.get_returncode()) is None:
            raise ConnectionError("it gave no exit status")
        return status

    async def kill_command(self) -> str:
        """Closes the channel, and gives the command that ends whatever was started on it."""
        try:
            return f"kill -s KILL -- -{await asyncio.shield(self._group)}"
        finally:
            if self.channel:
                self.channel.abort()

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self.channel, self.running = chan, True

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype and not self._group.done() and (found := _ANNOUNCED.search(data)):
            self._group.set_result(int(found[1]))
            data = data[: found.start()] + data[found.end() :]
        self._output.add(data, stderr=bool(datatype))
        self._prompt()

    def eof_received(self) -> bool:
        self._prompt()
        return True

    def exit_status_received(self, status: int) -> None:
        self._output.exited()
        self._prompt()

    def connection_lost(self, exc: Exception | None) -> None:
        self.running = False
        self._output.closed()

    def _prompt(self) -> None:
        """sshd holds a small packet until TCP acknowledges the last, which takes 40 ms unless we send something."""
        if self.channel and self._prompts:
            self._prompts -= 1
            self.channel.get_extra_info("connection").send_debug("")
