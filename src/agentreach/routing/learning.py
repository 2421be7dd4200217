"""Learns which tools requests mean, so that later searches rank those tools higher.

A lesson pairs a request with the tool that it meant. Lessons come from feedback, and from searches that are followed by
a successful call. Each agent's calls are also counted, to break near ties in favour of the tools that it uses.

The host or an operator teaches the agent. That is the embedding program, a host key, the admin's key, or the client of
`reach mcp`. The audit has such feedback as `routing.teach`, and `taught` on a call that teaches. A model in a host's
session teaches only that session, as does a session token or a JWT. The agent's key teaches its session, or without
one, the key's other requests that name no session. Calls count for the agent, except those made with a session token or
a JWT.

After `session.feedback(text, tool=…)`, that request finds that tool and similar requests favour it. It replaces earlier
lessons for the request. After a `find` and a successful call in the same session within 5 minutes, similar requests
favour that tool. If the search was confident or had no session, the tool must be among the candidates. What `ask` picks
teaches nothing. The more often a tool is wrongly put first, the higher the score that it needs to rank first and to be
confident. A call that counts gives its tool a small prior, and a place in what `session.tools()` offers.

An agent keeps 20 lessons for each tool and 5,000 in all. The oldest go first, and feedback last. A lesson holds the
first 500 characters of its request, encrypted in the store. Operators can read it, with secrets and masked values
hidden. A session keeps 100 lessons of its own, each for a week. A tool's call count is dropped after 90 days without a
call.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.caller import Caller
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import StoreError
from agentreach.core.outcome import Outcome
from agentreach.routing.explanation import Reason
from agentreach.storage.routing import Lesson, LessonTable, UsageTable
from agentreach.storage.store import Store

_LONGEST_REQUEST = 500


def _private_scope(caller: Caller) -> str:
    """Names the callers who share this caller's private lessons: its session, or those with its key and no session."""
    return caller.scope


@dataclass
class _Copy:
    """One agent's lessons in memory, which are out of date while `read_at` differs from `changes`."""

    sealed: dict[bytes, Lesson] = field(default_factory=dict)
    lessons: Sequence[Lesson] = ()
    changes: int = 0
    read_at: int = -1

    async def outdate(self) -> None:
        self.changes += 1


class Lessons:
    """Reads and writes each agent's shared lessons, which are cached, and each caller's private lessons."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = LessonTable(store)
        self._copies: dict[str | None, _Copy] = {}

    async def of(self, agent: str | None) -> Sequence[Lesson]:
        """Returns an agent's lessons.

        The same object is returned until they change, so its identity can key a cache.
        """
        copy = self._copy(agent)
        if copy.read_at != (changes := copy.changes):
            sealed = await self._table.of(agent, copy.sealed)
            if sealed.keys() != copy.sealed.keys():
                copy.sealed, copy.lessons = sealed, list(sealed.values())
            copy.read_at = changes
        return copy.lessons

    async def private(self, caller: Caller) -> Sequence[Lesson]:
        """Returns the lessons that the agent's other callers do not all have: its tenant's, and then its own."""
        own = await self._table.private(_private_scope(caller))
        return own if caller.tenant is None else [*await self.of(caller.agent_in_tenant), *own]

    def lesson(self, request: str, tool: str, *, taught: bool, first: str | None) -> Lesson:
        """Makes a lesson without storing it.

        Args:
            request: The text that was searched for.
            tool: The name of the tool that was meant.
            taught: Whether the lesson comes from explicit feedback.
            first: The name of the tool that search put first.
        """
        request = " ".join(request.split())[:_LONGEST_REQUEST]
        return Lesson(request, tool, taught, None if first == tool else first, self._store.clock.now())

    def adding(self, caller: Caller, lesson: Lesson, *, for_agent: bool) -> list[Statement]:
        """Returns the statements that store a lesson, to be committed with a call's audit record.

        A search may cache the old lessons before that commit. The commit's signal then marks the cache as out of date.
        """
        if not for_agent:
            return self._table.add_private(_private_scope(caller), lesson)
        self._copy(caller.agent_in_tenant).changes += 1
        return self._table.add(caller.agent_in_tenant, lesson, caller.scope)

    async def add(self, caller: Caller, lesson: Lesson, *, for_agent: bool) -> None:
        """Stores a lesson now, for the caller alone or, with `for_agent`, for every session of its agent and tenant."""
        await self._commit(caller.agent_in_tenant, self.adding(caller, lesson, for_agent=for_agent))

    async def forget(self, agent: str | None, tool: str | None) -> None:
        """Deletes an agent's lessons about one tool, or about every tool if `tool` is None."""
        await self._commit(agent, self._table.remove(agent, tool))

    async def _commit(self, agent: str | None, statements: list[Statement]) -> None:
        await self._store.database.write(*statements)
        await self._copy(agent).outdate()

    def _copy(self, agent: str | None) -> _Copy:
        if agent not in self._copies:
            self._copies[agent] = _Copy()
            self._table.listen(agent, self._copies[agent].outdate)
        return self._copies[agent]


