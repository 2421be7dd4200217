"""MCP over streamable HTTP. Nothing is kept between requests: a legacy session's id carries all there is to know."""

import secrets
from functools import lru_cache

from msgspec import UNSET
from starlette.datastructures import Headers

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.tool import Tool
from agentreach.reach import Reach
from agentreach.server.callers import session_of
from agentreach.server.http import Request, Response
from agentreach.server.interruption import Interruption
from agentreach.server.mcp import headers, sdk, tools
from agentreach.server.mcp.exchange import Exchange, meta_of, modern_client
from agentreach.server.mcp.methods import Methods, reply
from agentreach.server.mcp.seal import Seal
from agentreach.server.mcp.stream import Stream
from agentreach.server.mcp.wire import (
    CANCELLED,
    INVALID_REQUEST,
    CallParams,
    Client,
    Message,
    Meta,
    RpcError,
    id_in,
    parse,
    read,
)
from agentreach.server.routes import CALLERS, Routes
from agentreach.sessions.call_tools import target_of
from agentreach.sessions.session import Session


class McpDoor:
    def __init__(self, reach: Reach) -> None:
        self._registry = reach.registry
        self._methods = Methods(reach)
        self._seal = Seal(reach.store, "mcp session")
        self._legacy_client = lru_cache(1024)(self._open_session)
        self._cancellable: dict[bytes, Interruption] = {}
        self.routes = Routes()
        self.routes.add("POST", "/mcp", CALLERS)(self.mcp)
        self.routes.add("GET", "/mcp", CALLERS)(self.mcp_changes)

    def end_streams(self) -> None:
        self._methods.end()

    async def mcp(self, request: Request) -> Response | None:
        """Send one MCP message."""
        given, body = request.headers, await request.body()
        try:
            streams = headers.takes_stream(given.get(b"accept", b"*/*"), given.get(b"content-type", b""))
            message, session = parse(body), await session_of(request, "mcp")
            if message.id is UNSET or not message.method:
                return await self._take_note(request, session, message)
            params = message.params or {}
            meta = meta_of(params)
            client = modern_client(meta)
            if client is None or not headers.plainly_match(request, message):
                client = await self._client(request, message, meta)
            exchange = Exchange(session, client, message.id, message.method, params, meta)
            if message.method == "tools/call":
                if b"idempotency-key" in given:
                    meta.idempotency_key = meta.idempotency_key or request.idempotency_key()
                call = read(params, CallParams)
                tool = self._registry.named(call.name)
                if tool and tool.derived(headers.mirrors_arguments) and exchange.modern:
                    await headers.check_mirrored(request, exchange)
                if _is_plain_read(exchange, tool or self._registry.named(target_of(call.name, call.arguments))):
                    return Response.json(reply(exchange, tools.result(exchange, await tools.use(exchange, call))))
            return await self._respond(request, exchange, streams)
        except RpcError as error:
            return Response.json(error.reply(id_in(body)), error.status)

    async def mcp_changes(self, request: Request) -> Response | None:
        """Follow changes to the MCP lists, in the 2025 revisions."""
        version = request.headers.get(b"mcp-protocol-version")
        if version not in headers.LEGACY_VERSIONS or not headers.accepts_events(request.headers.get(b"accept", b"")):
            return Response(b"", 405, [(b"allow", b"POST")])
        await request.body()
        stream = Stream(request)
        try:
            self._legacy_client(request.headers.get(b"mcp-session-id"), version)
            session = await session_of(request, "mcp")
            await stream.carry(self._methods.changes.follow(session, stream.send, ready=stream.keep_alive))
        except RpcError as error:
            return Response.json(error.reply(None), error.status)
        await stream.finish()
        return None

    async def _client(self, request: Request, message: Message, meta: Meta) -> Client:
        version = request.headers.get(b"mcp-protocol-version")
        if version in headers.LEGACY_VERSIONS and meta.version is None:
            id = None if message.method == "initialize" else request.headers.get(b"mcp-session-id")
            return self._legacy_client(id, version)
        client = await sdk.checked_client(message, meta, Headers(scope=request.scope))
        headers.check_task_named(request, message)
        return client

    def _open_session(self, id: bytes | None, version: bytes | None) -> Client:
        if id is None:
            return Client(headers.LEGACY_VERSIONS[version])
        if state := self._seal.open(id.decode("latin-1")):
            return Client(state["version"], tuple(state["modes"]))
        raise RpcError(INVALID_REQUEST, "There is no such session. Initialize again.", status=404)

    async def _respond(self, request: Request, exchange: Exchange, streams: bool) -> Response | None:
        stream = Stream(request)
        exchange.send = stream.send if streams else None
        key = _cancellation_key(request, exchange.session, exchange.id)
        try:
            work = self._cancellably(key, exchange) if key else self._methods.answer(exchange)
            answer, status = await (stream.carry if streams else request.watching)(work), 200
        except RpcError as error:
            answer, status = error.reply(exchange.id), error.status
        if stream.is_used:
            await stream.finish(answer)
            return None
        opened = exchange.method == "initialize" and "result" in answer
        return Response.json(answer, status, [(b"mcp-session-id", self._session_id(exchange.client))] if opened else ())

    async def _cancellably(self, key: bytes, exchange: Exchange) -> JsonObject:
        with Interruption() as self._cancellable[key]:
            try:
                return await self._methods.answer(exchange)
            finally:
                self._cancellable.pop(key, None)

    def _session_id(self, client: Client) -> bytes:
        return self._seal.close(
            {"version": client.version, "modes": client.modes, "id": secrets.token_hex(12)}
        ).encode()

    async def _take_note(self, request: Request, session: Session, message: Message) -> Response:
        if not message.method:
            await self._methods.dialogues.questions.answered(session.caller, message)
        elif message.method == "notifications/cancelled":
            key = _cancellation_key(request, session, (message.params or {}).get("requestId"))
            if running := self._cancellable.get(key):
                running.interrupt(RpcError(CANCELLED, "The request was cancelled."))
        return Response(b"", 202)


def _is_plain_read(exchange: Exchange, tool: Tool | None) -> bool:
    """A read that has nothing to say before its result needs no stream, and no watch on its caller."""
    meta = exchange.meta
    interactive = exchange.client.modes or meta.progress_token is not None or "requestState" in exchange.params
    return not (interactive or meta.traceparent or tool is None or tool.effect != "read" or tool.spec.task)


def _cancellation_key(request: Request, session: Session, id: object) -> bytes:
    """Empty outside a legacy session: many users may share a key, and none may cancel another's request."""
    legacy_session = request.header(b"mcp-session-id")
    return codec.encode([session.caller.scope, legacy_session, id]) if legacy_session else b""
