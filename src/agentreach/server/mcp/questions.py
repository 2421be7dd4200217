"""Sends a question to a legacy MCP client while its request stays open, and waits for the answer."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

import msgspec

from agentreach.core import codec
from agentreach.core.adapter import KeyValues
from agentreach.core.caller import Caller
from agentreach.core.codec import Json, JsonObject
from agentreach.server.mcp.protocol import Answer, Exchange, Message, notification
from agentreach.server.mcp.running import NO_ANSWER, set_answer

_POLL_SECONDS = 0.5
_OPEN = "open"


class Questions:
    """Asks a legacy client's user in the middle of a request.

    The answer arrives as a separate request, which may reach another process. That process leaves the answer in the
    store.
    """

    def __init__(self, saved: KeyValues) -> None:
        self._saved = saved
        self._open: dict[str, asyncio.Future[Answer]] = {}
        self._ended = False

    async def ask(self, exchange: Exchange, params: JsonObject, is_obsolete: Callable[[], Awaitable[bool]]) -> Answer:
        """Sends a question, and waits until the user answers or `is_obsolete` says that nobody needs the answer."""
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
                if await is_obsolete():
                    exchange.send(notification("notifications/cancelled", {"requestId": id}))
                    return NO_ANSWER
            return answer.result()
        finally:
            del self._open[key]
            await self._saved.put(key, None)

    async def answered(self, caller: Caller, message: Message) -> None:
        """Passes a client's answer to the question that waits for it, in this process or another."""
        key = _key(caller, message.id if isinstance(message.id, str) else "")
        if key in self._open:
            set_answer(self._open[key], _answer(message.result))
        elif await self._saved.get(key) == _OPEN:
            await self._saved.put(key, message.result)

    def end(self) -> None:
        """Dismisses every open question, and any that is asked later."""
        self._ended = True
        for answer in self._open.values():
            set_answer(answer, NO_ANSWER)


def _key(caller: Caller, id: str) -> str:
    return f"mcp-question:{codec.digest([caller.scope, id])}"


def _answer(result: Json) -> Answer:
    try:
        return msgspec.convert(result, Answer)
    except msgspec.ValidationError:
        return NO_ANSWER
