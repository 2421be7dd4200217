"""Asking a legacy client's user, in the middle of a request."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

import msgspec

from agentreach.core import codec
from agentreach.core.adapter import KeyValues
from agentreach.core.caller import Caller
from agentreach.core.codec import Json, JsonObject
from agentreach.server.mcp.exchange import Exchange
from agentreach.server.mcp.running import NO_ANSWER, settle
from agentreach.server.mcp.wire import Answer, Message, notification

_POLL_SECONDS = 0.5
_OPEN = "open"


class Questions:
    """The answer is a request of its own, which may reach another process. That one leaves it in the store."""

    def __init__(self, saved: KeyValues) -> None:
        self._saved = saved
        self._open: dict[str, asyncio.Future[Answer]] = {}
        self._ended = False

    async def ask(self, exchange: Exchange, params: JsonObject, moot: Callable[[], Awaitable[bool]]) -> Answer:
        """Waits until the user answers or `moot` says that nobody needs the answer."""
        if exchange.send is None or self._ended:
            return NO_ANSWER
        id = secrets.token_hex(16)
        key = _key(exchange.session.caller, id)
        answer = self._open[key] = asyncio.Future[Answer]()
        try:
            await self._saved.put(key, _OPEN)
            exchange.send({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params})
            while not (await asyncio.wait([answer], timeout=_POLL_SECONDS))[0]:
                if (left := await self._saved.get(key)) != _OPEN:
                    return _answer(left)
                if await moot():
                    exchange.send(notification("notifications/cancelled", {"requestId": id}))
                    return NO_ANSWER
            return answer.result()
        finally:
            del self._open[key]
            await self._saved.put(key, None)

    async def answered(self, caller: Caller, message: Message) -> None:
        key = _key(caller, message.id if isinstance(message.id, str) else "")
        if key in self._open:
            settle(self._open[key], _answer(message.result))
        elif await self._saved.get(key) == _OPEN:
            await self._saved.put(key, message.result)

    def end(self) -> None:
        self._ended = True
        for answer in self._open.values():
            settle(answer, NO_ANSWER)


def _key(caller: Caller, id: str) -> str:
    return f"mcp-question:{codec.digest([caller.scope, id])}"


def _answer(result: Json) -> Answer:
    try:
        return msgspec.convert(result, Answer)
    except msgspec.ValidationError:
        return NO_ANSWER
