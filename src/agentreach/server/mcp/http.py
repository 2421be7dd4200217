"""Serves MCP over streamable HTTP, with no session state on the server.

A legacy session's id carries everything that is known about the client. The usual request headers pass a quick check
here, and the official SDK checks any others.

`Mcp-Session-Id` is signed, and carries the client's revision and capabilities. Any process on the same store can serve
the next request, and `DELETE /mcp` has nothing to end and answers 405.

A program that serves `agentreach.server.App` without `mount` calls `app.end_streams()` before it shuts down. That ends
the requests that wait for a list to change or for a person to answer.

A Reach session comes from the token, or from a `Reach-Session: ID` header beside a key. With a bare key, each MCP
session is a Reach session, so two windows never share results, replays or an `isolate` server. Rate limits and
idempotency keys still go by the key, and a write is held if another window made it and never learnt its outcome.
Clients of 2026-07-28 have no MCP session, so give each project its own `Reach-Session` header.

A request that is turned away, as for its key or size, keeps its HTTP status. Its body is a JSON-RPC error whose `data`
is the Outcome. A broken stream cannot be resumed, and JSON-RPC batches are refused. When another process receives the
answer to a paused call, it returns the result but not the progress that came before the result.
"""

import secrets
from collections.abc import Awaitable
from functools import lru_cache
from typing import TypeVar

from msgspec import UNSET
from starlette.datastructures import Headers

from agentreach.builtin_tools.call import target_of
from agentreach.core import codec
from agentreach.core.caller import MCP_SESSION
from agentreach.core.codec import JsonObject
from agentreach.core.tool import Tool
from agentreach.reach import Reach
from agentreach.server.auth import session_of
from agentreach.server.http import KEEP_ALIVE_SECONDS, Events, Request, Response, encode_event
from agentreach.server.mcp import protocol, tasks, tools
from agentreach.server.mcp.cancellation import Cancellations
from agentreach.server.mcp.methods import Methods, reply
from agentreach.server.mcp.protocol import (
    HEADER_MISMATCH,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    CallParams,
    Client,
    Exchange,
    Message,
    Meta,
    RpcError,
    Seal,
    checked_client,
    id_in,
    meta_of,
    modern_client,
    parse,
    read,
)
from agentreach.server.routes import CALLERS, Routes
from agentreach.sessions.session import Session
from agentreach.sessions.streaming import BUFFER_BYTES
from agentreach.util.cohorts import load, yield_to_other_calls
from agentreach.util.threads import INLINE_BYTES, run_in_thread

_MODERN = MODERN.encode()
LEGACY_VERSIONS = {None: LEGACY[1]} | {version.encode(): version for version in LEGACY}
"""By the version header, which clients of 2025-03-26 do not send."""
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(tasks.METHODS, "taskId")


@lru_cache(64)
def takes_stream(accept: bytes, content_type: bytes) -> bool:
    """Checks a POST's media types, and returns whether the client accepts events as well as JSON."""
    if _media_types(content_type) != {b"application/json"}:
        raise RpcError(INVALID_REQUEST, "Send Content-Type: application/json.", status=415)
    if not _media_types(accept) & {b"application/json", b"application/*", b"*/*"}:
        raise RpcError(INVALID_REQUEST, "Send Accept: application/json, text/event-stream.", status=406)
    return accepts_events(accept)


def accepts_events(accept: bytes) -> bool:
    """Returns whether an Accept header allows server-sent events."""
    return bool(_media_types(accept) & {b"text/event-stream", b"text/*", b"*/*"})


def plainly_match(request: Request, message: Message) -> bool:
    """Whether a modern request's headers repeat its body byte for byte, and each appears once."""
    headers = request.headers
    if headers.get(b"mcp-protocol-version") != _MODERN or headers.get(b"mcp-method") != message.method.encode():
        return False
    if key := _NAMED_BY.get(message.method):
        name = (message.params or {}).get(key)
        if not (isinstance(name, str) and name.isascii() and name[:2] != "=?"):
            return False
        if headers.get(b"mcp-name") != name.encode():
            return False
    return len(headers) == len(request.scope["headers"])


