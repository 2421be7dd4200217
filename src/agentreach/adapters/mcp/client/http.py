"""The streamable HTTP transport: each request is a post, which is answered with JSON or with a stream of its own."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import anyio
import httpx2
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentreach.adapters.mcp.client.failures import Refusal, lost, unreadable
from agentreach.adapters.mcp.client.peer import Headers, Peer
from agentreach.adapters.mcp.client.web import SESSION, Web, events_of, start_of
from agentreach.adapters.mcp.exchange import Exchange, message_limit
from agentreach.core import limits
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Oversize

_VERSION = "mcp-protocol-version"
_RESUMPTIONS = 2
_RESUME_AFTER, _SOONEST = 1.0, 0.05
_LINGER = 0.1
_FAREWELL = 5


class StreamableHttp(Peer):
    _web: Web
    _session: dict[str, str]
    """The headers that every message repeats: the session's id and revision."""

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        self._session = {}
        async with Web.opened(self._source) as self._web:
            try:
                yield
            finally:
                await self._background.close()
                if SESSION in self._session:
                    with anyio.move_on_after(_FAREWELL), suppress(CallError, MCPError):
                        await self._web.delete(self._session)

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        await start_of(await self._web.post(message, self._repeated(headers)))
        if message.get("method") == "notifications/initialized" and SESSION in self._session:
            self._background.spawn(self._read(None, None))

    async def _ask(self, request: JsonObject, headers: Headers, exchange: Exchange) -> JsonObject | Exception:
        if request["method"] == "initialize":
            # The probe's revision is not the one that is about to be agreed.
            self._session.clear()
        # Not the task's own cancellation, which would also break off the SDK's renewal of a token.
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
        """Since 2026, closing the request's connection is what cancels it."""
        if self._session.get(_VERSION) not in MODERN_PROTOCOL_VERSIONS:
            super()._cancel(number)

    def _repeated(self, headers: Headers) -> Headers:
        if _VERSION in headers:
            self._session[_VERSION] = headers[_VERSION]
        return {**self._session, **headers}

    async def _carry(
        self, request: JsonObject, headers: Headers, exchange: Exchange, posting: anyio.CancelScope
    ) -> None:
        # The greeting's requests share an exchange, and this task can outlast its own.
        own = Exchange()
        own.answer = exchange.answer
        try:
            with posting:
                response = await self._web.post(request, headers)
                if request["method"] == "initialize" and SESSION in response.headers:
                    self._session[SESSION] = response.headers[SESSION]
                if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                    await self._read(response, own)
                else:
                    body = await start_of(response, message_limit())
                    self._receive(body, own, cut=len(body) > message_limit())
                    own.settle(unreadable(self._source.name))
        except (CallError, MCPError) as error:
            own.settle(error)
        finally:
            if not own.answer.done():
                own.settle(lost(self._source.name))

    async def _read(self, response: httpx2.Response | None, own: Exchange | None) -> None:
        """A request's stream, or with neither argument the server's own. One that ends early is taken up again."""
        place: dict[str, str] = {}
        wait, failures = _RESUME_AFTER, 0
        while failures <= _RESUMPTIONS:
            try:
                async with aclosing(response or await self._web.stream(self._session | place)) as stream:
                    async for event in events_of(stream):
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
