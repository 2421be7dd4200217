"""Each agent's lessons, as the store last had them, and the private lessons of each caller."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentreach.core.call import Statement
from agentreach.core.caller import Caller
from agentreach.storage.lessons import Lesson, LessonTable
from agentreach.storage.store import Store

_LONGEST_REQUEST = 500


def _private_scope(caller: Caller) -> str:
    """Names the callers who share this caller's private lessons: its session, or those with its key and no session."""
    return caller.scope


@dataclass
class _Copy:
    sealed: dict[bytes, Lesson] = field(default_factory=dict)
    lessons: Sequence[Lesson] = ()
    changes: int = 0
    read_at: int = -1

    async def outdate(self) -> None:
        self.changes += 1


class Lessons:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = LessonTable(store)
        self._copies: dict[str | None, _Copy] = {}

    async def of(self, agent: str | None) -> Sequence[Lesson]:
        """The same object until they change, so its identity can key a cache."""
        copy = self._copy(agent)
        if copy.read_at != (changes := copy.changes):
            sealed = await self._table.of(agent, copy.sealed)
            if sealed.keys() != copy.sealed.keys():
                copy.sealed, copy.lessons = sealed, list(sealed.values())
            copy.read_at = changes
        return copy.lessons

    async def private(self, caller: Caller) -> Sequence[Lesson]:
        """What this caller has taught for itself."""
        return await self._table.private(_private_scope(caller))

    def lesson(self, request: str, tool: str, *, taught: bool, first: str | None) -> Lesson:
        """`first` is the tool that search put first."""
        request = " ".join(request.split())[:_LONGEST_REQUEST]
        return Lesson(request, tool, taught, None if first == tool else first, self._store.clock.now())

    def adding(self, caller: Caller, lesson: Lesson, *, for_agent: bool) -> list[Statement]:
        """To be committed with a call's record. A search that reads before then is put right by the signal."""
        if not for_agent:
            return self._table.add_private(_private_scope(caller), lesson)
        self._copy(caller.agent).changes += 1
        return self._table.add(caller.agent, lesson)

    async def add(self, caller: Caller, lesson: Lesson, *, for_agent: bool) -> None:
        await self._commit(caller.agent, self.adding(caller, lesson, for_agent=for_agent))

    async def forget(self, agent: str | None, tool: str | None) -> None:
        await self._commit(agent, self._table.remove(agent, tool))

    async def _commit(self, agent: str | None, statements: list[Statement]) -> None:
        await self._store.database.write(*statements)
        await self._copy(agent).outdate()

    def _copy(self, agent: str | None) -> _Copy:
        if agent not in self._copies:
            self._copies[agent] = _Copy()
            self._table.listen(agent, self._copies[agent].outdate)
        return self._copies[agent]
