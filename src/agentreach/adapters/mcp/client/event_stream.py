"""Reads the server-sent events of an MCP server."""

from collections.abc import AsyncIterator, Iterator

from agentreach.adapters.mcp.client.http_pool import Response
from agentreach.adapters.mcp.exchange import message_limit
from agentreach.adapters.transport.streaming import Events
from agentreach.core import limits
from agentreach.core.codec import Json
from agentreach.core.errors import Interrupted, Oversize


class EventStream(Events):
    """The events of one response, as text. An event stream is UTF-8, whatever charset it is labelled with."""

    def __init__(self, response: Response) -> None:
        super().__init__("utf-8")
        self._response = response
        self.last_id: str | None = None
        """The id of the latest whole event that had one, from which a broken stream is resumed."""
        self.retry: float | None = None
        """The seconds that the server wants a client to wait before it resumes."""

    async def __aiter__(self) -> AsyncIterator[tuple[str, str]]:
        """Yields the type and the data of each event, and raises Oversize for an event past the limit."""
        if not self._response.is_event_stream:
            raise Interrupted("The server's answer is not an event stream.")
        pending = 0
        while chunk := await self._response.content.readany():
            pending += len(chunk)
            for event in self.feed(chunk):
                pending = 0
                yield ("message", event) if isinstance(event, str) else (event.get("event") or "message", event["data"])
            if pending > message_limit():
                raise Oversize(limits.RESULT_BYTES)

    def _value(self, text: str) -> Json:
        return text

    def _take(self, line: str) -> Iterator[Json]:
        if not line:
            self.last_id = self._labels.get("id") or self.last_id
        elif line.startswith("retry:") and (wait := line[6:].strip()).isdecimal():
            self.retry = float(wait) / 1000
        return super()._take(line)
