"""Keeps the connections to a WebSocket endpoint, and matches each reply to its request.

Tools with the same URL and handshake share one connection, on which replies may come in any order. Messages that answer
no waiting call, such as greetings, notifications and a JSON-RPC server's own requests, are ignored. Since callers share
the connection, a `python` credential is given an empty context. `NaN` and `Infinity` in a reply become text.

With `correlate: false`, the next message is the reply. Each call in flight then has a connection to itself, which is
closed if the call times out and is never used for another caller. Such a server must send nothing unasked.

A closed connection is opened again by the next call. A call that was waiting on it is retried if it is a read, and is
`outcome_unknown` if it is a write.
"""

import asyncio
import itertools
import json
import ssl
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State

from agentreach.adapters.common import still_unsent
from agentreach.adapters.credentials import Authenticator
from agentreach.adapters.transport.request import Request
from agentreach.adapters.values import as_json, plain
from agentreach.core import codec, limits
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject, exact_number
from agentreach.core.errors import CallError, Declined, Interrupted, Oversize, Unreachable
from agentreach.util import large_json
from agentreach.util.concurrency import Background
from agentreach.util.http import is_loopback
from agentreach.util.repeated_keys import repeated_keys
from agentreach.util.threads import run_in_thread

# A JSON-RPC server numbers its own requests, and its numbers may equal ours.
_REQUEST = {"jsonrpc", "method"}

Waiting = dict[str, asyncio.Future[Json]]
"""The awaited replies by request number. A future's result is the parsed reply with its message, or a CallError."""


class Endpoint(NamedTuple):
    """The settings that tools must have in common to share a connection."""

    url: str
    headers: tuple[tuple[str, str], ...]
    subprotocols: tuple[Any, ...]
    credential: Authenticator | None
    correlate: str | None


class SocketPool:
    """The connections to one endpoint.

    With correlation, one connection carries every call. Without correlation, each call in flight has its own
    connection. Such a connection serves only the caller that opened it, because a second message in answer to one call
    would be taken for the reply to the next.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._open: dict[ClientConnection, Waiting] = {}
        self._owners: WeakKeyDictionary[ClientConnection, str] = WeakKeyDictionary()
        self._numbers = itertools.count(1)
        self._connecting = asyncio.Lock()
        self._background = Background()

    async def exchange(self, call: Call, message: JsonObject) -> Json:
        """Sends a call's message and returns the parsed reply."""
        with still_unsent(call):
            socket, waiting = self._free(call.caller.scope) or await self._connect(call.caller.scope)
        number, field = next(self._numbers), self._endpoint.correlate
        key = str(number) if field else ""
        reply = waiting[key] = asyncio.get_running_loop().create_future()
        try:
            # If this fails the reader learns why, and tells every call.
            with suppress(ConnectionClosed):
                await socket.send(as_json(message | {field: number} if field else message), text=True)
            answer = await reply
        except asyncio.CancelledError:
            if not field:
                # Its late reply would be taken for the next call's.
                self._drop(socket)
            raise
        finally:
            del waiting[key]
        if isinstance(answer, CallError):
            raise answer
        data, received = answer
        # A message that is not JSON, or that holds half an emoji, cannot be compared.
        with suppress(ValueError, RecursionError):
            call.warnings += repeated_keys(
                received.encode() if isinstance(received, str) else received, codec.encode(data)
            )
        return data

    def close_idle(self) -> None:
        """Closes the idle connections. Tools that still use the endpoint open new ones."""
        for socket in [socket for socket, waiting in self._open.items() if not waiting]:
            self._drop(socket)

    async def close(self) -> None:
        """Closes every connection."""
        await asyncio.gather(*(socket.close() for socket in self._open))
        await self._background.drain()

    def _drop(self, socket: ClientConnection) -> None:
        self._open.pop(socket, None)
        self._background.spawn(socket.close())

    def _free(self, scope: str) -> tuple[ClientConnection, Waiting] | None:
        for socket, waiting in self._open.items():
            if socket.state is State.OPEN and (
                self._endpoint.correlate or (not waiting and self._owners[socket] == scope)
            ):
                return socket, waiting
        return None

    async def _connect(self, scope: str) -> tuple[ClientConnection, Waiting]:
        async with self._connecting:
            if free := self._free(scope):
                return free
            # This takes the place of another caller's idle connection, so their number does not grow with the callers.
            if idle := next((socket for socket, waiting in self._open.items() if not waiting), None):
                self._drop(idle)
            socket = await _dial(self._endpoint)
            waiting = self._open[socket] = {}
            self._owners[socket] = scope
            self._background.spawn(self._read(socket, waiting))
            return socket, waiting

    async def _read(self, socket: ClientConnection, waiting: Waiting) -> None:
        field = self._endpoint.correlate
        try:
            while True:
                is_small = len(message := await socket.recv()) < large_json.SMALL
                reply = _parsed(message) if is_small else await run_in_thread(_parsed, message, heavy=True)
                if isinstance(reply, dict) and reply.keys() >= _REQUEST:
                    continue
                # A reply that is too large to read can be matched to a call only if a single call is waiting.
                if isinstance(reply, CallError) and len(waiting) == 1:
                    key = next(iter(waiting))
                else:
                    key = str(reply.get(field, "?")) if field and isinstance(reply, dict) else ""
                # Anything else is a greeting, a notification, or the reply to a call that has ended.
                if (future := waiting.get(key)) and not future.done():
                    future.set_result(reply if isinstance(reply, CallError) else (reply, message))
        except ConnectionClosed as closed:
            self._open.pop(socket, None)
            # Among several calls, there is no telling whose reply was too long.
            too_long = closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG and not closed.rcvd_then_sent
            for future in waiting.values():
                if not future.done():
                    lost = Interrupted(f"The WebSocket closed before the reply came: {closed}.")
                    future.set_result(Oversize(limits.RESULT_BYTES) if too_long and len(waiting) == 1 else lost)


def _parsed(message: str | bytes) -> Json:
    try:
        return large_json.decode(message)
    except CallError as error:
        return error
    except (ValueError, RecursionError):
        # Many servers write NaN or half an emoji, and such a reply must still reach its call.
        with suppress(ValueError, RecursionError):
            return json.loads(message, parse_float=exact_number, parse_constant=str)
        return plain(message)


class _WithoutRedirects(connect):
    """Connects without following redirects, which would take the headers and their keys to another host."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


async def _dial(endpoint: Endpoint) -> ClientConnection:
    request, credential = Request("GET", endpoint.url, dict(endpoint.headers)), endpoint.credential
    if credential:
        # The connection serves every caller, so no one caller's context may shape it.
        await credential.apply(request, {})
    tls = credential.tls.context if credential and credential.tls else ssl.create_default_context
    try:
        return await _WithoutRedirects(
            request.url,
            additional_headers=request.headers,
            subprotocols=endpoint.subprotocols or None,
            ssl=await run_in_thread(tls) if request.url.startswith("wss") else None,
            proxy=None if is_loopback(f"http{request.url[2:]}") else True,
            max_size=limits.RESULT_BYTES,
            close_timeout=1,
        )
    except (OSError, EOFError, WebSocketException) as error:
        status = error.response.status_code if isinstance(error, InvalidStatus) else 500
        renewed = status == 401 and credential and credential.rejected(request)
        failure = Unreachable if status >= 500 or status == 429 or renewed else Declined
        raise failure(f"Cannot open the WebSocket: {error}.") from None
