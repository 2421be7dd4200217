"""Counts of calls, kept in memory and stored now and then."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable

from agentreach.core.errors import StoreError
from agentreach.storage.store import Store
from agentreach.storage.usage import UsageTable

_PRIOR, _MOST_PRIOR = 0.15, 0.7


class Usage:
    def __init__(self, store: Store) -> None:
        self.unsaved: defaultdict[str | None, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        """By agent and tool. The learn stage adds to it directly."""
        self._table = UsageTable(store)
        self._saved: dict[str | None, dict[str, int]] = {}

    async def calls(self, agent: str | None) -> Counter[str]:
        return Counter(await self._stored(agent)) + Counter(self.unsaved[agent])

    async def prior(self, agent: str | None) -> Callable[[str], float]:
        """What use adds to a tool's score: enough to settle a close call, and never to beat a better match."""
        saved, unsaved = await self._stored(agent), self.unsaved[agent]
        return lambda name: min(_PRIOR * math.log1p(saved.get(name, 0) + unsaved.get(name, 0)), _MOST_PRIOR)

    async def save(self) -> None:
        counts, self.unsaved = self.unsaved, defaultdict(self.unsaved.default_factory)
        try:
            await self._table.add(counts)
        except StoreError:
            # The next save has them. A commit whose answer was lost then counts twice, which a habit can bear.
            for agent, calls in counts.items():
                for tool, count in calls.items():
                    self.unsaved[agent][tool] += count
        else:
            self._saved = {}

    async def forget(self, agent: str | None, tool: str | None) -> None:
        await self.save()
        await self._table.remove(agent, tool)
        self._saved = {}

    async def _stored(self, agent: str | None) -> dict[str, int]:
        saved = self._saved
        if agent not in saved:
            saved[agent] = await self._table.of(agent)
        return saved[agent]
