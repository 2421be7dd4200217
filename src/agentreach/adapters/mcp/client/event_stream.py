"""Reads the server-sent events of an MCP server."""

from collections.abc import Iterator
from typing import Self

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
        self._unread: Iterator[Json] = iter(())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> tuple[str, str]:
        """Returns the type and the data of the next event, and raises Oversize for an event past the limit."""
        if not self._response.is_event_stream:
            raise Interrupted("The server's answer is not an event stream.")
        content, size = self._response.content, 0
        while (event := next(self._unread, None)) is None:
            if size and size > message_limit():
                raise Oversize(limits.RESULT_BYTES)
            if content.at_eof():
                raise StopAsyncIteration
            size += len(chunk := await content.readany())
            self._unread = self.feed(chunk)
        return ("message", event) if isinstance(event, str) else (event.get("event") or "message", event["data"])

    def _value(self, text: str) -> Json:
        return text
