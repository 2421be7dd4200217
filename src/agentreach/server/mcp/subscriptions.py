"""Passes clients' subscriptions to resources on to the sources, and the sources' updates back."""

from collections.abc import Callable
from contextlib import ExitStack

from agentreach.core.clock import DAY, Timer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.server.mcp import resources
from agentreach.server.mcp.protocol import INVALID_PARAMS, Exchange, RpcError, Send, notification
from agentreach.sessions.session import Session

MOST_FOR_A_CALLER = 1000
UPDATED = "notifications/resources/updated"


async def subscribe(session: Session, uri: str, updated: Callable[[], None], ends: ExitStack) -> bool:
    """Follows a resource for a caller who may read it, until `ends` is closed. Returns whether a source took it."""
    for entry, own_uri in await resources.owners(session, "resources/read", uri):
        if not resources.may_read(session, entry, own_uri):
            continue

        def tell(changed: str, name: str = entry.name) -> None:
            # The grant may have been withdrawn since.
            if (current := session.engine.registry.named(name)) and resources.may_read(session, current, changed):
                updated()

        try:
            ends.callback(await session.engine.registry.sources[entry.source or ""].subscribe(own_uri, tell))
        except CallError as error:
            raise RpcError(INVALID_PARAMS, error.message) from None
        return True
    return False


class LegacySubscriptions:
    """The subscriptions of legacy clients, which outlast their requests and are kept in this process's memory.

    A client over HTTP may leave without a word, so there a subscription ends after a day.
    """

    def __init__(self) -> None:
        self.streams: dict[tuple[str, str], Send] = {}
        """Where each client takes notifications, by its caller's scope and its MCP session."""
        self._held: dict[str, dict[tuple[str, str], tuple[ExitStack, Timer]]] = {}

    async def subscribe(self, exchange: Exchange) -> JsonObject:
        """Handles `resources/subscribe`."""
        session, uri, client = exchange.session, exchange.params["uri"], exchange.client.id
        scope, ends = session.caller.scope, ExitStack()
        if len(self._held.get(scope, ())) >= MOST_FOR_A_CALLER:
            raise RpcError(INVALID_PARAMS, f"A caller may follow {MOST_FOR_A_CALLER} resources. Unsubscribe first.")

        def updated() -> None:
            if send := self.streams.get((scope, client)):
                send(notification(UPDATED, {"uri": uri}))

        if not await subscribe(session, uri, updated, ends):
            raise RpcError(INVALID_PARAMS, f"There is no '{uri[:200]}'. List what there is.")
        self._end(scope, client, uri)
        expiry = session.engine.clock.call_later(DAY, lambda: self._end(scope, client, uri))
        if session.caller.holder == "host" and not client:
            expiry.cancel()
        self._held.setdefault(scope, {})[client, uri] = ends, expiry
        return {}

    async def unsubscribe(self, exchange: Exchange) -> JsonObject:
        """Handles `resources/unsubscribe`."""
        self._end(exchange.session.caller.scope, exchange.client.id, exchange.params["uri"])
        return {}

    def _end(self, scope: str, client: str, uri: str) -> None:
        if held := self._held.get(scope, {}).pop((client, uri), None):
            ends, expiry = held
            ends.close()
            expiry.cancel()
            if not self._held[scope]:
                del self._held[scope]
