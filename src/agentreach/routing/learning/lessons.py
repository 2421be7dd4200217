"""Each agent's lessons, as the store last had them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentreach.core.call import Statement
from agentreach.storage.lessons import Lesson, LessonTable
from agentreach.storage.store import Store

_LONGEST_REQUEST = 500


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

    def lesson(self, request: str, tool: str, *, taught: bool, first: str | None) -> Lesson:
        """`first` is the tool that search put first."""
        request = " ".join(request.split())[:_LONGEST_REQUEST]
        return Lesson(request, tool, taught, None if first == tool else first, self._store.clock.now())

    def adding(self, agent: str | None, lesson: Lesson) -> list[Statement]:
        """To be committed with a call's record. A search that reads before then is put right by the signal."""
        self._copy(agent).changes += 1
        return self._table.add(agent, lesson)

    async def add(self, agent: str | None, lesson: Lesson) -> None:
        await self._commit(agent, self._table.add(agent, lesson))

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
