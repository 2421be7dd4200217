"""A server at a URL. The SDK speaks the protocol; the client that it is lent notes how far each request got."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared._per_request_error import PerRequestError

from agentreach.adapters.credentials import Tls, authenticator
from agentreach.adapters.mcp.client.body import Body, start_of
from agentreach.adapters.mcp.client.credential import CredentialAuth
from agentreach.adapters.mcp.client.oauth import SignIn, login_advice
from agentreach.adapters.mcp.client.sse import MESSAGE_KIND, SseStreams
from agentreach.adapters.mcp.exchange import Exchange, Stale, WrongEndpoint, current
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.retry_after import retry_after
from agentreach.core import codec
from agentreach.core.adapter import Source
from agentreach.core.errors import Busy, CallError, Declined, Interrupted, Unreachable

# An answer may take any time: the call's own deadline ends the wait.
_TIMEOUT = httpx2.Timeout(None, connect=10)
# The SDK sends notifications in turn with requests, so one that hung would hold up every call.
_BRIEF = httpx2.Timeout(5).as_dict()
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)
# The specification wants 404 for a session that is gone, but many servers answer 400 in words such as these.
_NO_SESSION = re.compile(r"(valid|missing|unknown|expired) session|session (not found|expired)|not initialized", re.I)


@asynccontextmanager
async def http_link(source: Source[McpSettings], *, sse: bool) -> AsyncIterator[tuple[Any, Any]]:
    url = source.settings.url or ""
    auth = await SignIn(source).saved_auth() if source.settings.signs_in else None
    tls = None
    if source.settings.credential:
        credential = authenticator(source.environment, source.settings.credential, url)
        auth, tls = CredentialAuth(credential), credential.tls
    # Loading the trusted certificates takes a while.
    client = await asyncio.to_thread(_Client, source, auth, tls, sse=sse)
    if sse:
        link = SseStreams(client, url).running()
    else:
        link = streamable_http_client(url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True)
    async with client, link as streams:
        yield streams


class _Client(httpx2.AsyncClient):
    def __init__(self, source: Source[McpSettings], auth: httpx2.Auth | None, tls: Tls | None, *, sse: bool) -> None:
        super().__init__(
            headers=source.settings.headers,
            auth=auth,
            verify=tls.context() if tls else True,
            timeout=_TIMEOUT,
            # The pipeline bounds calls, and the streams that stay open must not count against them.
            limits=httpx2.Limits(max_connections=None),
            # A cookie set for one caller would be sent for the next.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        self._source = source
        self._sse = sse

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        exchange = current.get()
        opening = self._sse and request.method == "GET"
        # Answers to the server's questions, cancellations and resumed streams say nothing of the request's fate.
        decisive = request.extensions.get(MESSAGE_KIND) == "request"
        if not decisive and request.method != "GET":
            request.extensions["timeout"] = _BRIEF
        if decisive and exchange.exact and not self._sse:
            request = _with_arguments(request, exchange)
        try:
            response = await self._send(request, options)
            if response.is_error and (decisive or opening):
                return await self._refused(response, exchange)
        except CallError as failure:
            if opening:
                raise
            if decisive:
                exchange.failure = failure
            # Any other exception would end the connection, and every other call with it.
            raise PerRequestError(failure.message) from None
        if not decisive:
            return response
        if response.is_redirect:
            target = response.headers.get("location")
            exchange.failure = Declined(f"{self._source.name} redirects to {target}, which was not followed.")
            return response
        exchange.failure = None
        return response if self._sse else Body(response, exchange).response()

    async def _send(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        name = self._source.name
        try:
            response = await super().send(request, **options)
        except OAuthUnavailableError as error:
            raise Unreachable(f"The sign-in to {name} could not be renewed: {error}.") from None
        except OAuthError as error:
            raise Unreachable(f"{error}. {login_advice(name)}") from None
        except PerRequestError:
            raise Stale(f"{name} has ended the session.") from None
        except _UNSENT as error:
            raise Unreachable(f"{name} cannot be reached: {str(error) or type(error).__name__}.") from None
        except httpx2.RequestError as error:
            raise Interrupted(f"The connection to {name} was lost before it answered: {error!r}.") from None
        self._source.environment.secrets.add_named("authorization", response.request.headers.get("authorization", ""))
        return response

    async def _refused(self, response: httpx2.Response, exchange: Exchange) -> httpx2.Response:
        """Raises, unless the SDK should read a JSON-RPC error from the answer."""
        name, status, body = self._source.name, response.status_code, await start_of(response)
        exchange.status = status
        excerpt = self._source.environment.secrets.scrub(body.decode(errors="replace"))[:500]
        message = f"{name} answered HTTP {status}. {excerpt}".strip()
        wait = retry_after(response.headers.get("retry-after"))
        in_session = self._sse or MCP_SESSION_ID in response.request.headers
        if status >= 500:
            raise Interrupted(message, retry_after=wait)
        if status in (408, 429):
            raise Busy(message, retry_after=wait)
        if status == 401 and self._source.settings.signs_in:
            # A new connection picks up tokens that were saved meanwhile.
            raise Stale(login_advice(name))
        if response.request.method == "GET" and status != 401:
            raise WrongEndpoint(f"{message} The operator should check its `url`.")
        if (status == 404 and in_session) or (status == 400 and _NO_SESSION.search(excerpt)):
            raise Stale(message)
        exchange.failure = Declined(message)
        if self._sse:
            raise exchange.failure
        kind = {"content-type": response.headers.get("content-type", "")}
        return httpx2.Response(status, headers=kind, content=body, request=response.request)


def _with_arguments(request: httpx2.Request, exchange: Exchange) -> httpx2.Request:
    """The SDK writes a Decimal as a string."""
    message = codec.decode(request.content)
    message["params"]["arguments"] = exchange.exact
    headers = [(name, value) for name, value in request.headers.multi_items() if name != "content-length"]
    content = codec.encode(message)
    return httpx2.Request(request.method, request.url, headers=headers, content=content, extensions=request.extensions)
