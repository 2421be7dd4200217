"""An HTTP response that is plain JSON unless something must be sent ahead of it, and then server-sent events."""

import asyncio

from agentreach.core.codec import JsonObject
from agentreach.server import events
from agentreach.server.http import Disconnected, Request
from agentreach.sessions.streaming import BACKLOG_BYTES


class Stream(events.Writer):
    def __init__(self, request: Request, *, accepted: bool) -> None:
        super().__init__(request)
        self._backlog = 0
        self._patience = events.KEEP_ALIVE_SECONDS if accepted else None
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()

    def send(self, message: JsonObject) -> None:
        """A client that has stopped reading loses notifications, so that they cannot fill our memory."""
        if "id" in message or self._backlog < BACKLOG_BYTES:
            self._queue(events.encode("message", message))

    def open(self) -> None:
        self._queue(events.KEEP_ALIVE)

    async def carry(self, work: asyncio.Task[object]) -> None:
        """Writes what is sent until `work` ends. If the client leaves first, `work` is cancelled."""
        leaving = asyncio.ensure_future(self._request.receive())
        for ending in (work, leaving):
            ending.add_done_callback(lambda _: self._outbox.put_nowait(None))
        try:
            while event := await self._next():
                await self.write(event)
            if not work.done():
                raise Disconnected
        finally:
            work.cancel()
            leaving.cancel()

    async def finish(self, message: JsonObject | None = None) -> None:
        await self.write(events.encode("message", message) if message else b"", more=False)

    def _queue(self, event: bytes) -> None:
        self._backlog += len(event)
        self._outbox.put_nowait(event)

    async def _next(self) -> bytes | None:
        try:
            async with asyncio.timeout(self._patience):
                event = await self._outbox.get()
        except TimeoutError:
            return events.KEEP_ALIVE
        self._backlog -= len(event or b"")
        return event
