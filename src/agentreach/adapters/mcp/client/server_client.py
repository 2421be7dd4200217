"""The HTTP client that both MCP transports on HTTP share.

It is built on aiohttp, and not on the library that other HTTP back ends use, because that library keeps a cancelled
request's connection open. Since the 2026 revision, closing the connection is how a request is cancelled.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from ssl import SSLContext
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, METHOD_NOT_FOUND
from yarl import URL

from agentreach.adapters.common import failure_of
from agentreach.adapters.mcp.client.dispatcher import Refusal, answer_of
from agentreach.adapters.mcp.exchange import StaleConnection
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.transport.request import Request, Tls
from agentreach.core import codec
from agentreach.core.adapter import Source
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Declined, Interrupted, Unreachable
from agentreach.util.threads import run_in_thread

SESSION = "mcp-session-id"
BROKEN = (aiohttp.ClientError, TimeoutError)
"""What reading a response may raise."""

# A response may take any time, because the call's own deadline ends the wait. Nothing else waits for long.
_RESPONSE_TIMEOUT, _SHORT_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10), aiohttp.ClientTimeout(total=5)
# Many servers close an idle connection after 5 s, and a write that is sent at that moment has an unknown outcome.
_IDLE_SECONDS = 4
_MOST_REDIRECTS = 10
_SHORT_BODY = _LONGEST_HEADER = 65_536
# A ValueError is a header or an address that cannot be sent.
_UNSENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError, ValueError)
# The specification wants 404 for a session that is gone, but many servers answer 400 in words such as these.
_NO_SESSION = re.compile(r"(valid|missing|unknown|expired) session|session (not found|expired)|not initialized", re.I)


class Attempt(NamedTuple):
    """The response to one request."""

    response: aiohttp.ClientResponse
    error_body: bytes = b""
    """The start of the body, if the response is no success. Such a response is already closed."""


Send = Callable[[Request], Awaitable[Attempt]]
Authorize = Callable[[Request, Send], Awaitable[Attempt]]
"""Sends a request with a key or token, and again if the server rejects a token that can be replaced."""


class ServerClient:
    """Sends HTTP requests to one server, with its credential.

    Each method either returns a successful response, or raises an error that says how far the request got.
    """

    def __init__(self, source: Source[McpSettings], session: aiohttp.ClientSession, auth: Authorize | None) -> None:
        self._source = source
        self._session = session
        self._auth = auth
        self._url = str(URL(source.settings.url or ""))
        given = {name.lower(): value for name, value in source.settings.headers.items()}
        self._headers = {"user-agent": "agent-reach", **given, "accept": "application/json, text/event-stream"}

    @classmethod
    @asynccontextmanager
    async def opened(
        cls, source: Source[McpSettings], auth: Authorize | None, tls: Tls | None
    ) -> AsyncIterator["ServerClient"]:
        """Yields a client for the source's server, and closes the client afterwards."""
        context, proxy = await run_in_thread(_network_settings, source.settings, tls)
        async with aiohttp.ClientSession(
            # The pipeline already limits concurrent calls.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=context),
            # A cookie set for one caller would be sent for the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
            max_field_size=_LONGEST_HEADER,
        ) as session:
            yield cls(source, session, auth)

    async def post(
        self, message: JsonObject, headers: Mapping[str, str], url: str | None = None
    ) -> aiohttp.ClientResponse:
        """Posts a JSON-RPC message. `url` is the session's own address, if the server has named such an address."""
        timeout = _RESPONSE_TIMEOUT if "method" in message and "id" in message else _SHORT_TIMEOUT
        headers = {**headers, "content-type": "application/json"}
        return await self._send("POST", url, headers, timeout, codec.encode(message))

    async def stream(self, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        """Opens the server's event stream."""
        return await self._send(
            "GET", None, {**headers, "accept": "text/event-stream", "cache-control": "no-store"}, _RESPONSE_TIMEOUT
        )

    async def delete(self, headers: Mapping[str, str]) -> None:
        """Asks the server to end the session that the headers name."""
        await read_start(await self._send("DELETE", None, headers, _SHORT_TIMEOUT))

    async def _send(
        self,
        method: str,
        url: str | None,
        headers: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
        body: bytes = b"",
    ) -> aiohttp.ClientResponse:
        def send(request: Request) -> Awaitable[Attempt]:
            return self._attempt(request, timeout)

        named = {name.lower(): value for name, value in headers.items()}
        request = Request(method, url or self._url, self._headers | named, body)
        for _ in range(_MOST_REDIRECTS):
            response, said = await (self._auth(request, send) if self._auth else send(request))
            if response.status < 300:
                return response
            if response.status >= 400:
                raise self._refusal(response, said, in_session=url is not None or SESSION in request.headers)
            # Any other redirect would turn a POST into a GET, and lose the message.
            keeps_method = response.status in (307, 308) or (method == "GET" and response.status in (301, 302, 303))
            if not (keeps_method and (following := within_origin(request.url, response.headers.get("location")))):
                break
            request.url = following
        target = response.headers.get("location", "").partition("?")[0]
        raise Declined(f"{self._source.name} redirects to {target}, which was not followed.")

    async def _attempt(self, request: Request, timeout: aiohttp.ClientTimeout) -> Attempt:
        name = self._source.name
        if self._auth and (sent := request.headers.get("authorization")):
            self._source.environment.secrets.add_passing("authorization", sent)
        try:
            response = await self._session.request(
                request.method,
                # The spelling of the address may be signed.
                URL(request.url, encoded=True),
                headers=request.headers,
                data=request.body or None,
                timeout=timeout,
                allow_redirects=False,
            )
        except _UNSENT as error:
            raise Unreachable(f"{name} cannot be reached: {_reason(error)}.") from None
        except BROKEN as error:
            raise Interrupted(f"The connection to {name} was lost before it answered: {_reason(error)}.") from None
        return Attempt(response) if response.status < 300 else Attempt(response, await read_start(response))

    def _refusal(self, response: aiohttp.ClientResponse, said: bytes, *, in_session: bool) -> Exception:
        name, status = self._source.name, response.status
        excerpt = self._source.environment.secrets.scrub(said.decode(errors="replace"))[:500]
        message = f"{name} answered HTTP {status}. {excerpt}".strip()
        if (failure := failure_of(status, message, response.headers.get("retry-after"))).outage:
            return failure
        if status == 401 and self._source.settings.signs_in:
            # A new connection picks up tokens that were saved meanwhile.
            return StaleConnection(login_advice(name))
        if (status == 404 and in_session) or (status == 400 and _NO_SESSION.search(excerpt)):
            return StaleConnection(message)
        refusal = Refusal(METHOD_NOT_FOUND if status == 404 else INTERNAL_ERROR, message)
        with suppress(ValueError, RecursionError):
            if isinstance(error := answer_of(codec.decode(said)), MCPError):
                refusal = Refusal(error.code, message, error.data)
        refusal.status = status
        return refusal


def login_advice(source: str) -> str:
    """Returns the message that tells the operator to sign in to a source."""
    return f"{source} needs a sign-in. The operator should run: reach login {source}"


def within_origin(url: str, reference: str | None) -> str | None:
    """Resolves a reference against a URL. Returns None if it leads elsewhere, since every request carries keys.

    The change from HTTP to HTTPS on the default ports counts as the same origin.
    """
    with suppress(ValueError):
        base = URL(url, encoded=True)
        target = base.join(URL(reference or ""))
        origins = {(base.scheme, base.port), *([("https", 443)] if (base.scheme, base.port) == ("http", 80) else [])}
        same_user = (target.user, target.password) in ((None, None), (base.user, base.password))
        if reference and same_user and target.host == base.host and (target.scheme, target.port) in origins:
            return str(target)
    return None


async def read_start(response: aiohttp.ClientResponse, limit: int = _SHORT_BODY) -> bytes:
    """Reads and decompresses a body until it ends, breaks or passes the limit, and then closes the response."""
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := await response.content.readany()):
            body += chunk
    except BROKEN:
        pass
    finally:
        response.release()
    return bytes(body)


def _reason(error: Exception) -> str:
    """Describes a failure without the request's address, whose query may hold a key."""
    if isinstance(error, aiohttp.ClientResponseError):
        return error.message
    return (isinstance(error, aiohttp.ClientConnectorError) and str(error)) or type(error).__name__


def _network_settings(settings: McpSettings, tls: Tls | None) -> tuple[SSLContext, str | None]:
    """Returns the trusted certificates and the environment's proxy. Both are slow to find, so call this in a thread."""
    url, proxies = URL(settings.url or ""), getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and (settings.direct or proxy_bypass(url.host_port_subcomponent or "")):
        proxy = None
    context = tls.context() if tls else httpx2.create_ssl_context()
    return context, f"http://{proxy}" if proxy and "://" not in proxy else proxy
