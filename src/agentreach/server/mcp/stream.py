"""An HTTP response that is plain JSON unless something must be sent ahead of it, and then server-sent events."""

import asyncio

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.server.http import Disconnected, Request

_KEEP_ALIVE_SECONDS = 15
_KEEP_ALIVE = b": keep-alive\n\n"
_BACKLOG = 1000
_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Stream:
    def __init__(self, request: Request, *, accepted: bool) -> None:
        self.started = False
        self._request = request
        self._patience = _KEEP_ALIVE_SECONDS if accepted else None
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()

    def send(self, message: JsonObject) -> None:
        """A client that has stopped reading loses notifications, so that they cannot fill our memory."""
        if "id" in message or self._outbox.qsize() < _BACKLOG:
            self._outbox.put_nowait(_event(message))

    def open(self) -> None:
        self._outbox.put_nowait(_KEEP_ALIVE)

    async def carry(self, work: asyncio.Task[object]) -> None:
        """Writes what is sent until `work` ends. If the client leaves first, `work` is cancelled."""
        leaving = asyncio.ensure_future(self._request.receive())
        for ending in (work, leaving):
            ending.add_done_callback(lambda _: self._outbox.put_nowait(None))
        try:
            while event := await self._next():
                await self._write(event, more=True)
            if not work.done():
                raise Disconnected
        finally:
            work.cancel()
            leaving.cancel()

    async def finish(self, message: JsonObject | None = None) -> None:
        await self._write(_event(message) if message else b"", more=False)

    async def _next(self) -> bytes | None:
        try:
            async with asyncio.timeout(self._patience):
                return await self._outbox.get()
        except TimeoutError:
            return _KEEP_ALIVE

    async def _write(self, body: bytes, *, more: bool) -> None:
        try:
            if not self.started:
                self.started = True
                await self._request.send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            await self._request.send({"type": "http.response.body", "body": body, "more_body": more})
        except OSError:
            raise Disconnected from None


def _event(message: JsonObject) -> bytes:
    return b"event: message\ndata: %b\n\n" % codec.encode(message)
