"""HTTP requests, responses and server-sent events, built directly on ASGI.

A web framework's request objects would cost a third of a call's time.
"""

import asyncio
import math
from collections import Counter, deque
from collections.abc import AsyncGenerator, Awaitable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from msgspec import Struct, structs
from starlette.types import Receive, Scope, Send

from agentreach.access.identity import Principal
from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, ErrorCode
from agentreach.core.outcome import Outcome, Progress
from agentreach.reach import Reach
from agentreach.util.concurrency import was_cut_off
from agentreach.util.headers import key_from_header


class Interruption:
    """Lets other code end a request's work, without the cost of a separate task for that work.

    Inside the `with` block, `interrupt` cancels whatever is being awaited, and the block then raises the cause.
    """

    __slots__ = ("_cause", "_task")

    def __enter__(self) -> Self:
        self._task = asyncio.current_task()
        self._cause: Exception | None = None
        return self

    def interrupt(self, cause: Exception) -> None:
        """Cancels the block, which then raises `cause`. Only the first cause counts."""
        if self._task and not self._cause:
            self._cause = cause
            self._task.cancel()

    def __exit__(self, *_: object) -> None:
        task, self._task = self._task, None
        if task and self._cause and not task.uncancel():
            raise self._cause from None


T = TypeVar("T")
Headers = Iterable[tuple[bytes, bytes]]

_SMALL_BODY = 64 * 1024


class Disconnected(Exception):
    """The client has gone, so there is nobody to answer."""


class Response(Struct, gc=False):
    """A complete HTTP response."""

    body: bytes
    status: int = 200
    headers: Headers = ()
    content_type: bytes = b"application/json"
    rest: tuple[bytes, ...] = ()
    """The further parts of a body that is too large to join."""

    @classmethod
    def json(cls, value: Any, status: int = 200, headers: Headers = ()) -> "Response":
        """Returns a response whose body is `value` as JSON."""
        return cls(codec.encode(value), status, headers)


@dataclass(slots=True)
class BodyBudget:
    """Counts the memory that large request bodies hold. One agent may hold half, which leaves room for the others."""

    bytes: int
    held: Counter[str | None] = field(default_factory=Counter)

    def take(self, holder: str | None, size: int) -> None:
        """Reserves memory, or raises `rate_limited` if the server or the holder has none left."""
        if self.held.total() + size > self.bytes or self.held[holder] + size > self.bytes // 2:
            raise CallError("rate_limited", "Reach has too many large requests in hand. Try again.", retry_after=1)
        self.held[holder] += size


_ANONYMOUS: Any = None


class Request(Struct, eq=False):
    """One HTTP request, with the engine that serves it and the means to answer it."""

    reach: Reach
    body_budget: BodyBudget
    scope: Scope
    receive: Receive
    send: Send
    path: str
    """The path beneath the prefix at which the application is mounted."""
    headers: dict[bytes, bytes]
    principal: Principal = _ANONYMOUS
    """Who sent the request. It is None until the request is authenticated, and on a route that is open to all."""
    taken: int = 0
    """The bytes that this request's body has reserved, which are released once the request is answered."""
    streaming: bool = False
    """Whether a response of events has begun."""

    def header(self, name: bytes) -> str | None:
        """Returns a header's value, or None. `name` must be in lower case."""
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def idempotency_key(self) -> str | None:
        """Gives the key in the `Idempotency-Key` header, for REST and MCP alike."""
        value = self.headers.get(b"idempotency-key")
        return key_from_header(value) if value else None

    async def body(self) -> bytes:
        """Reads the whole body. Raises `CallError` if it is too large, and `Disconnected` if the client leaves."""
        chunks, read, announced = [], 0, int(self.headers.get(b"content-length", 0))
        while announced <= limits.REQUEST_BYTES:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise Disconnected
            chunks.append(chunk := message.get("body", b""))
            if (read := read + len(chunk)) > _SMALL_BODY:
                if read > limits.REQUEST_BYTES:
                    break
                self._take(read - self.taken)
            if not message.get("more_body"):
                return b"".join(chunks)
        raise limits.request_too_large()

    def _take(self, size: int) -> None:
        self.body_budget.take(self._holder(), size)
        self.taken += size

    def release_body(self) -> None:
        """Frees the memory that this request reserved for its body."""
        self.body_budget.held -= Counter({self._holder(): self.taken})

    def _holder(self) -> str | None:
        caller = self.principal.caller if self.principal else None
        return caller.shares[0] if caller else None

    async def respond(self, response: Response) -> None:
        """Sends a complete response."""
        body, rest = response.body, response.rest
        size = sum(map(len, rest), len(body)) if rest else len(body)
        kind, length = (b"content-type", response.content_type), (b"content-length", b"%d" % size)
        await self.send(
            {"type": "http.response.start", "status": response.status, "headers": [kind, length, *response.headers]}
        )
        for part in rest:
            await self.send({"type": "http.response.body", "body": body, "more_body": True})
            body = part
        await self.send({"type": "http.response.body", "body": body})

    async def give_up(self) -> None:
        """Answers 499 to a client that has gone, because a host's middleware takes a missing response for a fault."""
        if not self.streaming:
            with suppress(OSError):
                await self.respond(Response(b"", 499))

    def calling(self, tool: str, call: Awaitable[T]) -> Awaitable[T]:
        """Applies `watching` to a call, unless the tool is a read. A read's lost answer does no harm."""
        known = self.reach.engine.registry.named(tool)
        return call if known and known.effect == "read" else self.watching(call)

    async def watching(self, work: Awaitable[T]) -> T:
        """Awaits `work`, and cancels it if the client leaves.

        A write thereby learns that its outcome was not delivered.
        """
        with Interruption() as interruption:
            watch = asyncio.create_task(self.interrupt_on_leaving(interruption))
            # In MCP 2026-07-28, closing the connection is how a client cancels.
            if self.headers.get(b"mcp-protocol-version", b"") < b"2026-07-28":
                was_cut_off.set(lambda: watch.done() and not watch.cancelled())
            try:
                return await work
            finally:
                watch.cancel()

    async def interrupt_on_leaving(self, interruption: Interruption) -> None:
        """Waits for the client to leave, and then interrupts. The body must have been read."""
        await self.receive()
        interruption.interrupt(Disconnected())


