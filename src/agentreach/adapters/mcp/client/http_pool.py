"""The HTTP connections to one MCP server.

They are aiohttp's, and not those of the library that other HTTP back ends use, because that library keeps a cancelled
request's connection open until the response begins, even if its client is closed. Since the 2026 revision, closing the
connection is how a request is cancelled.

aiohttp's connector does the pooling, TLS and proxies, and its protocol parses and decompresses responses. Its
`ClientSession` is left out, because the cookies, redirects and tracing that it prepares triple the cost of a request.
"""

import asyncio
from functools import lru_cache
from ssl import SSLContext

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_writer import _serialize_headers
from yarl import URL

from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.response import media_type
from agentreach.core.errors import Interrupted, Unreachable

BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)
"""What reading a response may raise."""

# A response may take any time, because the call's own deadline ends the wait.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)
# Many servers close an idle connection after 5 s, and a write that is sent at that moment has an unknown outcome.
_IDLE_SECONDS = 4
_SHORT_BODY = _LONGEST_HEADER = 65_536
_ROUTES_KEPT = 16


class Response:
    """A response whose head has arrived. It holds its connection until `release` is called."""

    __slots__ = ("content", "headers", "is_event_stream", "raw_headers", "release", "status", "url")

    def __init__(self, url: str, head: RawResponseMessage, body: aiohttp.StreamReader, connection: Connection) -> None:
        self.url = url
        self.status, self.headers, self.raw_headers = head.code, head.headers, head.raw_headers
        self.is_event_stream = media_type(head.headers.get("content-type", ""))[0] == "text/event-stream"
        self.content = body
        self.release = connection.release
        """Returns the connection to the pool if the whole body has arrived, and otherwise closes the connection."""

    async def read_start(self, limit: int = _SHORT_BODY) -> bytes:
        """Reads and decompresses the body until it ends, breaks or passes the limit, and then releases the response."""
        body = bytearray()
        try:
            while len(body) <= limit and not self.content.at_eof():
                body += await self.content.readany()
        except BROKEN:
            pass
        finally:
            self.release()
        return bytes(body)


class HttpPool:
    """Sends requests over pooled connections. It keeps no cookies and follows no redirects.

    Args:
        name: The source's name, for messages.
        context: The certificates to trust and to present.
        proxy: The address of the proxy to go through, if any.
    """

    def __init__(self, name: str, context: SSLContext, proxy: str | None) -> None:
        self._name = name
        self._proxy = proxy
        # The pipeline already limits concurrent calls.
        self._connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=context)
        self._route_to = lru_cache(_ROUTES_KEPT)(self._route)

    async def send(self, request: Request) -> Response:
        """Sends a request once, and returns its response, whatever the status. Cancelling this closes the connection.

        Raises:
            Unreachable: Nothing was sent.
            Interrupted: The connection broke, so the request may have run.
        """
        try:
            route, target = self._route_to(request.url)
            connection = await self._connector.connect(route, [], _TIMEOUT)
        except (*BROKEN, ValueError) as error:
            raise self._unsent(error) from None
        try:
            return Response(request.url, *await _read_head(self._write(request, route, target, connection)), connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, BROKEN):
                message = f"The connection to {self._name} was lost before it answered: {_reason(error)}."
                raise Interrupted(message) from None
            raise

    async def close(self) -> None:
        """Closes every connection."""
        await self._connector.close()

    def _route(self, url: str) -> tuple[aiohttp.ClientRequest, str]:
        """Returns what all requests to a URL share: the host or proxy, the default headers and the path."""
        # The spelling of the address may be signed.
        address, proxy = URL(url, encoded=True), URL(self._proxy) if self._proxy else None
        route = aiohttp.ClientRequest("GET", address, proxy=proxy, loop=asyncio.get_running_loop())
        return route, str(route.url.with_user(None)) if proxy and not route.is_ssl() else route.url.raw_path_qs

    def _write(
        self, request: Request, route: aiohttp.ClientRequest, target: str, connection: Connection
    ) -> ResponseHandler:
        protocol, headers = connection.protocol, route.headers.copy()
        if protocol is None or protocol.transport is None:
            raise self._unsent(aiohttp.ServerDisconnectedError())
        headers.update(request.headers)
        if request.body:
            headers["content-length"] = str(len(request.body))
        try:
            head = _serialize_headers(f"{request.method} {target} HTTP/1.1", headers)
        except ValueError as error:  # A header holds a control character.
            raise self._unsent(error) from None
        protocol.set_response_params(read_until_eof=True, max_field_size=_LONGEST_HEADER)
        protocol.transport.write(head + request.body)
        return protocol

    def _unsent(self, error: Exception) -> Unreachable:
        return Unreachable(f"{self._name} cannot be reached: {_reason(error)}.")


async def _read_head(protocol: ResponseHandler) -> tuple[RawResponseMessage, aiohttp.StreamReader]:
    """Waits for the final response, and returns its head and a reader of its body."""
    head, body = await protocol.read()
    while head.code < 200 and head.code != 101:
        head, body = await protocol.read()
    if protocol.transport and protocol.transport.get_write_buffer_size():
        # The server answered before it had read the whole request, so no other request may follow on this connection.
        protocol.force_close()
    return head, body


def _reason(error: Exception) -> str:
    """Describes a failure without the request's address, whose query may hold a key."""
    if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError):
        return error.message or type(error).__name__
    return (isinstance(error, aiohttp.ClientConnectorError) and str(error)) or type(error).__name__