_PRIOR, _MOST_PRIOR = 0.15, 0.7


class Usage:
    """Counts each agent's calls to each tool. The counts are kept in memory and stored from time to time."""

    def __init__(self, store: Store) -> None:
        self.unsaved: defaultdict[str | None, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        """The counts that are not yet stored, by agent and tool. The learn stage adds to them directly."""
        self._table = UsageTable(store)
        self._saved: dict[str | None, dict[str, int]] = {}

    async def calls(self, agent: str | None) -> Counter[str]:
        """Returns how many times the agent has called each tool."""
        return Counter(await self._stored(agent)) + Counter(self.unsaved[agent])

    async def prior(self, agent: str | None) -> Callable[[str], float]:
        """Returns a function that gives a tool's bonus for past use.

        The bonus is capped, so that it decides a near tie but never beats a better match.
        """
        saved, unsaved = await self._stored(agent), self.unsaved[agent]

        def bonus(name: str) -> float:
            calls = saved.get(name, 0) + unsaved.get(name, 0)
            return min(_PRIOR * math.log1p(calls), _MOST_PRIOR) if calls else 0.0

        return bonus

    async def save(self) -> None:
        """Adds the unsaved counts to the store, and keeps them for the next save if the store fails."""
        counts, self.unsaved = self.unsaved, defaultdict(self.unsaved.default_factory)
        try:
            await self._table.add(counts)
        except StoreError:
            # If the commit succeeded but its answer was lost, these calls count twice, which does little harm.
            for agent, calls in counts.items():
                for tool, count in calls.items():
                    self.unsaved[agent][tool] += count
        else:
            self._saved = {}

    async def forget(self, agent: str | None, tool: str | None) -> None:
        """Deletes an agent's counts for one tool, or for every tool if `tool` is None."""
        await self.save()
        await self._table.remove(agent, tool)
        self._saved = {}

    async def _stored(self, agent: str | None) -> dict[str, int]:
        saved = self._saved
        if agent not in saved:
            saved[agent] = await self._table.of(agent)
        return saved[agent]


_WITHIN = 5 * MINUTE
_MOST_WAITING = 10_000


class _Search(NamedTuple):
    """A caller's latest search, which waits for the call that shows which tool was meant."""

    text: str
    reasons: list[Reason]
    open_ended: bool
    """Whether a call to a tool that was not offered can still be its answer."""
    at: float
    for_agent: bool
    """Whether its lesson is for every session of the agent."""


class FollowUp:
    """Turns a search that is soon followed by a successful call into a lesson."""

    def __init__(self, lessons: Lessons, usage: Usage, clock: Clock) -> None:
        self._lessons = lessons
        self._usage = usage
        self._clock = clock
        self._waiting: dict[str, _Search] = {}

    def searched(self, caller: Caller, text: str, reasons: list[Reason], confident: bool, *, for_agent: bool) -> None:
        """Remembers a search until the caller's next successful call, in place of the caller's previous search."""
        # Many users may share a bare key, so there the next call need not be the searcher's.
        open_ended = caller.session is not None and not confident
        self._waiting.pop(caller.scope, None)
        self._waiting[caller.scope] = _Search(text, reasons, open_ended, self._clock.now(), for_agent)
        if len(self._waiting) > _MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]

    def forget(self, scope: str) -> None:
        """Drops a caller's latest search."""
        self._waiting.pop(scope, None)

    def learn(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """The learn stage, which counts the call and learns from it if it follows a search.

        It needs the call's tool. When the call succeeds, it adds the lesson to the writes that are committed with the
        call's audit record, and notes in that record who was taught.
        """
        caller = call.caller
        # The counts order every session's tools, so one user must not be able to run them up.
        if caller.holder != "user":
            self._usage.unsaved[caller.agent_in_tenant][call.tool.name] += 1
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
            call.record.facts["taught"] = "agent" if for_agent else "session"
        return outcome
