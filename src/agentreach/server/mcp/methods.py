"""What each MCP method does, whichever transport it came by."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version

from agentreach.core.codec import JsonObject
from agentreach.core.traces import continue_trace
from agentreach.reach import Reach
from agentreach.server.mcp import catalogue, passthrough, sdk, tasks, tools
from agentreach.server.mcp.changes import KINDS, Changes
from agentreach.server.mcp.dialogue import Dialogues, InputRequired
from agentreach.server.mcp.exchange import Exchange
from agentreach.server.mcp.wire import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LEGACY,
    MODERN,
    TASKS,
    CallParams,
    Capabilities,
    Client,
    RpcError,
    read,
)

log = logging.getLogger("agentreach")

_CAPABILITIES: JsonObject = {"completions": {}, **{kind: {"listChanged": True} for kind in KINDS}}
# Every list depends on the caller's grants, and may change at any time.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_CACHEABLE = {"server/discover", "tools/list", "resources/read", *catalogue.LISTS}


class Methods:
    def __init__(self, reach: Reach) -> None:
        self.dialogues = Dialogues(reach)
        self.changes = Changes(reach.registry)
        self._server = {"name": "agent-reach", "title": "Agent-Reach", "version": version("agent-reach-gateway")}
        self._handlers: dict[str, Callable[[Exchange], Awaitable[JsonObject]]] = {
            "initialize": self._initialize,
            "server/discover": self._discover,
            "ping": self._ping,
            "tools/list": self._list_tools,
            "subscriptions/listen": self.changes.listen,
            **dict.fromkeys(catalogue.LISTS, passthrough.listing),
            "resources/read": partial(passthrough.read_resource, self.dialogues),
            "prompts/get": partial(passthrough.get_prompt, self.dialogues),
            "completion/complete": passthrough.complete,
        }

    async def answer(self, exchange: Exchange) -> JsonObject:
        """The reply to a request. Raises nothing but RpcError."""
        if exchange.meta.traceparent:
            continue_trace(exchange.meta.traceparent)
        try:
            if exchange.method == "tools/call":
                return reply(exchange, await self._call_tool(exchange))
            if exchange.method in tasks.METHODS:
                return reply(exchange, await tasks.answer(exchange))
            return reply(exchange, await self._handle(exchange))
        except InputRequired as pause:
            return reply(exchange, pause.result)
        except RpcError:
            raise
        except Exception:
            log.exception("An MCP request failed")
            raise RpcError(INTERNAL_ERROR, "Reach failed. Its log has the cause.") from None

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
            raise sdk.no_method(exchange)
        await sdk.check_params(exchange)
        if exchange.params.get("cursor") is not None:
            raise RpcError(INVALID_PARAMS, "Reach gave no such cursor: its lists come whole.")
        result = await handler(exchange)
        return result | _UNCACHED if exchange.modern and exchange.method in _CACHEABLE else result

    async def _initialize(self, exchange: Exchange) -> JsonObject:
        """Leaves what the client said of itself in `exchange.client`, for the transport to keep."""
        wanted = exchange.params["protocolVersion"]
        modes = read(exchange.params["capabilities"], Capabilities).modes()
        exchange.client = Client(wanted if wanted in LEGACY else LEGACY[-1], modes)
        return {"protocolVersion": exchange.client.version, "capabilities": _CAPABILITIES, "serverInfo": self._server}

    async def _discover(self, _: Exchange) -> JsonObject:
        meta = {"io.modelcontextprotocol/serverInfo": self._server}
        capabilities: JsonObject = _CAPABILITIES | {"extensions": {TASKS: {}}}
        return {"supportedVersions": [MODERN], "capabilities": capabilities, "_meta": meta}

    async def _ping(self, _: Exchange) -> JsonObject:
        return {}

    async def _list_tools(self, exchange: Exchange) -> JsonObject:
        return {"tools": await tools.listing(exchange.session)}


def reply(exchange: Exchange, result: JsonObject) -> JsonObject:
    if exchange.modern:
        result.setdefault("resultType", "complete")
    return {"jsonrpc": "2.0", "id": exchange.id, "result": result}
