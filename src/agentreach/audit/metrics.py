"""One scrape: the counts of every worker, and what the store and the registry say now."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from agentreach.audit.counters import BREAKER_OPEN, Counters, tools_in, tools_in_file
from agentreach.audit.follower import Follower
from agentreach.core.errors import StoreError
from agentreach.core.tool import Catalog, Tool
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.store import Store

_SUFFIX = ".counts"


class Metrics:
    def __init__(
        self, store: Store, catalog: Catalog, is_open: Callable[[Tool], bool], opened: Callable[[Tool], None]
    ) -> None:
        folder = os.environ.get("REACH_WORKERS_FOLDER")
        self._file = Path(folder, store.database.process + _SUFFIX) if folder else None
        self._database = store.database
        self._redis = store.redis
        self._catalog = catalog
        self._is_open = is_open
        self._approvals = ApprovalTable(store)
        self.counters = Counters(self._file, is_open, opened)

    async def text(self, followers: Sequence[Follower]) -> bytes:
        from agentreach.audit.exposition import Scrape

        tools, approvals, backlogs = self._catalog.tools, None, {}
        # The counts matter most when the store is down.
        with suppress(StoreError):
            approvals = await self._approvals.count_pending()
            backlogs = {follower.name: await follower.backlog() for follower in followers}
        offline = [name for name, tool in tools.items() if not self._catalog.online(tool)]
        scrape = Scrape(await self._totals(), len(tools), offline, approvals, backlogs)
        return await asyncio.to_thread(scrape.text)

    async def open_breakers(self) -> list[str]:
        """The tools whose breaker is open in Redis, or without it in any worker of this server."""
        tools = self._catalog.tools
        if self._redis:
            shared = await self._redis.open_breakers()
            return [name for name, tool in tools.items() if f"{name} {tool.version}" in shared]
        totals = await self._totals() if self._file else {}
        tripped = {name for name, numbers in totals.items() if numbers[BREAKER_OPEN]}
        return [name for name, tool in tools.items() if name in tripped or self._is_open(tool)]

    async def _totals(self) -> dict[str, list[int]]:
        others, dead = await asyncio.to_thread(self._others), []
        with suppress(StoreError):
            dead = [file for file in others if not await self._database.alive(file.stem)]
        return await asyncio.to_thread(self._sum, others, dead)

    def _others(self) -> list[Path]:
        return [file for file in self._file.parent.glob(f"*{_SUFFIX}") if file != self._file] if self._file else []

    def _sum(self, others: list[Path], dead: list[Path]) -> dict[str, list[int]]:
        totals: dict[str, list[int]] = {}
        for file in (None, *others):
            for tool, numbers in tools_in_file(file) if file else tools_in(self.counters.block):
                if file in dead:
                    numbers[BREAKER_OPEN] = 0
                totals[tool] = list(map(sum, zip(numbers, totals[tool], strict=True))) if tool in totals else numbers
        return totals
