"""Connections to one host, each carrying several commands at once."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import asyncssh

from agentreach.adapters.command.output import Output
from agentreach.adapters.sending import still_unsent
from agentreach.adapters.ssh.session import Session
from agentreach.adapters.ssh.settings import Host
from agentreach.core.background import Background
from agentreach.core.call import Call
from agentreach.core.errors import Interrupted, Unreachable

log = logging.getLogger("agentreach")

# OpenSSH allows 10, and counts one that is still closing.
_SESSIONS = 7
_KEEPALIVE_SECONDS = 30
_KILL_SECONDS = 10


@dataclass(eq=False)
class _Link:
    hops: list[asyncssh.SSHClientConnection] = field(default_factory=list)
    sessions: set[Session] = field(default_factory=set)
    room: int = _SESSIONS

    def close(self) -> None:
        for hop in reversed(self.hops):
            hop.close()


class Links:
    def __init__(self, route: Sequence[Host]) -> None:
        self._route = route
        self._name = route[-1].host
        self._links: list[_Link] = []
        self._choosing = asyncio.Lock()
        self._killing = Background()

    async def run(self, call: Call, command: str, stdin: bytes, output: Output) -> int:
        while True:
            session = Session(output)
            with still_unsent(call):
                link, fresh = await self._place(session)
            try:
                return await session.run(link.hops[-1], command, stdin)
            except (asyncssh.Error, OSError) as error:
                if session.channel:
                    raise Interrupted(f"The connection to {self._name} was lost: {error}") from None
                # Either the link is dead, or this server allows fewer sessions on one.
                link.room = len(link.sessions) - 1
                if fresh:
                    raise Unreachable(f"{self._name} would not start a session: {error}") from None
            finally:
                self._release(link, session)

    async def shed(self) -> None:
        """Closes the idle connections. Tools that still use the host open new ones."""
        await self._drop([link for link in self._links if not link.sessions])

    async def close(self) -> None:
        for link in self._links:
            for session in list(link.sessions):
                self._release(link, session)
        await self._killing.drain()
        await self._drop(self._links)

    async def _drop(self, links: list[_Link]) -> None:
        self._links = [link for link in self._links if link not in links]
        for link in links:
            link.close()
        await asyncio.gather(*(hop.wait_closed() for link in links for hop in link.hops))

    def _release(self, link: _Link, session: Session) -> None:
        if session.running:
            session.running = False
            self._killing.spawn(self._kill(link, session))
        else:
            link.sessions.discard(session)

    async def _kill(self, link: _Link, session: Session) -> None:
        spare = link
        try:
            async with asyncio.timeout(_KILL_SECONDS):
                command = await session.kill_command()
                # While the command runs, it counts against the sessions of its own link.
                spare, _ = await self._place(session)
                await spare.hops[-1].run(command)
        except (asyncssh.Error, OSError, Unreachable) as error:
            log.warning("A command may still be running on %s: %r", self._name, error)
        finally:
            link.sessions.discard(session)
            spare.sessions.discard(session)

    async def _place(self, session: Session) -> tuple[_Link, bool]:
        """A link with room for the session, and whether it is new."""
        async with self._choosing:
            for dead in [link for link in self._links if not link.room or link.hops[-1].is_closed()]:
                self._links.remove(dead)
                dead.close()
            roomy = next((link for link in self._links if len(link.sessions) < link.room), None)
            link = roomy or await self._connect()
            link.sessions.add(session)
            return link, roomy is None

    async def _connect(self) -> _Link:
        link = _Link()
        try:
            for host in self._route:
                link.hops.append(await _connect(host, link.hops[-1] if link.hops else None))
        except BaseException:
            link.close()
            raise
        self._links.append(link)
        return link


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
