"""Responses of server-sent events."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Self

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.outcome import Outcome, Progress
from agentreach.server.http import Disconnected, Request

KEEP_ALIVE_SECONDS = 15

_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Events:
    """The response begins with its first event. Within `with`, one that is quiet is kept alive."""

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
        """Does not wait for the client. Past the `with` block, the event is dropped."""
        if self._open:
            self.is_used = True
            self.backlog += len(event)
            self._outbox.append(event)
            self._writing = self._writing or asyncio.create_task(self._write_posted())

    def keep_alive(self) -> None:
        self.post(b": keep-alive\n\n")

    async def write(self, event: bytes, *, more: bool = True) -> None:
        """Waits for the client, behind whatever was posted."""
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


def encode(name: str, data: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), codec.encode(data))


def preferred(request: Request) -> bool:
    accept = request.headers.get(b"accept", b"").lower()
    return b"text/event-stream" in accept and b"application/json" not in accept


async def relay(request: Request, stream: AsyncGenerator[Progress | Outcome]) -> None:
    """Sends a call's events, as fast as the client reads them."""
    async with aclosing(stream):
        with Events(request) as events:
            while isinstance(event := await anext(stream), Progress):
                await events.write(encode("progress", event))
        await events.write(encode("outcome", event), more=False)
