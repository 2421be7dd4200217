"""The HTTP client that both MCP transports on HTTP share."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from ssl import SSLContext
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx2
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from yarl import URL

from agentreach.adapters.common import failure_of
from agentreach.adapters.mcp.client.dispatcher import Refusal, answer_of, lost
from agentreach.adapters.mcp.client.http_pool import HttpPool, Response
from agentreach.adapters.mcp.exchange import StaleConnection
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.transport.request import Request, Tls
from agentreach.core import codec
from agentreach.core.adapter import Source
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Declined, Interrupted
from agentreach.util.threads import run_in_thread

SESSION, VERSION = "mcp-session-id", "mcp-protocol-version"

_SHORT_SECONDS = 5
_MOST_REDIRECTS = 10
# The specification wants 404 for a session that is gone, but many servers answer 400 in words such as these.
_NO_SESSION = re.compile(r"(valid|missing|unknown|expired) session|session (not found|expired)|not initialized", re.I)


class Attempt(NamedTuple):
    """The response to one request."""

    response: Response
    error_body: bytes = b""
    """The start of the body, if the response is no success. Such a response is already released."""


Send = Callable[[Request], Awaitable[Attempt]]
Authorize = Callable[[Request, Send], Awaitable[Attempt]]
"""Sends a request with a key or token, and again if the server rejects a token that can be replaced."""


class ServerClient:
    """Sends HTTP requests to one server, with its credential.

    Each method either succeeds, or raises an error that says how far the request got. The names of the headers that
    are passed to a method must be in lower case.
    """

    def __init__(self, source: Source[McpSettings], pool: HttpPool, auth: Authorize | None) -> None:
        self._source = source
        self._pool = pool
        self._auth = auth
        self._url = str(URL(source.settings.url or ""))
        given = {name.lower(): value for name, value in source.settings.headers.items()}
        self._headers = {"user-agent": "agent-reach", **given, "accept": "application/json, text/event-stream"}
        self._post_headers = self._headers | {"content-type": "application/json"}

    @classmethod
    @asynccontextmanager
    async def opened(
        cls, source: Source[McpSettings], auth: Authorize | None, tls: Tls | None
    ) -> AsyncIterator["ServerClient"]:
        """Yields a client for the source's server, and closes the client afterwards."""
        pool = HttpPool(source.name, *await run_in_thread(_network_settings, source.settings, tls))
        try:
            yield cls(source, pool, auth)
        finally:
            await pool.close()

    def ask(self, request: JsonObject, headers: Mapping[str, str]) -> Awaitable[Response]:
        """Posts a JSON-RPC request whose answer comes in the response, which may take any time."""
        return self._send(self._posting(request, headers), self._attempt)

    async def post(self, message: JsonObject, headers: Mapping[str, str], url: str | None = None) -> None:
        """Posts a JSON-RPC message. `url` is the session's own address, if the server has named such an address."""
        # A server may accept a request only when it has answered that request on its event stream.
        send = self._attempt if "method" in message and "id" in message else self._brief_attempt
        await _discard(await self._send(self._posting(message, headers, url), send, to_session=url is not None))

    async def stream(self, headers: Mapping[str, str]) -> Response:
        """Opens the server's event stream."""
        headers = {**self._headers, **headers, "accept": "text/event-stream", "cache-control": "no-store"}
        return await self._send_idempotent(Request("GET", self._url, headers), self._attempt)

    async def delete(self, headers: Mapping[str, str]) -> None:
        """Asks the server to end the session that the headers name."""
        request = Request("DELETE", self._url, {**self._headers, **headers})
        await _discard(await self._send_idempotent(request, self._brief_attempt))

    def _posting(self, message: JsonObject, headers: Mapping[str, str], url: str | None = None) -> Request:
        return Request("POST", url or self._url, {**self._post_headers, **headers}, codec.encode(message))

    async def _send_idempotent(self, request: Request, send: Send) -> Response:
        """Sends a request once more if its connection breaks, since the server may just have closed that as idle."""
        with suppress(Interrupted):
            return await self._send(request, send)
        return await self._send(request, send)

    async def _send(self, request: Request, send: Send, *, to_session: bool = False) -> Response:
        for _ in range(_MOST_REDIRECTS):
            response, said = await (self._auth(request, send) if self._auth else send(request))
            if response.status < 300:
                return response
            if response.status == 400 and (error := _handler_error(request, said)):
                raise error
            if response.status >= 400:
                raise self._refusal(response, said, in_session=to_session or SESSION in request.headers)
            # Any other redirect would turn a POST into a GET, and lose the message.
            keeps_method = response.status in (307, 308) or (
                request.method == "GET" and response.status in (301, 302, 303)
            )
            if not (keeps_method and (following := within_origin(request.url, response.headers.get("location")))):
                break
            request.url = following
        target = response.headers.get("location", "").partition("?")[0]
        raise Declined(f"{self._source.name} redirects to {target}, which was not followed.")

    async def _attempt(self, request: Request) -> Attempt:
        if self._auth and (sent := request.headers.get("authorization")):
            self._source.environment.secrets.add_passing("authorization", sent)
        response = await self._pool.send(request)
        return Attempt(response) if response.status < 300 else Attempt(response, await response.read_start())

    async def _brief_attempt(self, request: Request) -> Attempt:
        try:
            async with asyncio.timeout(_SHORT_SECONDS):
                return await self._attempt(request)
        except TimeoutError:
            raise lost(self._source.name) from None

    def _refusal(self, response: Response, said: bytes, *, in_session: bool) -> Exception:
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


def _handler_error(request: Request, said: bytes) -> MCPError | None:
    """Returns the error in the body of an HTTP 400, if a tool may have raised that error while it ran.

    Some servers of the 2026 revision choose the status by the error's code, whoever raised the error. The status then
    does not prove that nothing ran, and a session that the message mentions is the tool's own.
    """
    if request.headers.get(VERSION) in MODERN_PROTOCOL_VERSIONS:
        with suppress(ValueError, RecursionError):
            # A transport that turns a request away has not read its id, and gives null or a placeholder.
            if isinstance(body := codec.decode(said), dict) and isinstance(body.get("id"), int):
                error = answer_of(body)
                if isinstance(error, MCPError) and error.code in (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS):
                    return error
    return None


async def _discard(response: Response) -> None:
    """Reads a body that is of no interest, so that its connection can be used again."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SHORT_SECONDS):
            await response.read_start()


def _network_settings(settings: McpSettings, tls: Tls | None) -> tuple[SSLContext, str | None]:
    """Returns the trusted certificates and the environment's proxy. Both are slow to find, so call this in a thread."""
    url, proxies = URL(settings.url or ""), getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and (settings.direct or proxy_bypass(url.host_port_subcomponent or "")):
        proxy = None
    context = tls.context() if tls else httpx2.create_ssl_context()
    return context, f"http://{proxy}" if proxy and "://" not in proxy else proxy
