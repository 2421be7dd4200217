"""The HTTP+SSE transport of 2024: messages are posted, and all answers come on one stream.

The SDK's own posts one message at a time, rounds decimals, and leaves a request waiting when its post is refused.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp.shared._httpx_utils import SERVER_URL_EXTENSION, request_within_origin, sse_within_origin
from mcp.shared._per_request_error import PerRequestError

from agentreach.adapters.mcp.client.streams import Streams
from agentreach.adapters.mcp.exchange import WrongEndpoint, current, message_limit

MESSAGE_KIND = "mcp.message_kind"
"""The request extension in which the SDK says what a post carries."""


class SseStreams(Streams):
    def __init__(self, client: httpx2.AsyncClient, url: str) -> None:
        super().__init__()
        self._client = client
        self._url = url

    @asynccontextmanager
    async def running(self) -> AsyncIterator[tuple[Any, Any]]:
        async with sse_within_origin(self._client, self._url, max_event_size=message_limit()) as source:
            events = aiter(source)
            self._endpoint = await _endpoint(source.response.url, events)
            reader = asyncio.create_task(self._read(events))
            try:
                yield self.incoming, self
            finally:
                reader.cancel()
                await asyncio.wait([reader])

    async def _read(self, events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
        with self._inbox, suppress(httpx2.HTTPError):
            async for event in events:
                if event.event == "message":
                    self._receive(event.data.encode())

    async def _write(self, message: bytes, *, request: bool) -> None:
        extensions = {SERVER_URL_EXTENSION: self._url, MESSAGE_KIND: "request" if request else "background"}
        headers = {"content-type": "application/json"}
        with suppress(PerRequestError):
            await request_within_origin(
                self._client, "POST", self._endpoint, content=message, headers=headers, extensions=extensions
            )
        if request and (failure := current.get().failure):
            raise PerRequestError(failure.message)


async def _endpoint(url: httpx2.URL, events: AsyncIterator[httpx2.ServerSentEvent]) -> httpx2.URL:
    with suppress(httpx2.SSEError):
        async for event in events:
            if event.event == "endpoint":
                endpoint = url.join(event.data)
                # Every post carries the source's keys.
                if (endpoint.scheme, endpoint.netloc) == (url.scheme, url.netloc):
                    return endpoint
                break
    raise WrongEndpoint("The server named no endpoint of its own for messages. The operator should check its `url`.")
