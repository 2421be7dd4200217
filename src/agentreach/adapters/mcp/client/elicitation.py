"""Elicitation: passes a server's questions to the user whose call raised them.

Before revision 2026-07-28, a question over stdio or SSE does not say which call it belongs to. If calls of several
sessions are under way, or were cancelled in the last minute, Reach declines it with a warning, so that it does not
reach the wrong person. Once a tool is known to ask, its calls take turns. `isolate` removes the doubt.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from cachetools import TTLCache

from agentreach.adapters.mcp.exchange import Exchange, current
from agentreach.core import elicitation
from agentreach.core.call import Call
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import JsonObject

_DECLINE = {"action": "decline"}
_MAY_STILL_ASK = MINUTE
_AT_ONCE = nullcontext()


async def ask(call: Call, params: JsonObject) -> JsonObject:
    """Asks the user of a call a question. If the caller cannot show questions, this declines and adds a warning."""
    if (answer := await elicitation.ask(call, params)) is None:
        call.warnings.append(
            f"The server asked the user a question, which was declined because this client cannot put it: "
            f"{params.get('message')}"
        )
    return answer or _DECLINE


class Questions:
    """Finds the call that each of a server's questions belongs to.

    Before the 2026 revision a question names no request, and only streamable HTTP delivers it on that request's own
    stream. On other transports, a question has an owner only while all the calls in flight belong to one session. A
    question with no certain owner is declined.
    """

    def __init__(self, in_flight: dict[Exchange, None], clock: Clock) -> None:
        self._gone = TTLCache[str, None](10_000, _MAY_STILL_ASK, clock.now)
        self._in_flight = in_flight
        self._open: dict[Exchange, set[asyncio.Task[JsonObject]]] = {}
        self._asking_tools: set[str] = set()
        self._turn = asyncio.Lock()

    def turn(self, call: Call) -> AbstractAsyncContextManager[None]:
        """Returns the context in which to send a call.

        Once a tool has asked a question that named no request, its calls run one at a time, so that its next question
        has an owner.
        """
        return self._in_turn(call) if call.tool.name in self._asking_tools else _AT_ONCE

    @asynccontextmanager
    async def _in_turn(self, call: Call) -> AsyncIterator[None]:
        call.deadline.pause()
        async with self._turn:
            call.deadline.restart()
            yield

    async def answer(self, params: JsonObject) -> JsonObject:
        """Passes a question to its owner, and returns the elicitation result for the server."""
        exchange = current.get(None)
        if exchange is None or exchange.call is None:
            exchange = self._owner()
        if exchange is None or exchange.call is None or exchange not in self._in_flight:
            return _DECLINE
        question = asyncio.create_task(ask(exchange.call, params))
        self._open.setdefault(exchange, set()).add(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            self._open.get(exchange, set()).discard(question)
        return {"action": "cancel"} if question.cancelled() or question.exception() else question.result()

    def _waiting(self, exchange: Exchange) -> bool:
        return bool(self._open.get(exchange))

    def cancelled(self, exchange: Exchange) -> None:
        """Remembers the user of a cancelled call for a while.

        The server may go on with that call, and its question must not be taken for another user's.
        """
        if exchange.call and not self._waiting(exchange):
            self._gone[_user(exchange.call)] = None

    def withdraw(self, exchange: Exchange) -> None:
        """Cancels the open questions of a request that has ended."""
        for question in self._open.pop(exchange, ()):
            question.cancel()

    def _owner(self) -> Exchange | None:
        calls = {exchange: exchange.call for exchange in self._in_flight if exchange.call}
        names = {call.tool.name for call in calls.values()}
        if len(names) == 1:
            self._asking_tools |= names
        if calls and len({*map(_user, calls.values()), *self._gone}) == 1:
            known = self._asking_tools
            return max(reversed(calls), key=lambda one: (not self._waiting(one), calls[one].tool.name in known))
        for call in calls.values():
            call.warnings.append(
                "The server asked a question while it served several users, and did not say whose it was, "
                "so it was declined. If this call needed the answer, make it again."
            )
        return None


def _user(call: Call) -> str:
    """Identifies a call's user. Many people may share a key, so each call with no session counts as another user."""
    return call.caller.scope if call.caller.session else call.trace_id
