"""Handles each MCP method for both transports, and notifies clients when their lists change."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial
from importlib.metadata import version

from agentreach.core.codec import JsonObject
from agentreach.core.tool import Catalog
from agentreach.core.trace import continue_trace
from agentreach.reach import Reach
from agentreach.server.mcp import resources, subscriptions, tasks, tools
from agentreach.server.mcp.elicitation import AnsweredElsewhere, Dialogues, InputRequired
from agentreach.server.mcp.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    TASKS,
    CallParams,
    Capabilities,
    Client,
    Exchange,
    RpcError,
    Send,
    check_params,
    no_method,
    notification,
    read,
)
from agentreach.sessions.session import Session
from agentreach.storage.mailbox import Mailbox

KINDS = ("tools", "prompts", "resources")
MOST_LISTENERS = 10_000
"""For each agent, or each of its tenants, in each process."""


class Changes:
    """Sends `list_changed` notifications to the clients that are listening."""

    def __init__(self, catalog: Catalog) -> None:
        self._listeners: set[asyncio.Event] = set()
        self._by_agent = Counter[str | None]()
        self._ended = False
        catalog.subscribe(self._wake)

    async def listen(self, exchange: Exchange) -> JsonObject:
        """Handles `subscriptions/listen`, by which a modern client asks for notifications."""
        if exchange.send is None:
            raise RpcError(INVALID_REQUEST, "This method answers with a stream. Accept text/event-stream.", status=406)
        kinds = [kind for kind in KINDS if exchange.params["notifications"].get(f"{kind}ListChanged")]
        tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": exchange.id}}
        honoured: JsonObject = {f"{kind}ListChanged": True for kind in kinds}
        uris = list(dict.fromkeys(exchange.params["notifications"].get("resourceSubscriptions") or ()))
        with ExitStack() as ends:
            for uri in uris[: subscriptions.MOST_FOR_A_CALLER]:
                updated = partial(exchange.send, notification(subscriptions.UPDATED, {"uri": uri} | tag))
                if await subscriptions.subscribe(exchange.session, uri, updated, ends):
                    honoured.setdefault("resourceSubscriptions", []).append(uri)
            greeting = notification("notifications/subscriptions/acknowledged", {"notifications": honoured} | tag)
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
        """Notifies one session of changes until `end`. A change to tools that the caller cannot see is not reported."""
        if self._by_agent[agent := session.caller.agent_in_tenant] >= MOST_LISTENERS:
            raise RpcError(INTERNAL_ERROR, "This agent has too many clients listening. Try again later.", status=503)
        self._by_agent[agent] += 1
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
            self._by_agent[agent] -= 1
            if not self._by_agent[agent]:
                del self._by_agent[agent]

    def end(self) -> None:
        """Makes every `follow` return."""
        self._ended = True
        self._wake()

    def _wake(self) -> None:
        for changed in self._listeners:
            changed.set()


async def _state(session: Session, kind: str) -> object:
    if kind == "tools":
        return await tools.listing(session)
    # Only a call to each source could tell whether these lists changed, so whoever has one is told that it may have.
    return object() if resources.entries(session, f"{kind}/list") else None


log = logging.getLogger("agentreach")

_CAPABILITIES: JsonObject = {"completions": {}, **{kind: {"listChanged": True} for kind in KINDS}}
_CAPABILITIES["resources"]["subscribe"] = True
# Clients give a server about ten seconds to connect.
_INSTRUCTIONS_SECONDS = 5
# Every list depends on the caller's grants, and may change at any time.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_CACHEABLE = {"server/discover", "tools/list", "resources/read", *resources.LISTS}


class Methods:
    """Dispatches MCP requests to their handlers."""

    def __init__(self, reach: Reach) -> None:
        self.mailbox = Mailbox(reach.engine.store)
        self.dialogues = Dialogues(reach, self.mailbox, self.answer)
        self.changes = Changes(reach.engine.registry)
        self._subscriptions = subscriptions.LegacySubscriptions()
        self._server = {"name": "agent-reach", "title": "Agent-Reach", "version": version("agent-reach-gateway")}
        self._handlers: dict[str, Callable[[Exchange], Awaitable[JsonObject]]] = {
            "initialize": self._initialize,
            "server/discover": self._discover,
            "ping": self._ping,
            "tools/list": self._list_tools,
            "subscriptions/listen": self.changes.listen,
            **dict.fromkeys(resources.LISTS, resources.listing),
            "resources/read": partial(resources.read_resource, self.dialogues),
            "resources/subscribe": self._subscriptions.subscribe,
            "resources/unsubscribe": self._subscriptions.unsubscribe,
            "prompts/get": partial(resources.get_prompt, self.dialogues),
            "completion/complete": resources.complete,
        }

    async def answer(self, exchange: Exchange) -> JsonObject:
        """Returns the reply to a request. The only exception that it raises is `RpcError`."""
        if exchange.meta.traceparent:
            continue_trace(exchange.meta.traceparent)
        try:
            if exchange.method == "tools/call":
                return reply(exchange, await self._call_tool(exchange))
            if exchange.method in tasks.METHODS:
                return reply(exchange, await tasks.answer(exchange))
            return reply(exchange, await self._handle(exchange))
        except AnsweredElsewhere as elsewhere:
            return elsewhere.reply
        except InputRequired as pause:
            return reply(exchange, pause.result)
        except RpcError:
            raise
        except Exception:
            log.exception("An MCP request failed")
            raise RpcError(INTERNAL_ERROR, "Reach failed. Its log has the cause.") from None

    async def notify(
        self, session: Session, client: Client, send: Send, ready: Callable[[], None] = lambda: None
    ) -> None:
        """Sends a legacy client the changes to its lists and to the resources that it follows, until `end`."""
        streams, key = self._subscriptions.streams, (session.caller.scope, client.id)
        streams[key] = send
        try:
            await self.changes.follow(session, send, ready=ready)
        finally:
            if streams.get(key) is send:
                del streams[key]

    def end(self) -> None:
        """Ends the requests that wait for a change or for a person."""
        self.changes.end()
        self.dialogues.end()

    async def _call_tool(self, exchange: Exchange) -> JsonObject:
        call = read(exchange.params, CallParams)
        tasks.check_required(exchange, call.name)
        outcome = await self.dialogues.run(exchange, partial(tools.use, exchange, call))
        return await tasks.result(exchange, call.name, outcome)

    async def _handle(self, exchange: Exchange) -> JsonObject:
        handler = self._handlers.get(exchange.method)
        if handler is None:
            raise no_method(exchange)
        await check_params(exchange)
        if exchange.params.get("cursor") is not None:
            raise RpcError(INVALID_PARAMS, "Reach gave no such cursor: its lists come whole.")
        result = await handler(exchange)
        return result | _UNCACHED if exchange.modern and exchange.method in _CACHEABLE else result

    async def _initialize(self, exchange: Exchange) -> JsonObject:
        """Handles `initialize`, and leaves the client's details in `exchange.client` for the transport to keep."""
        wanted = exchange.params["protocolVersion"]
        modes = read(exchange.params["capabilities"], Capabilities).modes()
        exchange.client = Client(wanted if wanted in LEGACY else LEGACY[-1], modes)
        about = {"protocolVersion": exchange.client.version, "capabilities": _CAPABILITIES, "serverInfo": self._server}
        return about | await _instructions(exchange.session)

    async def _discover(self, exchange: Exchange) -> JsonObject:
        meta = {"io.modelcontextprotocol/serverInfo": self._server}
        capabilities: JsonObject = _CAPABILITIES | {"extensions": {TASKS: {}}}
        about = {"supportedVersions": [MODERN], "capabilities": capabilities, "_meta": meta}
        return about | await _instructions(exchange.session)

    async def _ping(self, _: Exchange) -> JsonObject:
        return {}

    async def _list_tools(self, exchange: Exchange) -> JsonObject:
        return {"tools": await tools.listing(exchange.session)}


async def _instructions(session: Session) -> JsonObject:
    """Returns the `instructions` field. A client reads it only on connecting, so starting sources are waited for."""
    with suppress(TimeoutError):
        await asyncio.wait_for(session.engine.registry.wait_for_sources(), _INSTRUCTIONS_SECONDS)
    return {"instructions": text} if (text := resources.instructions(session)) else {}


def reply(exchange: Exchange, result: JsonObject) -> JsonObject:
    """Wraps a result as the JSON-RPC reply to a request."""
    if exchange.modern:
        result.setdefault("resultType", "complete")
    return {"jsonrpc": "2.0", "id": exchange.id, "result": result}
