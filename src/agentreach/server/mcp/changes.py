"""Telling clients that their lists have changed."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial

from agentreach.core.codec import JsonObject
from agentreach.core.tool import Catalog
from agentreach.server.mcp import catalogue, tools
from agentreach.server.mcp.exchange import Exchange, Send
from agentreach.server.mcp.wire import INTERNAL_ERROR, INVALID_REQUEST, RpcError, notification
from agentreach.sessions.session import Session

KINDS = ("tools", "prompts", "resources")
MOST_LISTENERS = 10_000


class Changes:
    def __init__(self, catalog: Catalog) -> None:
        self._listeners: set[asyncio.Event] = set()
        self._ended = False
        catalog.subscribe(self._wake)

    async def listen(self, exchange: Exchange) -> JsonObject:
        """The modern `subscriptions/listen`."""
        if exchange.send is None:
            raise RpcError(INVALID_REQUEST, "This method answers with a stream. Accept text/event-stream.", status=406)
        kinds = [kind for kind in KINDS if exchange.params["notifications"].get(f"{kind}ListChanged")]
        tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": exchange.id}}
        honoured = {"notifications": {f"{kind}ListChanged": True for kind in kinds}}
        greeting = notification("notifications/subscriptions/acknowledged", honoured | tag)
        await self.follow(exchange.session, exchange.send, kinds, tag, partial(exchange.send, greeting))
        return tag

    async def follow(
        self,
        session: Session,
        send: Send,
        kinds: Collection[str] = KINDS,
        params: JsonObject | None = None,
        ready: Callable[[], None] = lambda: None,
    ) -> None:
        """Runs until `end`. A change to tools that this caller cannot see is not reported."""
        if len(self._listeners) >= MOST_LISTENERS:
            raise RpcError(INTERNAL_ERROR, "Too many clients are listening. Try again later.", status=503)
        changed = asyncio.Event()
        self._listeners.add(changed)
        try:
            seen = {kind: await _state(session, kind) for kind in kinds}
            ready()
            while not self._ended:
                await changed.wait()
                changed.clear()
                for kind in kinds:
                    before, seen[kind] = seen[kind], await _state(session, kind)
                    if before != seen[kind]:
                        send(notification(f"notifications/{kind}/list_changed", params or {}))
        finally:
            self._listeners.discard(changed)

    def end(self) -> None:
        self._ended = True
        self._wake()

    def _wake(self) -> None:
        for changed in self._listeners:
            changed.set()


async def _state(session: Session, kind: str) -> object:
    if kind == "tools":
        return await tools.listing(session)
    # Only a call to each source could tell whether these lists changed, so whoever has one is told that it may have.
    return object() if catalogue.entries(session, f"{kind}/list") else None
