"""Connections to one host, each carrying several commands at once."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import asyncssh

from agentreach.adapters.command.output import Output
from agentreach.adapters.sending import still_unsent
from agentreach.adapters.ssh.settings import Host
from agentreach.core.call import Call
from agentreach.core.errors import Interrupted, Unreachable

# OpenSSH allows 10, and counts one that is still closing.
_SESSIONS = 7
_KEEPALIVE_SECONDS = 30


class _Session(asyncssh.SSHClientSession[bytes]):
    def __init__(self, output: Output) -> None:
        self._output = output
        self.channel: asyncssh.SSHClientChannel[bytes] | None = None
        """Set just before the command is sent."""

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self.channel = chan

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._output.add(data, stderr=datatype is not None)

    def exit_status_received(self, status: int) -> None:
        self._output.exited()

    def connection_lost(self, exc: Exception | None) -> None:
        self._output.closed()

    def end(self) -> None:
        if self.channel:
            if self.channel.get_returncode() is None:
                # OpenSSH passes the signal to the whole process group.
                with suppress(OSError):
                    self.channel.kill()
            self.channel.abort()


@dataclass(eq=False)
class _Link:
    hops: list[asyncssh.SSHClientConnection] = field(default_factory=list)
    sessions: set[_Session] = field(default_factory=set)
    room: int = _SESSIONS

    def close(self) -> None:
        for session in self.sessions:
            session.end()
        for hop in reversed(self.hops):
            hop.close()


class Links:
    def __init__(self, route: Sequence[Host]) -> None:
        self._route = route
        self._links: list[_Link] = []
        self._choosing = asyncio.Lock()

    async def run(self, call: Call, command: str, stdin: bytes, output: Output) -> int:
        name = self._route[-1].host
        while True:
            session = _Session(output)
            with still_unsent(call):
                link, fresh = await self._place(session)
            try:
                return await _run(link, session, command, stdin, output)
            except (asyncssh.Error, OSError) as error:
                if session.channel:
                    raise Interrupted(f"The connection to {name} was lost while the command ran: {error}") from None
                # Either the link is dead, or this server allows fewer sessions on one.
                link.room = len(link.sessions) - 1
                if fresh:
                    raise Unreachable(f"{name} would not start a session: {error}") from None
            finally:
                session.end()
                link.sessions.discard(session)

    async def close(self) -> None:
        links, self._links = self._links, []
        for link in links:
            link.close()
        await asyncio.gather(*(hop.wait_closed() for link in links for hop in link.hops))

    async def _place(self, session: _Session) -> tuple[_Link, bool]:
        async with self._choosing:
            for dead in [link for link in self._links if not link.room or link.hops[-1].is_closed()]:
                self._links.remove(dead)
                dead.close()
            link = next((link for link in self._links if len(link.sessions) < link.room), None)
            if fresh := link is None:
                self._links.append(await self._connect())
            link = link or self._links[-1]
            link.sessions.add(session)
            return link, fresh

    async def _connect(self) -> _Link:
        link = _Link()
        try:
            for host in self._route:
                link.hops.append(await _connect(host, link.hops[-1] if link.hops else None))
        except BaseException:
            link.close()
            raise
        return link


async def _run(link: _Link, session: _Session, command: str, stdin: bytes, output: Output) -> int:
    channel, _ = await link.hops[-1].create_session(lambda: session, command, encoding=None)
    # The program may have ended without reading.
    with suppress(BrokenPipeError):
        channel.write(stdin)
        channel.write_eof()
    await output.ended()
    if (status := channel.get_returncode()) is None:
        raise ConnectionError("it gave no exit status")
    return status


async def _connect(host: Host, tunnel: asyncssh.SSHClientConnection | None) -> asyncssh.SSHClientConnection:
    options: dict[str, Any] = {"username": host.user or (), "password": host.password, "passphrase": host.passphrase}
    if host.key or host.password:
        options |= {"client_keys": [host.key] if host.key else None, "agent_path": None}
    try:
        if host.host_key:
            options["known_hosts"] = ([asyncssh.import_public_key(host.host_key)], [], [])
        elif host.known_hosts:
            options["known_hosts"] = str(host.known_hosts)
        # No ~/.ssh/config, which could turn off the check of host keys or forward the agent.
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
