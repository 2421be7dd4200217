"""JSON-RPC with one MCP server: the messages, the errors, and the dispatcher that the SDK's session sends through.

The SDK's own dispatcher and transports are not used, because they round decimals, put no limit on a message's size, and
cannot tell how far a request got.
"""

import asyncio
import itertools
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from types import SimpleNamespace
from typing import Any

from mcp.shared.dispatcher import CallOptions, OnNotifyIntercept
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    REQUEST_TIMEOUT,
    URL_ELICITATION_REQUIRED,
)

from agentreach.adapters.mcp.exchange import Exchange, StaleConnection, current
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.core import codec, limits
from agentreach.core.adapter import Source
from agentreach.core.call import Progress
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Declined, Failed, Interrupted, Oversize
from agentreach.util import large_json
from agentreach.util.concurrency import Background

ENVELOPE = 256
"""How many bytes at each end of an unreadable message are searched for its id."""

_RESOURCE_NOT_FOUND = -32002
_REFUSALS = (INVALID_PARAMS, METHOD_NOT_FOUND, URL_ELICITATION_REQUIRED, _RESOURCE_NOT_FOUND)
# A proxy that is built on the SDK gives these codes for a response that it could not read, so the call may have run.
_OUTCOME_UNKNOWN = (PARSE_ERROR, INVALID_REQUEST)

log = logging.getLogger("agentreach")

Headers = Mapping[str, str]


def message(method: str, params: Mapping[str, Any] | None) -> JsonObject:
    """Returns a JSON-RPC notification, which becomes a request when an `id` is added."""
    return {"jsonrpc": "2.0", "method": method, "params": params} if params else {"jsonrpc": "2.0", "method": method}


def answer_of(message: Json) -> JsonObject | MCPError | None:
    """Returns the result or the error of a JSON-RPC response, or None for any other message."""
    if isinstance(message, dict) and isinstance(result := message.get("result"), dict):
        return result
    match message:
        case {"error": {"code": int(code), "message": str(text)} as error}:
            return MCPError(code, text, error.get("data"))
    return None


def answered_by(text: bytes | bytearray) -> str:
    """Returns the id of the request that an unreadable message answers, or an empty string.

    That request can then fail at once, instead of waiting for its timeout.
    """
    envelope = text[1:ENVELOPE].partition(b"{")[0] + text[-ENVELOPE:].rstrip()[:-1].rpartition(b"}")[2]
    found = re.search(rb'"id": ?(\d+)', envelope)
    is_answer = text.startswith(b"{") and re.search(rb'"(result|error)":', envelope)
    return found[1].decode() if found and is_answer else ""


_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)")


def _without_broken_characters(text: bytes | bytearray) -> bytes:
    """Replaces invalid UTF-8, and the half of an emoji that JavaScript leaves when it cuts a string."""
    valid = text.decode(errors="replace").encode()
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], valid)


def _progress_of(params: JsonObject) -> Progress | None:
    """Converts the params of a progress notification. Returns None if they hold no valid amount."""
    done, total, text = _amount(params.get("progress")), _amount(params.get("total")), params.get("message")
    return None if done is None else Progress(done, total, text if isinstance(text, str) else None)


def _amount(value: Json) -> float | None:
    with suppress(TypeError, OverflowError):
        return None if isinstance(value, str | bool) else float(value)
    return None


class Refusal(MCPError):
    """An HTTP 4xx response, as a JSON-RPC error whose code the SDK's session can read."""

    status: int


def lost(source: str) -> Interrupted:
    """Returns the error for a connection that closed before the response came."""
    return Interrupted(f"The connection to {source} was lost before it answered.")


def unreadable(source: str) -> Interrupted:
    """Returns the error for a response that is not JSON-RPC."""
    return Interrupted(f"What {source} answered is not a JSON-RPC message.")


def classify(source: str, error: MCPError, *, has_begun: bool = False) -> CallError:
    """Converts a JSON-RPC error to the CallError that says whether the request may have run.

    A tool can raise the codes of a refusal itself, so they prove nothing once the request `has_begun`.
    """
    if isinstance(error, Refusal):
        return Declined(error.message)
    details = f" {codec.as_json(error.data)}" if error.data else ""
    message = f"{source} answered with error {error.code}: {error.message}{details}"
    if error.code in _REFUSALS:
        return Failed(message) if has_begun else Declined(message)
    return Interrupted(message) if error.code in _OUTCOME_UNKNOWN else Failed(message)


