"""An HTTP response that is plain JSON unless something must be sent ahead of it, and then server-sent events."""

from collections.abc import Awaitable
from typing import TypeVar

from agentreach.core.codec import JsonObject
from agentreach.server.events import Events, encode
from agentreach.sessions.streaming import BACKLOG_BYTES

T = TypeVar("T")


class Stream(Events):
    def send(self, message: JsonObject) -> None:
        """A client that has stopped reading loses notifications, so that they cannot fill our memory."""
        if "id" in message or self.backlog < BACKLOG_BYTES:
            self.post(encode("message", message))

    async def carry(self, work: Awaitable[T]) -> T:
        """Writes what is sent until `work` ends. If the client leaves first, `work` is cancelled."""
        with self:
            return await self._request.watching(work)

    async def finish(self, message: JsonObject | None = None) -> None:
        await self.write(encode("message", message) if message else b"", more=False)