def check_task_named(request: Request, message: Message) -> None:
    """Checks that `Mcp-Name` repeats a task request's id. The SDK does not know the tasks extension."""
    if message.method in tasks.METHODS and request.header(b"mcp-name") != (message.params or {}).get("taskId"):
        raise RpcError(HEADER_MISMATCH, "The Mcp-Name header must repeat taskId.", status=400)


def mirrors_arguments(tool: Tool) -> bool:
    """Returns whether a tool's schema asks clients to repeat some arguments in headers."""
    return b'"x-mcp-header"' in codec.encode(tool.spec.input)


async def check_mirrored(request: Request, exchange: Exchange) -> None:
    """Checks the headers that repeat a call's arguments, against the schema that the client was shown."""
    call = read(exchange.params, CallParams)
    for tool in await tools.listing(exchange.session):
        if tool["name"] == call.name:
            await protocol.check_mirrored(tool["inputSchema"], call.arguments or {}, Headers(scope=request.scope))


def _media_types(header: bytes) -> set[bytes]:
    return {part.partition(b";")[0].strip().lower() for part in header.split(b",")}


T = TypeVar("T")


class Stream(Events):
    """The event stream of an MCP request, which is used only if a message must be sent ahead of the reply."""

    def send(self, message: JsonObject) -> None:
        """Queues a message. Notifications are dropped if the client has stopped reading, so they cannot fill memory."""
        if "id" in message or self.backlog < BUFFER_BYTES:
            self.post(encode_event("message", message))

    async def carry(self, work: Awaitable[T]) -> T:
        """Writes what is sent until `work` ends. If the client leaves first, `work` is cancelled."""
        with self:
            return await self._request.watching(work)

    async def finish(self, message: JsonObject | None = None) -> None:
        """Sends the last message, if any, and ends the response."""
        await self.write(encode_event("message", message) if message else b"", more=False)


