"""The two MCP transports on HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentreach.adapters.mcp.client.auth import authorization
from agentreach.adapters.mcp.client.dispatcher import Dispatcher, Headers, Refusal, lost, unreadable
from agentreach.adapters.mcp.client.event_stream import EventStream
from agentreach.adapters.mcp.client.http_pool import BROKEN, Response
from agentreach.adapters.mcp.client.server_client import SESSION, VERSION, ServerClient, within_origin
from agentreach.adapters.mcp.exchange import Exchange, StaleConnection, WrongEndpoint, message_limit
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Oversize

_RESUMPTIONS, _DOUBLINGS = 2, 6
_RESUME_AFTER, _SOONEST = 1.0, 0.05
_LINGER = 0.1
_DELETE_SECONDS = 5


class StreamableHttp(Dispatcher):
    """The streamable HTTP transport, in which each request is a POST that is answered with JSON or its own stream."""

    _http: ServerClient
    _session: dict[str, str]
    """The headers that every message repeats: the session's id and revision."""

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        self._session = {}
        async with ServerClient.opened(self._source, *await authorization(self._source)) as self._http:
            try:
                yield
            finally:
                await self._background.close()
                if SESSION in self._session:
                    with anyio.move_on_after(_DELETE_SECONDS), suppress(CallError, MCPError):
                        await self._http.delete(self._session)

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        await self._http.post(message, self._repeated(headers))
        if message.get("method") == "notifications/initialized" and SESSION in self._session:
            self._background.spawn(self._read(None, None))

    async def _ask(self, request: JsonObject, headers: Headers, exchange: Exchange) -> JsonObject | Exception:
        if request["method"] == "initialize":
            # The probe's revision is not the one that is about to be agreed.
            self._session.clear()
        # The response has its own task, since it may go on after the answer, and the answer may come another way.
        posting = self._background.spawn(self._carry(request, self._repeated(headers), exchange))
        try:
            answer = await exchange.answer
        except BaseException:
            posting.cancel()
            raise
        if not posting.done():
            # Reading on to the end of its stream lets the connection be used again.
            asyncio.get_running_loop().call_later(_LINGER, posting.cancel)
        return answer

    def _cancel(self, number: int | str) -> None:
        """Sends a cancellation to an older server.

        Since the 2026 revision, closing the connection cancels a request.
        """
        if self._session.get(VERSION) not in MODERN_PROTOCOL_VERSIONS:
            super()._cancel(number)

    def _repeated(self, headers: Headers) -> Headers:
        if VERSION in headers:
            self._session[VERSION] = headers[VERSION]
        return {**self._session, **headers}

    async def _carry(self, request: JsonObject, headers: Headers, exchange: Exchange) -> None:
        own = exchange
        if not exchange.call:
            # The handshake's requests share an exchange, and this task can outlast its request.
            own = Exchange()
            own.answer = exchange.answer
        try:
            response = await self._http.ask(request, headers)
            if request["method"] == "initialize" and SESSION in response.headers:
                self._session[SESSION] = response.headers[SESSION]
            if response.is_event_stream:
                await self._read(response, own)
            else:
                body = await response.read_start(limit := message_limit())
                self._receive(body, own, cut=len(body) > limit)
                if not own.answer.done():
                    own.resolve(unreadable(self._source.name))
        except (CallError, MCPError) as error:
            own.resolve(error)
        finally:
            if not own.answer.done():
                own.resolve(lost(self._source.name))

    async def _read(self, response: Response | None, own: Exchange | None) -> None:
        """Reads a request's stream, or the server's own stream if both arguments are None.

        A stream that ends early is resumed from its last event, however often that happens, since a proxy cuts every
        stream that stays quiet. Only an attempt that opens no stream counts as a failure. A request gives up after a
        few failures in a row. The server's own stream is tried at longer and longer intervals while its session lasts.
        """
        place: dict[str, str] = {}
        wait, failures = _RESUME_AFTER, 0
        while True:
            events = None
            try:
                response = response or await self._http.stream(self._session | place)
                async for kind, data in (events := EventStream(response)):
                    if kind == "message" and data:
                        self._receive(data.encode(), own)
                failures = 0
            except (Refusal, StaleConnection):
                return
            except BROKEN:
                failures = 0
            except CallError as error:
                if own and isinstance(error, Oversize):
                    raise
                failures += 1
            finally:
                if response:
                    response.release()
            if events and events.last_id:
                place = {"last-event-id": events.last_id}
            if events and events.retry is not None:
                wait = max(events.retry, _SOONEST)
            if own and (own.answer.done() or not place or failures > _RESUMPTIONS):
                return
            response = None
            backoff = 2 ** min(failures - _RESUMPTIONS, _DOUBLINGS) if failures > _RESUMPTIONS else 0
            await self._source.environment.clock.sleep(max(wait, backoff))


class Sse(Dispatcher):
    """The HTTP+SSE transport of 2024, in which messages are posted and all responses come on one stream."""

    _http: ServerClient

    @asynccontextmanager
    async def link(self) -> AsyncIterator[None]:
        client = ServerClient.opened(self._source, *await authorization(self._source))
        async with client as self._http:
            stream = await self._stream()
            try:
                events = EventStream(stream)
                self._endpoint = await _endpoint(stream.url, events)
                self._background.spawn(self._read(events))
                yield
            finally:
                await self._background.close()
                stream.release()

    async def _stream(self) -> Response:
        try:
            return await self._http.stream({})
        except Refusal as refusal:
            if refusal.status == 401:
                raise
            raise WrongEndpoint(refusal.message) from None

    async def _read(self, events: EventStream) -> None:
        with suppress(*BROKEN, CallError):
            async for kind, data in events:
                if kind == "message":
                    self._receive(data.encode())
        self._close()

    async def _post(self, message: JsonObject, headers: Headers) -> None:
        await self._http.post(message, {}, self._endpoint)


async def _endpoint(url: str, events: EventStream) -> str:
    with suppress(CallError):
        async for kind, data in events:
            if kind == "endpoint":
                if endpoint := within_origin(url, data):
                    return endpoint
                break
    raise WrongEndpoint("The server named no endpoint of its own for messages.")
