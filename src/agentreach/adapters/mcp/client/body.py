"""The body of an HTTP answer, bounded after decompression."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import httpx2

from agentreach.adapters.mcp.exchange import Exchange, message_limit
from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Oversize

_REFUSAL_BYTES = 65_536
_LONG_DECIMAL = re.compile(rb"\.(?:\d{9}|(?<=\d{8}\.)\d)")


class Body(httpx2.AsyncByteStream):
    def __init__(self, source: httpx2.Response, exchange: Exchange) -> None:
        self._source = source
        self._exchange = exchange
        self._chunks = source.aiter_bytes()
        self._reading = anyio.CancelScope()
        self._abandoned = False

    def response(self) -> httpx2.Response:
        source = self._source
        headers = [(name, value) for name, value in source.headers.multi_items() if name != "content-encoding"]
        return httpx2.Response(source.status_code, headers=headers, stream=self, request=source.request)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        exchange.abandon = self._abandon
        while chunk := await self._next():
            exchange.body += chunk
            if len(exchange.body) > message_limit():
                exchange.failure = Oversize(limits.RESULT_BYTES)
                self._abandon()
            else:
                yield chunk

    async def _next(self) -> bytes:
        if not self._abandoned:
            with anyio.CancelScope() as self._reading:
                return await anext(self._chunks, b"")
        await self._source.aclose()
        # The one error after which the SDK does not try to resume the stream.
        raise httpx2.SSEError("abandoned")

    def _abandon(self) -> None:
        self._abandoned = True
        self._reading.cancel()

    async def aclose(self) -> None:
        """The SDK stops at the answer. Reading on to the end of the stream lets the connection be used again."""
        try:
            with anyio.move_on_after(0.1), suppress(httpx2.HTTPError, RuntimeError):
                if not self._source.is_closed:
                    await anext(self._chunks, None)
        finally:
            await self._source.aclose()


async def start_of(response: httpx2.Response) -> bytes:
    """Enough of a refusal to tell its reason."""
    start = b""
    try:
        with suppress(httpx2.HTTPError):
            async for chunk in response.aiter_bytes():
                if len(start := start + chunk) > _REFUSAL_BYTES:
                    break
    finally:
        await response.aclose()
    return start


def exact_result(body: bytes | bytearray) -> JsonObject | None:
    """The result in a JSON or event-stream body, if it may hold a number that the SDK has rounded."""
    if not _LONG_DECIMAL.search(body):
        return None
    events = (b"".join(re.findall(rb"(?m)^data:(.*)", event)) for event in re.split(rb"\r?\n\r?\n", body))
    for text in (body, *events):
        with suppress(codec.DecodeError, UnicodeError):
            match codec.decode(text):
                case {"result": dict(result)}:
                    return result
    return None