class McpEndpoint:
    """The `/mcp` routes."""

    def __init__(self, reach: Reach) -> None:
        self._registry = reach.engine.registry
        self._methods = Methods(reach)
        self._seal = Seal(reach.engine.store, "mcp session")
        self._session_state = lru_cache(1024)(self._seal.open)
        self._legacy_client = lru_cache(1024)(self._open_session)
        self._cancellations = Cancellations(self._methods.mailbox)
        self.routes = Routes()
        self.routes.add("POST", "/mcp", CALLERS)(self.mcp)
        self.routes.add("GET", "/mcp", CALLERS)(self.mcp_changes)

    def end_streams(self) -> None:
        """Ends the requests that wait for a change or for a person, because the server is stopping."""
        self._methods.end()

    async def mcp(self, request: Request) -> Response | None:
        """Send one MCP message."""
        given, body = request.headers, await request.body()
        try:
            streams = takes_stream(given.get(b"accept", b"*/*"), given.get(b"content-type", b""))
            message = parse(body) if len(body) < INLINE_BYTES else await run_in_thread(parse, body, heavy=True)
            if load.is_high:
                await yield_to_other_calls()
            session = await self._session(request)
            if message.id is UNSET or not message.method:
                return await self._take_note(request, session, message)
            params = message.params or {}
            meta = meta_of(params)
            client = modern_client(meta)
            if client is None or not plainly_match(request, message):
                client = await self._client(request, message, meta)
            exchange = Exchange(session, client, message.id, message.method, params, meta)
            if message.method == "tools/call":
                if b"idempotency-key" in given:
                    meta.default_key(request.idempotency_key())
                call = read(params, CallParams)
                tool = self._registry.named(call.name)
                if tool and tool.derived(mirrors_arguments) and exchange.modern:
                    await check_mirrored(request, exchange)
                if _is_plain_read(exchange, tool or self._registry.named(target_of(call.name, call.arguments))):
                    work = tools.use(exchange, call)
                    outcome = await self._cancellations.run(request, session.caller, message.id, work, watched=False)
                    if not (client.modes and (outcome.approval or outcome.auth)):
                        return Response.json(reply(exchange, tools.result(exchange, outcome)))
                    exchange.outcome = outcome
            return await self._respond(request, exchange, streams)
        except RpcError as error:
            return Response.json(error.reply(id_in(body)), error.status)

    async def mcp_changes(self, request: Request) -> Response | None:
        """Follow changes to the MCP lists, in the 2025 revisions."""
        version = request.headers.get(b"mcp-protocol-version")
        if version not in LEGACY_VERSIONS or not accepts_events(request.headers.get(b"accept", b"")):
            return Response(b"", 405, [(b"allow", b"POST")])
        await request.body()
        stream = Stream(request)
        try:
            client = self._legacy_client(request.headers.get(b"mcp-session-id"), version)
            session = await self._session(request)
            await stream.carry(self._methods.notify(session, client, stream.send, stream.keep_alive))
        except RpcError as error:
            return Response.json(error.reply(None), error.status)
        await stream.finish()
        return None

    async def _session(self, request: Request) -> Session:
        """Returns the request's session. With a bare key, which many windows may share, that is its MCP session."""
        session = await session_of(request, "mcp")
        id = request.headers.get(b"mcp-session-id") if session.caller.session is None else None
        if id and (state := self._session_state(id.decode("latin-1"))):
            session.caller = session.caller.in_own_session(MCP_SESSION + state["id"])
        return session

    async def _client(self, request: Request, message: Message, meta: Meta) -> Client:
        version = request.headers.get(b"mcp-protocol-version")
        if version in LEGACY_VERSIONS and meta.version is None:
            id = None if message.method == "initialize" else request.headers.get(b"mcp-session-id")
            return self._legacy_client(id, version)
        client = await checked_client(message, meta, Headers(scope=request.scope))
        check_task_named(request, message)
        return client

    def _open_session(self, id: bytes | None, version: bytes | None) -> Client:
        if id is None:
            return Client(LEGACY_VERSIONS[version])
        if state := self._session_state(id.decode("latin-1")):
            return Client(state["version"], tuple(state["modes"]), id=state["id"])
        raise RpcError(INVALID_REQUEST, "There is no such session. Initialize again.", status=404)

    async def _respond(self, request: Request, exchange: Exchange, streams: bool) -> Response | None:
        stream = Stream(request)
        exchange.send = stream.send if streams else None
        try:
            work: Awaitable[JsonObject] = self._methods.answer(exchange)
            if b"mcp-session-id" in request.headers:
                work = self._cancellations.run(request, exchange.session.caller, exchange.id, work, watched=True)
            answer, status = await (stream.carry if streams else request.watching)(work), 200
        except RpcError as error:
            answer, status = error.reply(exchange.id), error.status
        if stream.is_used:
            await stream.finish(answer)
            return None
        opened = exchange.method == "initialize" and "result" in answer
        return Response.json(answer, status, [(b"mcp-session-id", self._session_id(exchange.client))] if opened else ())

    def _session_id(self, client: Client) -> bytes:
        return self._seal.close(
            {"version": client.version, "modes": client.modes, "id": secrets.token_hex(12)}
        ).encode()

    async def _take_note(self, request: Request, session: Session, message: Message) -> Response:
        if not message.method:
            await self._methods.dialogues.questions.answered(session.caller, message)
        elif message.method == "notifications/cancelled":
            await self._cancellations.cancel(request, session.caller, (message.params or {}).get("requestId"))
        return Response(b"", 202)


def _is_plain_read(exchange: Exchange, tool: Tool | None) -> bool:
    """Returns whether a call is a read that sends nothing before its outcome, and so needs no stream until then."""
    meta = exchange.meta
    if meta.progress_token is not None or meta.traceparent or "requestState" in exchange.params:
        return False
    if tool is None or tool.effect != "read" or tool.spec.task:
        return False
    return not exchange.client.modes or not tool.derived(_may_keep_waiting)


def _may_keep_waiting(tool: Tool) -> bool:
    """Returns whether a call may ask the user, or last so long that its connection must be kept alive."""
    return bool(tool.adapter.may_ask or tool.spec.fallback or tool.timeout > KEEP_ALIVE_SECONDS)