_BY_CODE: dict[ErrorCode, int] = {
    "unauthenticated": 401,
    "forbidden": 403,
    "tool_not_found": 404,
    "not_found": 404,
    "conflict": 409,
    "cancelled": 409,
    "too_large": 413,
    "invalid_params": 422,
    "rate_limited": 429,
    "internal": 500,
    "upstream_error": 502,
    "outcome_unknown": 502,
    "tool_offline": 503,
    "circuit_open": 503,
    "timeout": 504,
}


def outcome_response(outcome: Outcome) -> Response:
    """Returns an Outcome as a response, with the HTTP status that fits and any Retry-After header."""
    error = outcome.error
    if outcome.auth:
        return _with_outcome(outcome, 403)
    if error is None:
        return _with_outcome(outcome, 202 if outcome.status in ("needs_approval", "pending") else 200)
    status = _BY_CODE[error.code]
    if error.code == "too_large" and error.executed == "yes":
        status = 502  # 413 speaks of the request, and a result that is too large is the back end's doing.
    elif error.code == "internal" and error.retry_after:
        status = 503
    headers = [(b"retry-after", b"%d" % math.ceil(error.retry_after))] if error.retry_after else []
    return _with_outcome(outcome, status, headers)


def _with_outcome(outcome: Outcome, status: int, headers: Headers = ()) -> Response:
    """Sends a large result as the JSON that the pipeline has made, since encoding it again would block the loop."""
    if not (payload := outcome.large_payload()):
        return Response(codec.encode(outcome), status, headers)
    # Only `status` comes before `data`, so the first null is that of `data`.
    head, _, tail = codec.encode(structs.replace(outcome, data=None)).partition(b"null")
    return Response(head, status, headers, rest=(payload, tail))


KEEP_ALIVE_SECONDS = 15

_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Events:
    """A response of server-sent events.

    The response begins with its first event. Inside the `with` block, a quiet stream is kept alive.
    """

    def __init__(self, request: Request) -> None:
        self.is_used = False
        self.backlog = 0
        """Bytes that are posted and not yet written."""
        self._request = request
        self._open = False
        self._outbox: deque[bytes] = deque()
        self._writing: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self._open = True
        self._beat_later()
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        self._open = False
        self._heartbeat.cancel()
        if self._writing and isinstance(error, Disconnected | asyncio.CancelledError):
            self._writing.cancel()

    def post(self, event: bytes) -> None:
        """Queues an event without waiting for the client. Outside the `with` block, the event is dropped."""
        if self._open:
            self.is_used = True
            self.backlog += len(event)
            self._outbox.append(event)
            self._writing = self._writing or asyncio.create_task(self._write_posted())

    def keep_alive(self) -> None:
        """Queues a comment, so that proxies keep the connection open."""
        self.post(b": keep-alive\n\n")

    async def write(self, event: bytes, *, more: bool = True) -> None:
        """Sends an event after any that are queued, and waits for the client. `more=False` ends the response."""
        if self._writing:
            await self._writing
        await self._send(event, more)

    async def _write_posted(self) -> None:
        with suppress(Disconnected):
            while self._outbox:
                self.backlog -= len(event := self._outbox.popleft())
                await self._send(event, True)
        self._writing = None

    async def _send(self, body: bytes, more: bool) -> None:
        try:
            if not self._request.streaming:
                self._request.streaming = True
                await self._request.send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            await self._request.send({"type": "http.response.body", "body": body, "more_body": more})
        except OSError:
            raise Disconnected from None

    def _beat_later(self) -> None:
        self._heartbeat = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._beat)

    def _beat(self) -> None:
        if not self._writing:
            self.keep_alive()
        self._beat_later()


def encode_event(name: str, data: Json) -> bytes:
    """Encodes one server-sent event with JSON data."""
    return b"event: %b\ndata: %b\n\n" % (name.encode(), codec.encode(data))


def prefers_events(request: Request) -> bool:
    """Returns whether the client asks for server-sent events and does not accept JSON."""
    accept = request.headers.get(b"accept", b"").lower()
    return b"text/event-stream" in accept and b"application/json" not in accept


async def relay_events(request: Request, stream: AsyncGenerator[Progress | Outcome]) -> None:
    """Sends a call's events, as fast as the client reads them."""
    async with aclosing(stream):
        with Events(request) as events:
            while isinstance(event := await anext(stream), Progress):
                await events.write(encode_event("progress", event))
        await events.write(encode_event("outcome", event), more=False)
