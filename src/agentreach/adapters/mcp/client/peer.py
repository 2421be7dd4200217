"""JSON-RPC with one server: the dispatcher that the SDK's session sends through.

The SDK's own dispatcher and transports round decimals, bound no message, and cannot tell how far a request got.
"""

import asyncio
import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from types import SimpleNamespace
from typing import Any

from mcp.shared.dispatcher import CallOptions, OnNotifyIntercept
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, REQUEST_TIMEOUT

from agentreach.adapters.mcp.client import messages
from agentreach.adapters.mcp.client.failures import lost, unreadable
from agentreach.adapters.mcp.exchange import Exchange, Stale, current
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.core import bulk, limits
from agentreach.core.adapter import Source
from agentreach.core.background import Background
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Oversize

log = logging.getLogger("agentreach")

Headers = Mapping[str, str]


class Peer(ABC):
    def __init__(self, source: Source[McpSettings], ended: Callable[[], object]) -> None:
        self._source = source
        self._ended = ended
        self._closed = False
        self._numbers = itertools.count(1)
        self._waiting: dict[str, Exchange] = {}
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._background = Background()
        self._on_request: Any = None
        self._on_notify: Any = None
        self._intercept: OnNotifyIntercept | None = None

    @abstractmethod
    def link(self) -> AbstractAsyncContextManager[object]:
        """Messages can be sent for the length of this block."""

    @abstractmethod
    async def _post(self, message: JsonObject, headers: Headers) -> None: ...

    async def run(
        self,
        on_request: Any,
        on_notify: Any,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: Any = None,
    ) -> None:
        self._on_request, self._on_notify, self._intercept = on_request, on_notify, on_notify_intercept
        task_status.started()
        try:
            await asyncio.Future()
        finally:
            self._close()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> JsonObject:
        if self._closed:
            raise Stale(f"The connection to {self._source.name} has closed.")
        exchange, opts, loop = current.get(), opts or {}, asyncio.get_running_loop()
        number = opts.get("request_id") or next(self._numbers)
        if params and exchange.params:
            params = exchange.params | {"_meta": {**params.get("_meta", {}), "progressToken": number}}
        exchange.answer = loop.create_future()
        self._waiting[str(number)] = exchange
        late = opts.get("timeout")
        timer = late and loop.call_later(late, exchange.settle, MCPError(REQUEST_TIMEOUT, f"no answer to {method}"))
        try:
            answer = await self._ask(
                messages.message(method, params) | {"id": number}, opts.get("headers", {}), exchange
            )
        except asyncio.CancelledError:
            if opts.get("cancel_on_abandon", True):
                self._cancel(number)
            raise
        finally:
            del self._waiting[str(number)]
            if timer:
                timer.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        if not self._closed:
            with suppress(CallError, MCPError):
                await self._post(messages.message(method, params), (opts or {}).get("headers", {}))

    async def _ask(self, request: JsonObject, headers: Headers, exchange: Exchange) -> JsonObject | Exception:
        await self._post(request, headers)
        return await exchange.answer

    def _cancel(self, number: int | str) -> None:
        if not self._closed:
            self._background.spawn(self.notify("notifications/cancelled", {"requestId": number}))

    def _close(self) -> None:
        if not self._closed:
            self._closed = True
            for exchange in self._waiting.values():
                exchange.settle(lost(self._source.name))
            self._ended()

    def _receive(self, text: bytes | bytearray, own: Exchange | None = None, *, cut: bool = False) -> bool:
        """Whether the text was a message.

        `own` is the request on whose stream it came. Of one that was `cut` for its size, only the ends are given.
        """
        if self._closed:
            return False
        try:
            message: Json = Oversize(limits.RESULT_BYTES) if cut else bulk.decode(text)
        except CallError as error:
            message = error
        except (ValueError, RecursionError):
            message = None
        match message:
            case {"jsonrpc": "2.0", "method": str(method), "id": int(number) | str(number)}:
                self._serving[str(number)] = self._background.spawn(self._serve(number, method, message.get("params")))
            case {"jsonrpc": "2.0", "method": str(method)}:
                self._notice(method, message.get("params"))
            case {"jsonrpc": "2.0"} if (answer := messages.answer_of(message)) is not None:
                if exchange := own or self._waiting.get(str(message.get("id"))):
                    exchange.settle(answer)
            case _:
                if exchange := own or self._waiting.get(messages.answered_by(text)):
                    exchange.settle(message if isinstance(message, CallError) else unreadable(self._source.name))
                return exchange is not None
        return True

    def _notice(self, method: str, params: Json) -> None:
        match method, params:
            case "notifications/progress", dict():
                self._progress(params)
            case "notifications/cancelled", {"requestId": number} if str(number) in self._serving:
                self._serving[str(number)].cancel()
            case _, dict() | None if self._on_notify and not (self._intercept and self._intercept(method, params)):
                self._background.spawn(self._on_notify(None, method, params))

    def _progress(self, params: JsonObject) -> None:
        exchange = self._waiting.get(str(params.get("progressToken")))
        if exchange and exchange.call and (progress := messages.progress_of(params)):
            try:
                exchange.call.progress(progress)
            except Exception:
                log.exception("A caller's on_progress failed")

    async def _serve(self, number: int | str, method: str, params: Json) -> None:
        reply: JsonObject = {"jsonrpc": "2.0", "id": number}
        try:
            reply["result"] = await self._on_request(SimpleNamespace(request_id=number), method, params)
        except MCPError as error:
            reply["error"] = {"code": error.code, "message": error.message}
        except (TypeError, ValueError):
            reply["error"] = {"code": INVALID_PARAMS, "message": "Invalid request parameters"}
        finally:
            self._serving.pop(str(number), None)
        try:
            await self._post(reply, {})
        except (CallError, MCPError):
            # The server would wait for ever, and the call with it.
            for exchange in self._waiting.values() if method != "ping" else ():
                if exchange.call and (exchange is current.get() or not current.get().call):
                    exchange.settle(lost(self._source.name))
