"""Asks the client of `reach mcp` for its roots, on behalf of the sources that have `workspace: true`."""

import asyncio
from contextlib import suppress

from agentreach.core.codec import Json, JsonObject
from agentreach.engine import Engine
from agentreach.server.mcp.protocol import Exchange, Message, Send, notification

_KEY = "agentreach/roots"
_ANSWER_SECONDS = 10


class ClientRoots:
    """Fetches the roots before the first call, and again after the client says that they have changed."""

    def __init__(self, engine: Engine, send: Send) -> None:
        self._engine = engine
        self._workspace = engine.environment.workspace
        self._send = send
        self._stale = False
        self._asked = 0
        self._answer: asyncio.Future[Json] | None = None
        self._asking = asyncio.Lock()

    def introduce(self, exchange: Exchange) -> None:
        """Notes whether the client has roots, which its `initialize` or its first modern request says."""
        if exchange.method == "initialize":
            given = exchange.params.get("capabilities")
            has_roots = isinstance(given, dict) and given.get("roots") is not None
        elif self._workspace.introduced.is_set() or exchange.method == "ping":
            return
        else:
            has_roots = bool(exchange.meta.capabilities and exchange.meta.capabilities.roots is not None)
        self._workspace.has_roots = self._stale = has_roots
        self._workspace.introduced.set()

    def changed(self) -> None:
        """Handles `notifications/roots/list_changed`."""
        self._stale = self._workspace.has_roots

    def answered(self, message: Message) -> bool:
        """Takes a legacy client's answer to `roots/list`. Returns False for the answer to any other request."""
        if self._answer is None or message.id != f"{_KEY}/{self._asked}":
            return False
        if not self._answer.done():
            self._answer.set_result(message.result)
        return True

    async def refresh(self, exchange: Exchange) -> JsonObject | None:
        """Brings the roots up to date before a call. Returns the result that asks a modern client for them, if any."""
        responses = exchange.params.get("inputResponses")
        answer = responses.pop(_KEY, None) if isinstance(responses, dict) else None
        if answer is None and not (self._asking.locked() or (self._stale and self._is_wanted())):
            return None
        async with self._asking:
            if answer is None:
                if not self._stale or "requestState" in exchange.params:
                    return None
                if exchange.modern:
                    return {"resultType": "input_required", "inputRequests": {_KEY: {"method": "roots/list"}}}
            self._stale = False
            await self._workspace.set_roots(_roots_in(await self._ask() if answer is None else answer))
        return None

    def _is_wanted(self) -> bool:
        return any(getattr(source.settings, "workspace", False) for source in self._engine.registry.sources.values())

    async def _ask(self) -> Json:
        self._asked += 1
        self._answer = asyncio.Future()
        self._send(notification("roots/list", {}) | {"id": f"{_KEY}/{self._asked}"})
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._answer, _ANSWER_SECONDS)
        return None


def _roots_in(answer: Json) -> list[JsonObject]:
    match answer:
        case {"roots": list(roots)}:
            return [root for root in roots if isinstance(root, dict) and isinstance(root.get("uri"), str)]
    return []
