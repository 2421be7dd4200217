"""The rate limit stage, and the warning for a model that keeps repeating one failing call.

When the same call fails in the same way three times running, each within five minutes of the last, the error also tells
the model to stop repeating it.
"""

import math
from collections.abc import Awaitable, Mapping
from typing import Protocol

from cachetools import LRUCache, TTLCache

from agentreach.access.grants import Grants
from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import CallError, ErrorCode
from agentreach.core.model import Window
from agentreach.core.outcome import Error, Outcome
from agentreach.text.plurals import counted


class Counters(Protocol):
    """Sliding-window counts of calls, kept in the database or in Redis."""

    async def take(self, limits: Mapping[str, Window]) -> tuple[str, float] | None:
        """Counts a call against every limit. If a limit is full, counts nothing and returns its key and the wait."""


class RateLimit:
    """The stage that counts a call against the limits of its tool, grant, agent and session.

    It needs `call.grant`, and sets nothing. A call over any limit is refused with the time to wait.
    """

    def __init__(self, grants: Grants, counters: Counters) -> None:
        self._grants = grants
        self._counters = counters

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        agent = self._grants.agents.get(call.caller.agent or "")
        limited = call.grant.rate or call.tool.spec.rate or (agent and (agent.rate or agent.session_rate))
        # An approved call was counted when it was held.
        return self._count(call, proceed) if limited and not call.decision else proceed(call)

    async def _count(self, call: Call, proceed: Proceed) -> Outcome:
        call.mark("limits")
        grant = codec.digest([call.caller.agent, call.grant.tools, call.grant.tags])
        await self._take(call, {f"tool {call.tool.name}": call.tool.spec.rate, f"grant {grant}": call.grant.rate})
        return await proceed(call)

    async def count_read(self, call: Call) -> None:
        """Counts a read of a stored result against the limits of its agent and session, or raises `rate_limited`."""
        await self._take(call, {})

    async def _take(self, call: Call, own: Mapping[str, Window | None]) -> None:
        name = call.caller.agent
        agent = self._grants.agents.get(name or "")
        rates = {
            **own,
            f"agent {name}": agent.rate if agent else None,
            f"session {call.caller.key_scope}": agent.session_rate if agent else None,
        }
        # Each tenant has its own count under every limit, so that one customer cannot use up another's.
        tenant = "" if call.caller.tenant is None else f" {codec.digest(call.caller.tenant)}"
        limits = {f"{key} {rate}{tenant}": rate for key, rate in rates.items() if rate}
        if limits and (full := await self._counters.take(limits)):
            key, wait = full
            again = f"Try again in {counted(math.ceil(wait), 'second')}."
            message = f"The {key.split()[0]}'s limit of {limits[key]} is used up. {again}"
            raise CallError("rate_limited", message, retry_after=wait)


_TOO_MANY = 3
_FORGOTTEN_AFTER = 5 * MINUTE
_CALLS_OF_ONE_TOOL = 16
_LONGEST_KEPT = 256


class LoopDetector:
    """Counts identical failing calls, and tells the model to stop once the same failure keeps recurring."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By caller and tool first, so that a success need not hash its arguments to learn that it ends no count.
        self._failing: LRUCache[tuple[str, str], TTLCache[str, tuple[ErrorCode, int]]] = LRUCache(2000)

    def note(self, call: Call, error: Error | None) -> None:
        """Counts how a call ended, and may extend the error's message. A success or a new error resets the count."""
        # A request that an interface could not read has no name, and is not the same as the next such.
        if error and call.name:
            # An invented name may be megabytes long.
            self._count((call.caller.scope, call.name[:_LONGEST_KEPT]), codec.digest(call.arguments), error)
        elif (tool := (call.caller.scope, call.name)) in self._failing:
            self._failing[tool].pop(codec.digest(call.arguments), None)
            if not self._failing[tool]:
                del self._failing[tool]

    def _count(self, tool: tuple[str, str], arguments: str, error: Error) -> None:
        if tool not in self._failing:
            self._failing[tool] = TTLCache(_CALLS_OF_ONE_TOOL, _FORGOTTEN_AFTER, self._clock.now)
        failures = self._failing[tool]
        code, count = failures.get(arguments, (error.code, 0))
        count = count + 1 if code == error.code else 1
        failures[arguments] = error.code, count
        if count >= _TOO_MANY:
            error.message += (
                f" This same call has now failed {count} times. Stop repeating it: "
                "change the arguments, use another tool, or tell the user."
            )
