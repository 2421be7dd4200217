"""One HTTP exchange, straight on ASGI: a framework's request objects would cost a third of a call's time."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.types import Receive, Scope, Send

from agentreach.core import codec, limits
from agentreach.core.errors import CallError
from agentreach.core.idempotency import key_from_header
from agentreach.gate.identity import Principal
from agentreach.reach import Reach
from agentreach.server.interruption import Interruption

T = TypeVar("T")
Headers = Iterable[tuple[bytes, bytes]]

_SMALL_BODY = 64 * 1024


class Disconnected(Exception):
    """The client has gone, so there is nobody to answer."""


@dataclass(slots=True)
class Response:
    body: bytes
    status: int = 200
    headers: Headers = ()
    content_type: bytes = b"application/json"

    @classmethod
    def json(cls, value: Any, status: int = 200, headers: Headers = ()) -> "Response":
        return cls(codec.encode(value), status, headers)


@dataclass(slots=True)
class Room:
    """What is left of the memory that a server gives to large request bodies."""

    bytes: int


class Request:
    __slots__ = ("headers", "path", "principal", "reach", "receive", "room", "scope", "send", "streaming", "taken")

    principal: Principal
    """Set once the request is authenticated."""

    def __init__(self, reach: Reach, room: Room, scope: Scope, receive: Receive, send: Send) -> None:
        self.room = room
        self.taken = 0
        """Bytes of the room, to give back once the request is answered."""
        self.streaming = False
        """Whether a response of events has begun."""
        self.reach = reach
        self.scope = scope
        self.receive = receive
        self.send = send
        self.path: str = scope["path"].removeprefix(scope.get("root_path", ""))
        self.headers: dict[bytes, bytes] = dict(scope["headers"])

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def idempotency_key(self) -> str | None:
        """Gives the key in the `Idempotency-Key` header, for REST and MCP alike."""
        value = self.headers.get(b"idempotency-key")
        return key_from_header(value) if value else None

    async def body(self) -> bytes:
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
        if size > self.room.bytes:
            raise CallError("rate_limited", "Reach has too many large requests in hand. Try again.", retry_after=1)
        self.room.bytes -= size
        self.taken += size

    async def respond(self, response: Response) -> None:
        kind, length = (b"content-type", response.content_type), (b"content-length", b"%d" % len(response.body))
        await self.send(
            {"type": "http.response.start", "status": response.status, "headers": [kind, length, *response.headers]}
        )
        await self.send({"type": "http.response.body", "body": response.body})

    async def give_up(self) -> None:
        """For a client that has gone. A host's middleware would take a missing response for a fault."""
        if not self.streaming:
            with suppress(OSError):
                await self.respond(Response(b"", 499))

    def calling(self, tool: str, call: Awaitable[T]) -> Awaitable[T]:
        """`watching` for a call to `tool`. A read is spared the cost: nothing is lost if its answer is."""
        known = self.reach.registry.named(tool)
        return call if known and known.effect == "read" else self.watching(call)

    async def watching(self, work: Awaitable[T]) -> T:
        """Cancels `work` if the client leaves, which is how a write learns that its outcome is still owed."""
        with Interruption() as interruption:
            watch = asyncio.create_task(self._watch(interruption))
            try:
                return await work
            finally:
                watch.cancel()

    async def _watch(self, interruption: Interruption) -> None:
        await self.receive()
        interruption.interrupt(Disconnected())
