"""Pools the SSH connections to one host. Each connection carries several commands at once."""

import asyncio
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import asyncssh

from agentreach.adapters.command.program import Output
from agentreach.adapters.common import still_unsent
from agentreach.adapters.ssh.settings import Host
from agentreach.core.call import Call
from agentreach.core.errors import Interrupted, Unreachable
from agentreach.util.concurrency import Background

# sshd makes the login shell the leader of a new process group. The protocol's own signals would need no such number,
# but OpenSSH ignores them when the user is root.
_ANNOUNCE = 'echo "reach-group $$" >&2'
_ANNOUNCED = re.compile(rb"reach-group ([1-9]\d+)\n")
_FORCED_ACKS = 6

log = logging.getLogger("agentreach")

# OpenSSH allows 10 sessions on a connection, and counts a session that is still closing.
_SESSIONS = 7
_KEEPALIVE_SECONDS = 30
_KILL_SECONDS = 10


class Session(asyncssh.SSHClientSession[bytes]):
    """One command, running on one SSH channel."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._group: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.channel: asyncssh.SSHClientChannel[bytes] | None = None
        """Set just before the command is sent."""
        self.running = False
        self._acks_left = _FORCED_ACKS

    async def run(self, connection: asyncssh.SSHClientConnection, command: str, stdin: bytes) -> int:
        """Runs the command and returns its exit status."""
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
        """Closes the channel, and returns the shell command that kills whatever was started on the channel."""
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
        self._force_ack()

    def eof_received(self) -> bool:
        self._force_ack()
        return True

    def exit_status_received(self, status: int) -> None:
        self._output.exited()
        self._force_ack()

    def connection_lost(self, exc: Exception | None) -> None:
        self.running = False
        self._output.closed()

    def _force_ack(self) -> None:
        """Sends an empty debug message, to make TCP acknowledge what has arrived.

        sshd holds back a small packet until the previous packet is acknowledged, which otherwise takes 40 ms.
        """
        if self.channel and self._acks_left:
            self._acks_left -= 1
            self.channel.get_extra_info("connection").send_debug("")


@dataclass(eq=False)
class _Connection:
    hops: list[asyncssh.SSHClientConnection] = field(default_factory=list)
    sessions: set[Session] = field(default_factory=set)
    room: int = _SESSIONS

    def close(self) -> None:
        for hop in reversed(self.hops):
            hop.close()


class ConnectionPool:
    """The pool of connections to one host.

    Args:
        route: The jump hosts in order, followed by the host itself.
    """

    def __init__(self, route: Sequence[Host]) -> None:
        self._route = route
        self._name = route[-1].host
        self._connections: list[_Connection] = []
        self._choosing = asyncio.Lock()
        self._killing = Background()

    async def run(self, call: Call, command: str, stdin: bytes, output: Output) -> int:
        """Runs a command on a connection that has room, and returns the exit status."""
        while True:
            session = Session(output)
            with still_unsent(call):
                connection, fresh = await self._place(session)
            try:
                return await session.run(connection.hops[-1], command, stdin)
            except (asyncssh.Error, OSError) as error:
                if session.channel:
                    raise Interrupted(f"The connection to {self._name} was lost: {error}") from None
                # Either the connection is dead, or this server allows fewer sessions on a connection.
                connection.room = len(connection.sessions) - 1
                if fresh:
                    raise Unreachable(f"{self._name} would not start a session: {error}") from None
            finally:
                self._release(connection, session)

    async def close_idle(self) -> None:
        """Closes the idle connections. Tools that still use the host open new ones."""
        await self._drop([connection for connection in self._connections if not connection.sessions])

    async def close(self) -> None:
        """Kills the commands that are still running, and closes every connection."""
        for connection in self._connections:
            for session in list(connection.sessions):
                self._release(connection, session)
        await self._killing.drain()
        await self._drop(self._connections)

    async def _drop(self, connections: list[_Connection]) -> None:
        self._connections = [connection for connection in self._connections if connection not in connections]
        for connection in connections:
            connection.close()
        await asyncio.gather(*(hop.wait_closed() for connection in connections for hop in connection.hops))

    def _release(self, connection: _Connection, session: Session) -> None:
        if session.running:
            session.running = False
            self._killing.spawn(self._kill(connection, session))
        else:
            connection.sessions.discard(session)

    async def _kill(self, connection: _Connection, session: Session) -> None:
        spare = connection
        try:
            async with asyncio.timeout(_KILL_SECONDS):
                command = await session.kill_command()
                # A running command still counts against its connection's sessions, so the kill may need another
                # connection.
                spare, _ = await self._place(session)
                await spare.hops[-1].run(command)
        except (asyncssh.Error, OSError, Unreachable) as error:
            log.warning("A command may still be running on %s: %r", self._name, error)
        finally:
            connection.sessions.discard(session)
            spare.sessions.discard(session)

    async def _place(self, session: Session) -> tuple[_Connection, bool]:
        """Adds the session to a connection that has room. Returns that connection, and whether it is new."""
        async with self._choosing:
            for dead in [
                connection for connection in self._connections if not connection.room or connection.hops[-1].is_closed()
            ]:
                self._connections.remove(dead)
                dead.close()
            roomy = next(
                (connection for connection in self._connections if len(connection.sessions) < connection.room), None
            )
            connection = roomy or await self._connect()
            connection.sessions.add(session)
            return connection, roomy is None

    async def _connect(self) -> _Connection:
        connection = _Connection()
        try:
            for host in self._route:
                connection.hops.append(await _connect(host, connection.hops[-1] if connection.hops else None))
        except BaseException:
            connection.close()
            raise
        self._connections.append(connection)
        return connection


async def _connect(host: Host, tunnel: asyncssh.SSHClientConnection | None) -> asyncssh.SSHClientConnection:
    options: dict[str, Any] = {"username": host.user or (), "password": host.password, "passphrase": host.passphrase}
    if host.key or host.password:
        options |= {"client_keys": [host.key] if host.key else None, "agent_path": None}
    try:
        if host.host_key:
            options["known_hosts"] = ([asyncssh.import_public_key(host.host_key)], [], [])
        elif host.known_hosts:
            options["known_hosts"] = str(host.known_hosts)
        # ~/.ssh/config is not read, because it could turn off the check of host keys or forward the agent.
        return await asyncssh.connect(
            host.host, host.port, tunnel=tunnel, config=None, keepalive_interval=_KEEPALIVE_SECONDS, **options
        )
    except asyncssh.HostKeyNotVerifiable:
        raise Unreachable(
            f"The host key of {host.host}:{host.port} is unknown or has changed, so nothing was sent. "
            "The operator must verify it, and put it in `known_hosts` or `host_key`."
        ) from None
    except (asyncssh.Error, OSError, ValueError) as error:
        raise Unreachable(f"Cannot connect to {host.host}:{host.port} over SSH: {error}") from None
