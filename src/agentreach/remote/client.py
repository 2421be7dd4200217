"""HTTP to one server. Each request is sent once, and a failure says whether it may have arrived.

One session's requests: naming it, keeping it alive, and turning every failure of a call into an Outcome.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote

import httpx2
import msgspec
from cachetools import TTLCache

from agentreach.core import codec
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, ReachError
from agentreach.core.fingerprints import respelled
from agentreach.core.outcome import Outcome, Progress
from agentreach.results.view import describe
from agentreach.util import headers
from agentreach.util.headers import RENEW_AFTER, Opened, key_to_header, to_header
from agentreach.util.http import is_loopback
from agentreach.util.threads import run_in_thread

T = TypeVar("T")
Headers = Mapping[str, str]

_CONNECT_SECONDS = 10
# Many proxies close an idle connection at 5 s, and a write that crosses the closing ends in doubt.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)


class RequestFailed(CallError, ReachError):
    """The server refused a request, or gave no answer."""


class Broken(RequestFailed):
    """The request left, and no answer of Reach's came back."""

    def __init__(self, cause: str) -> None:
        super().__init__("tool_offline", cause, executed="unknown")


def segment(text: str) -> str:
    """Text as one part of a path. Dots too are escaped, since `..` would lead elsewhere."""
    return quote(codec.storable(text), safe="").replace(".", "%2E")


class Link:
    def __init__(self, url: str, key: str, timeout: float | None) -> None:
        try:
            address = httpx2.URL(url.strip())
            if address.scheme not in ("http", "https") or address.userinfo or address.query:
                raise ValueError
            self._direct = is_loopback(str(address))
        except (httpx2.InvalidURL, ValueError):
            raise ReachError("A server's URL is like http://127.0.0.1:8787, with no password or query.") from None
        if not (isinstance(key, str) and key.strip() and key.isascii() and key.strip().isprintable()):
            raise ReachError("The key is empty, or holds a character that no key has.")
        self.url = str(address).rstrip("/")
        self._headers = {"authorization": f"Bearer {key.strip()}", "content-type": "application/json"}
        self._timeout = httpx2.Timeout(timeout, connect=_CONNECT_SECONDS)
        self._client: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()
        self._closed = False

    async def request(
        self, method: str, path: str, answer: type[T], body: Json = None, headers: Headers | None = None
    ) -> T:
        """A GET's `body` is its query. A refusal raises, unless `answer` is Outcome."""
        async with self._exchange(method, path, body, headers) as response:
            return await self._answer(response, answer)

    async def events(self, path: str, body: Json, headers: Headers) -> AsyncGenerator[Progress | Outcome]:
        """A call's progress, and last its Outcome."""
        async with self._exchange("POST", path, body, {**headers, "accept": "text/event-stream"}) as response:
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                yield await self._answer(response, Outcome)
                return
            async for event in httpx2.EventSource(response, max_event_size=None):
                if event.event == "progress":
                    yield _decode(event.data, Progress)
                elif event.event == "outcome":
                    yield _decode(event.data, Outcome)
                    return
        raise Broken(f"The stream from {self.url} ended early.")

    async def open(self) -> httpx2.AsyncClient:
        async with self._opening:
            if self._closed:
                raise ReachError("This Reach is closed. Make a new one.")
            # On a thread, since it reads the system's certificates.
            self._client = self._client or await run_in_thread(
                lambda: httpx2.AsyncClient(
                    base_url=self.url,
                    headers=self._headers,
                    timeout=self._timeout,
                    limits=_LIMITS,
                    trust_env=not self._direct,
                )
            )
            return self._client

    async def close(self) -> None:
        async with self._opening:
            client, self._client, self._closed = self._client, None, True
            if client:
                await client.aclose()

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, body: Json, headers: Headers | None
    ) -> AsyncIterator[httpx2.Response]:
        client = self._client or await self.open()
        try:
            query = {name: value for name, value in (body or {}).items() if value is not None}
            content = None if method == "GET" or body is None else codec.encode(body)
            request = client.build_request(
                method, path, params=None if content else query, content=content, headers=headers
            )
        except (TypeError, ValueError, RecursionError, httpx2.InvalidURL) as error:
            raise RequestFailed("invalid_params", f"The request cannot be sent as JSON: {error}") from None
        try:
            response = await client.send(request, stream=True)
            try:
                yield response
            finally:
                await response.aclose()
        except _UNSENT as error:
            message = (
                f"Could not connect to Reach at {self.url}: {_cause(error)}. Check the URL, and that it is running."
            )
            raise RequestFailed("tool_offline", message) from None
        except (httpx2.HTTPError, msgspec.DecodeError) as error:
            raise Broken(f"The connection to Reach at {self.url} broke: {_cause(error)}.") from None

    async def _answer(self, response: httpx2.Response, answer: type[T]) -> T:
        content = await response.aread()
        try:
            if response.is_success and answer is not Outcome:
                return _decode(content, answer)
            outcome = _decode(content, Outcome)
        except (msgspec.DecodeError, UnicodeError):
            raise self._foreign(response) from None
        # Every field of an Outcome has a default, so a proxy's own JSON would otherwise read as a success.
        if not (outcome.error or (response.is_success and b'"trace_id"' in content)):
            raise self._foreign(response)
        if answer is Outcome:
            return cast(T, outcome)
        assert outcome.error
        error = outcome.error
        raise RequestFailed(error.code, error.message, executed=error.executed, retry_after=error.retry_after)

    def _foreign(self, response: httpx2.Response) -> RequestFailed:
        message = (
            f"{self.url} answered HTTP {response.status_code}, and not as Reach does. Check the URL and any proxy."
        )
        return RequestFailed("tool_offline", message) if 300 <= response.status_code < 499 else Broken(message)


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=codec.exact_number)


