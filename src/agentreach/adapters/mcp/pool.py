"""Chooses the connection that serves a call: the shared connection, or a session's or a user's own.

With `isolate`, a server that is unused for `idle` seconds is stopped, and that session's next call warns that its state
is lost. Past `sessions`, a new session gets `rate_limited`. A call with no session is refused, since many users may
share a key. The state lives in one Reach process, so Reach refuses such a source beside several workers or replicas.

`reach login SOURCE` prints an address, opens it in the browser, and waits five minutes for the callback on a loopback
port. The tokens are kept encrypted in the store and renewed as needed. Every process on that store uses them without a
restart.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cachetools import LRUCache

from agentreach.adapters.common import still_unsent
from agentreach.adapters.mcp.resources import LISTS
from agentreach.adapters.mcp.settings import Isolation, McpSettings
from agentreach.adapters.mcp.subscriptions import Subscriptions
from agentreach.core.account import Account
from agentreach.core.adapter import Source
from agentreach.core.call import Call
from agentreach.core.clock import DAY, HOUR, MINUTE
from agentreach.core.errors import CallError, Unreachable
from agentreach.text.plurals import counted
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.adapters.mcp.client.connection import Connection

_SHARED = ""
_USER_IDLE = 5 * MINUTE
_MOST_USERS = 200
"""Past this many users' connections, the longest unused is closed. Its user's next call connects again."""


async def import_client() -> None:
    """Imports the client modules in a thread, because the MCP SDK is slow to import."""
    await run_in_thread(import_module, "agentreach.adapters.mcp.client.connection")


class Connections:
    """The connections of one source. Each is opened when it is first needed."""

    def __init__(self, source: Source[McpSettings]) -> None:
        isolate = source.settings.isolate
        self._isolation = Isolation() if isolate is True else isolate or None
        self._source = source
        self._by_scope: dict[str, Connection] = {}
        self._background = Background()
        self._closed = False
        self._subscriptions = Subscriptions()
        self._restarted: float | None = None
        """When the shared server's process was last replaced, until every caller has had time to hear of it."""
        self._warned = LRUCache[str, None](10_000)

    async def shared(self) -> "Connection":
        """Returns the connection that all sessions share."""
        return await self._open(_SHARED)

    async def for_listing(self, account: Account) -> "Connection":
        """Returns a connection on which to list the tools as one user."""
        return await self._open(f"listing {account.id}", account)

    async def for_call(self, call: Call) -> "Connection":
        """Returns the connection for a call.

        The time that a child process takes to start is not charged to the call.
        """
        scope = self._scope(call)
        connection = self._by_scope.get(scope)
        if not (connection and connection.usable):
            connection = await self._open_for(call, scope)
        if self._restarted is not None and scope == _SHARED and not call.tool.passthrough:
            self._warn_of_restart(call, self._restarted)
        return connection

    def _warn_of_restart(self, call: Call, restarted: float) -> None:
        """Warns the next call that the server lost its state, and each other caller's first call within an hour."""
        if self._warned and self._source.environment.clock.now() > restarted + HOUR:
            self._restarted = None
        elif call.caller.scope not in self._warned:
            self._warned[call.caller.scope] = None
            warning = f"The {self._source.name} server was started again, so any state that it held in memory is gone."
            call.warnings += [] if warning in call.warnings else [warning]

    async def _open_for(self, call: Call, scope: str) -> "Connection":
        connection = self._by_scope.get(scope)
        if connection and connection.started and connection.ending and scope != _SHARED and self._isolation:
            call.warnings.append(f"This session's {self._source.name} server was started again, and lost its state.")
        with still_unsent(call):
            # A remote server has no start-up to wait for.
            if self._source.settings.url:
                return await self._open(scope, next(iter((call.accounts or {}).values()), None))
            call.deadline.pause()
            try:
                return await self._open(scope)
            finally:
                call.deadline.restart()

    def renew(self) -> None:
        """Retires every connection. Calls in flight finish where they are, and later calls connect again."""
        for connection in self._by_scope.values():
            connection.retire()

    async def close(self) -> None:
        """Ends every connection, and refuses to open another."""
        self._closed = True
        await self._background.close()

    def _scope(self, call: Call) -> str:
        user = "".join(account.id for account in call.accounts.values()) if call.accounts else _SHARED
        if not self._isolation:
            return user
        if call.tool.passthrough and call.tool.target in LISTS and call.caller.scope + user not in self._by_scope:
            # Clients list on connecting, which is no reason to start a server for each.
            return user
        if call.caller.session is None:
            raise CallError(
                "forbidden",
                f"{self._source.name} keeps state for each session, and this call has none. "
                "Use a session token, or send a Reach-Session header.",
            )
        return call.caller.scope + user

    async def _open(self, scope: str, account: Account | None = None) -> "Connection":
        if not self._by_scope:
            await import_client()
        from agentreach.adapters.mcp.client.connection import Connection

        if self._closed:
            raise Unreachable(f"{self._source.name} is closed.")
        connection = self._by_scope.get(scope)
        if connection is None or connection.ending:
            isolation = None if scope == _SHARED else self._isolation
            if isolation:
                self._make_room(isolation)
            elif account:
                self._make_room_for_user()
                isolation = Isolation(idle=_USER_IDLE)
            restarted = connection is not None and connection.started
            idle, subscriptions = (isolation.idle, Subscriptions()) if isolation else (None, self._subscriptions)
            connection = self._by_scope[scope] = Connection(self._source, idle, subscriptions)
            self._background.spawn(connection.run(account))
            if restarted and not isolation:
                self._source.changed()
                if self._source.settings.command:
                    self._restarted = self._source.environment.clock.now()
                    self._warned.clear()
        await connection.ready()
        if self._source.dormant:
            # The tools may have changed since they were remembered.
            self._source.dormant = False
            self._source.changed()
        return connection

    def _make_room_for_user(self) -> None:
        self._by_scope = {scope: one for scope, one in self._by_scope.items() if not one.ending}
        if len(users := [one for scope, one in self._by_scope.items() if scope != _SHARED]) >= _MOST_USERS:
            min(users, key=lambda one: one.used).retire()

    def _make_room(self, isolation: Isolation) -> None:
        # An ended connection is kept for as long as its session can last, to tell that session what it lost.
        forgotten = self._source.environment.clock.now() - DAY
        self._by_scope = {scope: one for scope, one in self._by_scope.items() if not one.ending or one.used > forgotten}
        if sum(scope != _SHARED and not one.ending for scope, one in self._by_scope.items()) >= isolation.sessions:
            raise CallError(
                "rate_limited",
                f"{self._source.name} already serves {counted(isolation.sessions, 'session')}. Try again later. "
                "The operator can raise `isolate.sessions`.",
            )