def cause_of(error: BaseException) -> BaseException:
    """Returns the first exception inside the exception groups that the SDK's task groups wrap around it."""
    return cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Dispatcher(ABC):
    """Matches a server's responses to requests, and hands the server's own messages to the SDK's session.

    Each transport is a subclass.

    Args:
        source: The source that the connection belongs to.
        ended: Called once, when the connection closes.
    """

    probe_seconds = 10.0
    """How long `server/discover` is waited for. Some older servers never answer a method that they do not know."""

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
        """Opens the transport for the length of the block."""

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
        """Registers the session's handlers, and waits until it is cancelled. The SDK's session calls this."""
        self._on_request, self._on_notify, self._intercept = on_request, on_notify, on_notify_intercept
        task_status.started()
        try:
            await asyncio.Future()
        finally:
            self._close()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> JsonObject:
        """Sends a request for the current `Exchange`, and returns its result. The SDK's session calls this."""
        if self._closed:
            raise StaleConnection(f"The connection to {self._source.name} has closed.")
        exchange, opts, loop = current.get(), opts or {}, asyncio.get_running_loop()
        number = opts.get("request_id") or next(self._numbers)
        if params and exchange.params:
            params = exchange.params | {"_meta": {**params.get("_meta", {}), "progressToken": number}}
        exchange.answer = loop.create_future()
        self._waiting[key := str(number)] = exchange
        late = self.probe_seconds if method == "server/discover" else opts.get("timeout")
        timer = late and loop.call_later(late, exchange.resolve, MCPError(REQUEST_TIMEOUT, f"no answer to {method}"))
        request = message(method, params)
        request["id"], exchange.headers = number, opts.get("headers", {})
        try:
            answer = await self._ask(request, exchange.headers, exchange)
        except asyncio.CancelledError:
            if opts.get("cancel_on_abandon", True):
                self._cancel(number)
            raise
        finally:
            del self._waiting[key]
            if timer:
                timer.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        """Sends a notification, and ignores a failure to deliver it."""
        if not self._closed:
            with suppress(CallError, MCPError):
                await self._post(message(method, params), (opts or {}).get("headers", {}))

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
                exchange.resolve(lost(self._source.name))
            self._ended()

    def _receive(self, text: bytes | bytearray, own: Exchange | None = None, *, cut: bool = False) -> bool:
        """Handles text from the server, and returns whether the text was a message.

        Args:
            text: What the server sent.
            own: The request on whose own stream the text arrived, if any.
            cut: Whether the message was too large, so that `text` holds only its two ends.
        """
        if self._closed:
            return False
        try:
            message: Json = Oversize(limits.RESULT_BYTES) if cut else large_json.decode(text)
        except CallError as error:
            message = error
        except (ValueError, RecursionError):
            if (mended := _without_broken_characters(text)) != text:
                if (exchange := own or self._waiting.get(answered_by(mended))) and exchange.call:
                    exchange.call.warnings.append("The answer held a broken character, which is shown as \ufffd.")
                return self._receive(mended, own)
            message = None
        if isinstance(message, dict) and message.get("jsonrpc") == "2.0" and self._route(text, message, own):
            return True
        if exchange := own or self._waiting.get(answered_by(text)):
            exchange.resolve(message if isinstance(message, CallError) else unreadable(self._source.name))
        return exchange is not None

    def _route(self, text: bytes | bytearray, message: JsonObject, own: Exchange | None) -> bool:
        """Handles a request, a notification or a response. Returns False for a message that is none of these."""
        number = message.get("id")
        if isinstance(method := message.get("method"), str):
            if isinstance(number, int | str):
                self._serving[str(number)] = self._background.spawn(self._serve(number, method, message.get("params")))
            else:
                self._notice(method, message.get("params"))
            return True
        answer = answer_of(message)
        if answer is not None and (exchange := own or self._waiting.get(str(number))):
            exchange.received = text, message
            exchange.resolve(answer)
        return answer is not None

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
        if exchange and exchange.call and (progress := _progress_of(params)):
            exchange.has_begun = True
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
            # The reply was not delivered, so the server would wait for ever, and so would the call.
            for exchange in self._waiting.values() if method != "ping" else ():
                if exchange.call and (exchange is current.get() or not current.get().call):
                    exchange.resolve(lost(self._source.name))
