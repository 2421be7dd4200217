"""The learn stage: a search that is followed by a successful call shows which tool was meant."""

from collections.abc import Awaitable
from typing import NamedTuple

from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Caller
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.outcome import Outcome
from agentreach.routing.explanation import Reason
from agentreach.routing.learning.lessons import Lessons
from agentreach.routing.learning.usage import Usage

_WITHIN = 5 * MINUTE
_MOST_WAITING = 10_000


class _Search(NamedTuple):
    text: str
    reasons: list[Reason]
    open_ended: bool
    """Whether a call to a tool that was not offered can still be its answer."""
    at: float
    for_agent: bool
    """Whether its lesson is for every session of the agent."""


class FollowUp:
    def __init__(self, lessons: Lessons, usage: Usage, clock: Clock) -> None:
        self._lessons = lessons
        self._usage = usage
        self._clock = clock
        self._waiting: dict[str, _Search] = {}

    def searched(self, caller: Caller, text: str, reasons: list[Reason], confident: bool, *, for_agent: bool) -> None:
        # Many users may share a bare key, so there the next call need not be the searcher's.
        open_ended = caller.session is not None and not confident
        self._waiting.pop(caller.scope, None)
        self._waiting[caller.scope] = _Search(text, reasons, open_ended, self._clock.now(), for_agent)
        if len(self._waiting) > _MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]

    def learn(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        caller = call.caller
        # The counts order every session's tools, so one user must not be able to run them up.
        if caller.holder != "user":
            self._usage.unsaved[caller.agent][call.tool.name] += 1
        if caller.scope in self._waiting and call.route != "fallback":
            return self._follow(call, proceed, self._waiting[caller.scope])
        return proceed(call)

    async def _follow(self, call: Call, proceed: Proceed, search: _Search) -> Outcome:
        scope, name = call.caller.scope, call.tool.name
        # What `ask` picks is routing's own guess, and learning from that would only entrench it.
        if call.route == "ask" or self._clock.now() - search.at > _WITHIN:
            self._waiting.pop(scope, None)
            return await proceed(call)
        outcome = await proceed(call)
        offered = next((reason for reason in search.reasons if reason.name == name), None)
        if outcome.ok and self._waiting.get(scope) is search and (offered or search.open_ended):
            del self._waiting[scope]
            part = offered.part if offered else None
            first = search.reasons[0].name if search.reasons and not part else None
            lesson = self._lessons.lesson(part or search.text, name, taught=False, first=first)
            for_agent = search.for_agent and call.caller.holder == "host"
            call.writes += self._lessons.adding(call.caller, lesson, for_agent=for_agent)
            call.facts["taught"] = "agent" if for_agent else "session"
        return outcome