def _decode(content: bytes | str, kind: type[T]) -> T:
    value: T = _decoder(cast(Any, kind)).decode(content)
    return value


class Channel:
    opened: Opened

    def __init__(self, link: Link, clock: Clock, id: str | None, agent: str | None) -> None:
        self._link = link
        self._clock = clock
        self._renewed = clock.now()
        self._lost: TTLCache[str, bool] = TTLCache(10_000, 10 * MINUTE, clock.monotonic)
        """The recent calls without a key whose answer was lost."""
        names = {"reach-session": id, "reach-agent": agent}
        self._headers = {header: to_header(name) for header, name in names.items() if name is not None}

    async def open(self, context: Mapping[str, Any] | None, *, renewing: bool = False) -> None:
        body = {"context": None if context is None else dict(context), "renewing": renewing}
        self.opened = await self._link.request("PUT", "/v1/session", Opened, body, self._headers)
        self._renewed = self._clock.now()

    async def request(self, method: str, path: str, answer: type[T], body: Json = None) -> T:
        await self._renew()
        return await self._link.request(method, path, answer, body, self._headers)

    async def look(self, method: str, path: str, body: Json = None) -> Outcome:
        """For a request that runs no tool."""
        try:
            return await self.request(method, path, Outcome, body)
        except RequestFailed as error:
            return failed(error)

    async def act(self, path: str, body: JsonObject, harmless: Callable[[], Awaitable[bool]] | None = None) -> Outcome:
        """For one that may. After a break it is sent again only under an idempotency key, or if it is `harmless`."""
        body, headers = self._prepared(body)
        try:
            await self._renew()
            return self._answered(body, await self._link.request("POST", path, Outcome, body, headers))
        except Broken as broken:
            with suppress(RequestFailed):
                if harmless and await harmless():
                    return await self._link.request("POST", path, Outcome, body, headers)
                if "idempotency-key" in headers:
                    again = await self._link.request("POST", path, Outcome, body, headers)
                    # That the second was turned away says nothing about the first.
                    if not (again.error and again.error.executed == "no"):
                        return again
            return self._in_doubt(body, headers, broken)
        except RequestFailed as error:
            return failed(error)

    async def stream(self, path: str, body: JsonObject) -> AsyncGenerator[Progress | Outcome]:
        body, headers = self._prepared(body)
        try:
            await self._renew()
            async with aclosing(self._link.events(path, body, headers)) as events:
                async for event in events:
                    yield self._answered(body, event) if isinstance(event, Outcome) else event
        except RequestFailed as error:
            yield self._in_doubt(body, headers, error) if isinstance(error, Broken) else failed(error)

    async def _renew(self) -> None:
        if self.opened.context is not None and self._clock.now() - self._renewed > RENEW_AFTER:
            # The request that follows reports whatever is wrong with the server.
            with suppress(RequestFailed):
                await self.open(self.opened.context, renewing=True)

    def _prepared(self, body: JsonObject) -> tuple[JsonObject, dict[str, str]]:
        given = {name: value for name, value in body.items() if value is not None}
        if key := given.pop("idempotency_key", None):
            return given, {**self._headers, "idempotency-key": key_to_header(str(key))}
        if self._lost and _fingerprint(given) in self._lost:
            return given, {**self._headers, headers.HEADER: "1"}
        return given, self._headers

    def _answered(self, body: JsonObject, outcome: Outcome) -> Outcome:
        """Once a repeat has been told that the call ran, the next identical call is a new one."""
        if self._lost and outcome.executed == "yes":
            self._lost.pop(_fingerprint(body), None)
        return outcome

    def _in_doubt(self, body: JsonObject, headers: Mapping[str, str], broken: Broken) -> Outcome:
        if "idempotency-key" not in headers and (fingerprint := _fingerprint(body)):
            self._lost[fingerprint] = True
        message = f"{broken.message} The call may have taken effect: check before trying again."
        return failed(CallError("outcome_unknown", message, executed="unknown"))


def failed(error: CallError) -> Outcome:
    """A failure on this side of the link, worded for the model as the server would word it."""
    outcome = Outcome.failure(error)
    outcome.text = describe(outcome)
    return outcome


def _fingerprint(body: JsonObject) -> str:
    """Identifies the call or plan in a request's body. It is empty for any other body, and for one that is not JSON."""
    with suppress(TypeError, ValueError, ArithmeticError, RecursionError):
        if "tool" in body or "steps" in body:
            return codec.digest(respelled([body.get("tool"), body.get("arguments") or {}, body.get("steps")]))
    return ""
