"""The two MCP transports on HTTP, and the HTTP client that they share."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy

import anyio
import httpx2
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.shared._httpx_utils import SERVER_URL_EXTENSION, next_request_within_origin
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, METHOD_NOT_FOUND
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentreach.adapters.common import failure_of
from agentreach.adapters.credentials import authenticator
from agentreach.adapters.mcp.client.auth import CredentialAuth, SignIn, login_advice
from agentreach.adapters.mcp.client.dispatcher import Dispatcher, Headers, Refusal, answer_of, lost, unreadable
from agentreach.adapters.mcp.exchange import Exchange, StaleConnection, WrongEndpoint, connected_as, message_limit
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.transport.request import Tls
from agentreach.core import codec, limits
from agentreach.core.adapter import Source
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Declined, Interrupted, Oversize, Unreachable
from agentreach.util.threads import run_in_thread

SESSION = "mcp-session-id"

# A response may take any time, because the call's own deadline ends the wait. Nothing else waits for long.
_RESPONSE_TIMEOUT, _SHORT_TIMEOUT = httpx2.Timeout(None, connect=10).as_dict(), httpx2.Timeout(5).as_dict()
# The pipeline already limits concurrent calls. Many servers close an idle connection after 5 s, and a write that is
# sent at that moment has an unknown outcome.
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=4)
_MOST_REDIRECTS = 10
_SHORT_BODY = 65_536
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)
# The specification wants 404 for a session that is gone, but many servers answer 400 in words such as these.
_NO_SESSION = re.compile(r"(valid|missing|unknown|expired) session|session (not found|expired)|not initialized", re.I)

_VERSION = "mcp-protocol-version"
_RESUMPTIONS = 2
_RESUME_AFTER, _SOONEST = 1.0, 0.05
_LINGER = 0.1
_DELETE_SECONDS = 5


class ServerClient:
    """Sends HTTP requests to one server, with its credential.

    Each method either returns a successful response, or raises an error that says how far the request got.
    """

    def __init__(self, source: Source[McpSettings], auth: httpx2.Auth | None, tls: Tls | None) -> None:
        self._source = source
        self._address = source.settings.url or ""
        self.url = httpx2.URL(self._address)
        verify = tls.context() if tls else True
        self._client = httpx2.AsyncClient(
            headers=source.settings.headers,
            auth=auth,
            verify=verify,
            limits=_LIMITS,
            # A transport of our own takes no proxy from the environment.
            transport=httpx2.AsyncHTTPTransport(verify, limits=_LIMITS) if source.settings.direct else None,
            # A cookie set for one caller would be sent for the next.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        self._headers = dict(self._client.headers) | {"accept": "application/json, text/event-stream"}
        # HTTP/1.1 keeps a connection open anyway, and each header is checked again in every layer beneath.
        if self._headers.get("connection") == "keep-alive":
            del self._headers["connection"]

    @classmethod
    @asynccontextmanager
    async def opened(cls, source: Source[McpSettings]) -> AsyncIterator["ServerClient"]:
        """Yields a client with the source's credential or saved sign-in, and closes the client afterwards."""
        auth = await SignIn(source).saved_auth() if source.settings.signs_in else None
        tls, account = None, connected_as.get()
        if name := (None if account else source.settings.list_credential) or source.settings.credential:
            credential = authenticator(source.environment, name, source.settings.url)
            auth, tls = CredentialAuth(credential, account), credential.tls
        # Loading the trusted certificates is slow, so the client is built in a thread.
        client = await run_in_thread(cls, source, auth, tls)
        async with client._client:
            yield client

    async def post(
        self, message: JsonObject, headers: Mapping[str, str], url: httpx2.URL | None = None
    ) -> httpx2.Response:
        """Posts a JSON-RPC message. `url` is the session's own address, if the server has named such an address."""
        timeout = _RESPONSE_TIMEOUT if "method" in message and "id" in message else _SHORT_TIMEOUT
        headers = {**headers, "content-type": "application/json"}
        return await self._send("POST", url, headers, timeout, codec.encode(message))

    async def stream(self, headers: Mapping[str, str]) -> httpx2.Response:
        """Opens the server's event stream."""
        return await self._send(
            "GET", None, {**headers, "accept": "text/event-stream", "cache-control": "no-store"}, _RESPONSE_TIMEOUT
        )

    async def delete(self, headers: Mapping[str, str]) -> None:
        """Asks the server to end the session that the headers name."""
        await _read_start(await self._send("DELETE", None, headers, _SHORT_TIMEOUT))

    async def _send(
        self,
        method: str,
        url: httpx2.URL | None,
        headers: Mapping[str, str],
        timeout: object,
        body: bytes | None = None,
    ) -> httpx2.Response:
        extensions = {"timeout": timeout, SERVER_URL_EXTENSION: self._address}
        request = httpx2.Request(
            method, url or self.url, headers={**self._headers, **headers}, content=body, extensions=extensions
        )
        for _ in range(_MOST_REDIRECTS):
            response = await self._attempt(request)
            if response.status_code < 300:
                return response
            said = await _read_start(response)
            if response.status_code >= 400:
                raise self._refusal(response, said, in_session=url is not None or SESSION in request.headers)
            if not (following := next_request_within_origin(response)):
                break
            request = following
        target = response.headers.get("location", "").partition("?")[0]
        raise Declined(f"{self._source.name} redirects to {target}, which was not followed.")

    async def _attempt(self, request: httpx2.Request) -> httpx2.Response:
        name = self._source.name
        try:
            response = await self._client.send(request, stream=True)
        except OAuthUnavailableError as error:
            raise Unreachable(f"The sign-in to {name} could not be renewed: {error}.") from None
        except OAuthError as error:
            raise Unreachable(f"{error}. {login_advice(name)}") from None
        except _UNSENT as error:
            raise Unreachable(f"{name} cannot be reached: {str(error) or type(error).__name__}.") from None
        except httpx2.RequestError as error:
            raise Interrupted(f"The connection to {name} was lost before it answered: {error!r}.") from None
        if sent := response.request.headers.get("authorization"):
            self._source.environment.secrets.add_passing("authorization", sent)
        return response

    def _refusal(self, response: httpx2.Response, said: bytearray, *, in_session: bool) -> Exception:
        name, status = self._source.name, response.status_code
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


