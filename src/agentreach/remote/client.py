"""HTTP to one server. Each request is sent once, and a failure says whether the request may have arrived."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote

import httpx2
import msgspec

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, ReachError
from agentreach.core.outcome import Outcome, Progress
from agentreach.util.http import is_loopback
from agentreach.util.threads import run_in_thread

T = TypeVar("T")
Headers = Mapping[str, str]

_CONNECT_SECONDS = 10
# Many proxies close an idle connection at 5 s, and a write that crosses the closing has an unknown outcome.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)


class RequestFailed(CallError, ReachError):
    """The server refused a request, or gave no answer."""


class ConnectionBroken(RequestFailed):
    """The request was sent, but no answer from Reach came back."""

    def __init__(self, cause: str) -> None:
        super().__init__("tool_offline", cause, executed="unknown")


def segment(text: str) -> str:
    """Escapes text as one segment of a path. Dots are escaped too, because `..` would lead elsewhere."""
    return quote(codec.storable(text), safe="").replace(".", "%2E")


class ServerClient:
    """Sends requests to one server under one key, and decodes the answers."""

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
        """Sends one request, and decodes its answer as the type `answer`. A GET or DELETE sends `body` as its query.

        Raises:
            RequestFailed: If there is no answer. Also if the server refuses, unless `answer` is `Outcome`.
        """
        async with self._exchange(method, path, body, headers) as response:
            return await self._answer(response, answer)

    async def events(self, path: str, body: Json, headers: Headers) -> AsyncGenerator[Progress | Outcome]:
        """Makes a call, and yields its progress and then its outcome."""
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
        raise ConnectionBroken(f"The stream from {self.url} ended early.")

    async def open(self) -> httpx2.AsyncClient:
        """Returns the HTTP client, which is made on first use."""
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
        """Closes the connections. Later requests raise ReachError."""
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
            content = None if method in ("GET", "DELETE") or body is None else codec.encode(body)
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
            raise ConnectionBroken(f"The connection to Reach at {self.url} broke: {_cause(error)}.") from None

    async def _answer(self, response: httpx2.Response, answer: type[T]) -> T:
        content = await response.aread()
        try:
            if response.is_success and answer is not Outcome:
                return _decode(content, answer)
            outcome = _decode(content, Outcome)
        except (msgspec.DecodeError, UnicodeError):
            raise self._foreign(response) from None
        # Every field of an Outcome has a default, so a proxy's own JSON would otherwise read as a success.
        if not (outcome.error or outcome.auth or (response.is_success and b'"trace_id"' in content)):
            raise self._foreign(response)
        if answer is Outcome:
            return cast(T, outcome)
        assert outcome.error
        error = outcome.error
        raise RequestFailed(error.code, error.message, executed=error.executed, retry_after=error.retry_after)

    def _foreign(self, response: httpx2.Response) -> RequestFailed:
        """Returns the error for an answer that did not come from Reach, such as a proxy's error page."""
        message = (
            f"{self.url} answered HTTP {response.status_code}, and not as Reach does. Check the URL and any proxy."
        )
        return (
            RequestFailed("tool_offline", message) if 300 <= response.status_code < 499 else ConnectionBroken(message)
        )


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=codec.exact_number)


def _decode(content: bytes | str, kind: type[T]) -> T:
    value: T = _decoder(cast(Any, kind)).decode(content)
    return value
