"""Responses of server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.outcome import Outcome, Progress
from agentreach.server.http import Disconnected, Request

KEEP_ALIVE_SECONDS = 15
KEEP_ALIVE = b": keep-alive\n\n"

_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Writer:
    def __init__(self, request: Request) -> None:
        self.started = False
        self._request = request

    async def write(self, body: bytes, *, more: bool = True) -> None:
        try:
            if not self.started:
                self.started = True
                await self._request.send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            await self._request.send({"type": "http.response.body", "body": body, "more_body": more})
        except OSError:
            raise Disconnected from None


def encode(name: str, data: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), codec.encode(data))


def preferred(request: Request) -> bool:
    accept = request.headers.get(b"accept", b"").lower()
    return b"text/event-stream" in accept and b"application/json" not in accept


async def relay(request: Request, stream: AsyncGenerator[Progress | Outcome]) -> None:
    """Sends a call's events, as fast as the client reads them."""
    writer = Writer(request)
    heartbeat = asyncio.create_task(_keep_alive(writer))
    try:
        async with aclosing(stream):
            async for event in stream:
                last = isinstance(event, Outcome)
                await writer.write(encode("outcome" if last else "progress", event), more=not last)
    finally:
        heartbeat.cancel()


async def _keep_alive(writer: Writer) -> None:
    with suppress(Disconnected):
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            await writer.write(KEEP_ALIVE)