def _events_of(response: httpx2.Response) -> httpx2.EventSource:
    """Returns the events of a response. An event stream is UTF-8, whatever charset it is labelled with."""
    response.encoding = "utf-8"
    return httpx2.EventSource(response, max_event_size=message_limit())


async def _read_start(response: httpx2.Response, limit: int = _SHORT_BODY) -> bytearray:
    """Reads and decompresses a body until it ends, breaks or passes the limit, and then closes the response."""
    body = bytearray()
    async with aclosing(response):
        with suppress(httpx2.HTTPError):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limit:
                    break
    return body


class StreamableHttp(Dispatcher):
    """The streamable HTTP transport, in which each request is a POST that is answered with JSON or its own stream."""

    _http: ServerClient
    _session: dict[str, str]
    """The headers that every message repeats: the session's id and revision."""

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        self._session = {}
        async with ServerClient.opened(self._source) as self._http:
            try:
                yield
            finally:
                await self._background.close()
                if SESSION in self._session:
                    with anyio.move_on_after(_DELETE_SECONDS), suppress(CallError, MCPError):
                        await self._http.delete(self._session)

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        await _read_start(await self._http.post(message, self._repeated(headers)))
        if message.get("method") == "notifications/initialized" and SESSION in self._session:
            self._background.spawn(self._read(None, None))

    async def _ask(self, request: JsonObject, headers: Headers, exchange: Exchange) -> JsonObject | Exception:
        if request["method"] == "initialize":
            # The probe's revision is not the one that is about to be agreed.
            self._session.clear()
        # A cancel scope is used because cancelling the task would also break off the SDK's renewal of a token.
        posting = anyio.CancelScope()
        self._background.spawn(self._carry(request, self._repeated(headers), exchange, posting))
        try:
            answer = await exchange.answer
        except BaseException:
            posting.cancel()
            raise
        # Reading on to the end of its stream lets the connection be used again.
        posting.deadline = anyio.current_time() + _LINGER
        return answer

    def _cancel(self, number: int | str) -> None:
        """Sends a cancellation to an older server.

        Since the 2026 revision, closing the connection cancels a request.
        """
        if self._session.get(_VERSION) not in MODERN_PROTOCOL_VERSIONS:
            super()._cancel(number)

    def _repeated(self, headers: Headers) -> Headers:
        if _VERSION in headers:
            self._session[_VERSION] = headers[_VERSION]
        return {**self._session, **headers}

    async def _carry(
        self, request: JsonObject, headers: Headers, exchange: Exchange, posting: anyio.CancelScope
    ) -> None:
        # The handshake's requests share an exchange, and this task can outlast its request, so it keeps its own future.
        own = Exchange()
        own.answer = exchange.answer
        try:
            with posting:
                response = await self._http.post(request, headers)
                if request["method"] == "initialize" and SESSION in response.headers:
                    self._session[SESSION] = response.headers[SESSION]
                if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                    await self._read(response, own)
                else:
                    body = await _read_start(response, message_limit())
                    self._receive(body, own, cut=len(body) > message_limit())
                    own.resolve(unreadable(self._source.name))
        except (CallError, MCPError) as error:
            own.resolve(error)
        finally:
            if not own.answer.done():
                own.resolve(lost(self._source.name))

    async def _read(self, response: httpx2.Response | None, own: Exchange | None) -> None:
        """Reads a request's stream, or the server's own stream if both arguments are None.

        A stream that ends early is resumed from its last event.
        """
        place: dict[str, str] = {}
        wait, failures = _RESUME_AFTER, 0
        while failures <= _RESUMPTIONS:
            try:
                async with aclosing(response or await self._http.stream(self._session | place)) as stream:
                    async for event in _events_of(stream):
                        if event.id:
                            place = {"last-event-id": event.id}
                        if event.retry is not None:
                            wait = max(event.retry / 1000, _SOONEST)
                        if event.event == "message" and event.data:
                            self._receive(event.data.encode(), own)
                        failures = 0
            except Refusal:
                return
            except (httpx2.HTTPError, CallError) as error:
                # The library has one error for an event past the limit and for an answer that is no stream.
                if own and isinstance(error, httpx2.SSEError) and "limit" in str(error):
                    raise Oversize(limits.RESULT_BYTES) from None
                failures += 1
            if own and (own.answer.done() or not place):
                return
            response = None
            await self._source.environment.clock.sleep(wait)


class Sse(Dispatcher):
    """The HTTP+SSE transport of 2024, in which messages are posted and all responses come on one stream."""

    _http: ServerClient

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        async with ServerClient.opened(self._source) as self._http, aclosing(await self._stream()) as stream:
            events = aiter(_events_of(stream))
            self._endpoint = await _endpoint(stream.url, events)
            self._background.spawn(self._read(events))
            try:
                yield
            finally:
                await self._background.close()

    async def _stream(self) -> httpx2.Response:
        try:
            return await self._http.stream({})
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
        await _read_start(await self._http.post(message, {}, self._endpoint))


async def _endpoint(url: httpx2.URL, events: AsyncIterator[httpx2.ServerSentEvent]) -> httpx2.URL:
    with suppress(httpx2.SSEError):
        async for event in events:
            if event.event == "endpoint":
                endpoint = url.join(event.data)
                # Every POST carries the source's keys, so the endpoint must be on the same origin.
                if (endpoint.scheme, endpoint.netloc) == (url.scheme, url.netloc):
                    return endpoint
                break
    raise WrongEndpoint("The server named no endpoint of its own for messages.")
