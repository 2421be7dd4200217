"""The HTTP+SSE transport of 2024: messages are posted, and all answers come on one stream."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import httpx2

from agentreach.adapters.mcp.client.failures import Refusal
from agentreach.adapters.mcp.client.peer import Headers, Peer
from agentreach.adapters.mcp.client.web import Web, events_of, start_of
from agentreach.adapters.mcp.exchange import WrongEndpoint
from agentreach.core.codec import JsonObject


class Sse(Peer):
    _web: Web

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        async with Web.opened(self._source) as self._web, aclosing(await self._stream()) as stream:
            events = aiter(events_of(stream))
            self._endpoint = await _endpoint(stream.url, events)
            self._background.spawn(self._read(events))
            try:
                yield
            finally:
                await self._background.close()

    async def _stream(self) -> httpx2.Response:
        try:
            return await self._web.stream({})
        except Refusal as refusal:
            if refusal.status == 401:
                raise
            raise WrongEndpoint(refusal.message) from None

    async def _read(self, events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
        with suppress(httpx2.HTTPError):
            async for event in events:
                if event.event == "message":
                    self._receive(event.data.encode())
        self._close()

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        await start_of(await self._web.post(message, {}, self._endpoint))


async def _endpoint(url: httpx2.URL, events: AsyncIterator[httpx2.ServerSentEvent]) -> httpx2.URL:
    with suppress(httpx2.SSEError):
        async for event in events:
            if event.event == "endpoint":
                endpoint = url.join(event.data)
                # Every post carries the source's keys.
                if (endpoint.scheme, endpoint.netloc) == (url.scheme, url.netloc):
                    return endpoint
                break
    raise WrongEndpoint("The server named no endpoint of its own for messages.")
