"""An HTTP response that is plain JSON unless something must be sent ahead of it, and then server-sent events."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from agentreach.core.codec import JsonObject
from agentreach.server import events
from agentreach.server.http import Disconnected, Request
from agentreach.sessions.streaming import BACKLOG_BYTES

T = TypeVar("T")


class Stream(events.Writer):
    def __init__(self, request: Request, *, accepted: bool) -> None:
        super().__init__(request)
        self.is_used = False
        """Whether the response has become events."""
        self._accepted = accepted
        self._backlog = 0
        self._outbox: deque[bytes] = deque()
        self._writing: asyncio.Task[None] | None = None
        self._heartbeat: asyncio.TimerHandle | None = None

    def send(self, message: JsonObject) -> None:
        """A client that has stopped reading loses notifications, so that they cannot fill our memory."""
        if "id" in message or self._backlog < BACKLOG_BYTES:
            self._queue(events.encode("message", message))

    def open(self) -> None:
        self._queue(events.KEEP_ALIVE)

    async def carry(self, work: Awaitable[T]) -> T:
        """Writes what is sent until `work` ends. If the client leaves first, `work` is cancelled."""
        if self._accepted:
            self._beat_later()
        try:
            return await self._request.watching(work)
        except (Disconnected, asyncio.CancelledError):
            if self._writing:
                self._writing.cancel()
            raise
        finally:
            self._accepted = False
            if self._heartbeat:
                self._heartbeat.cancel()

    async def finish(self, message: JsonObject | None = None) -> None:
        if self._writing:
            await self._writing
        await self.write(events.encode("message", message) if message else b"", more=False)

    def _queue(self, event: bytes) -> None:
        if self._accepted:
            self.is_used = True
            self._backlog += len(event)
            self._outbox.append(event)
            self._writing = self._writing or asyncio.create_task(self._write_queued())

    async def _write_queued(self) -> None:
        with suppress(Disconnected):
            while self._outbox:
                self._backlog -= len(event := self._outbox.popleft())
                await self.write(event)
        self._writing = None

    def _beat_later(self) -> None:
        self._heartbeat = asyncio.get_running_loop().call_later(events.KEEP_ALIVE_SECONDS, self._beat)

    def _beat(self) -> None:
        if not self._writing:
            self.open()
        self._beat_later()
