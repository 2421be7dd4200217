"""Version numbers: a definition keeps its number across restarts, and any change gets the next."""

import asyncio
from collections.abc import Iterable, Mapping

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.tool import Tool
from agentreach.storage.store import Store
from agentreach.storage.versions import VersionTable


class Versions:
    def __init__(self, store: Store) -> None:
        self._table = VersionTable(store)
        self._numbering = asyncio.Lock()

    async def number(self, tools: Iterable[Tool]) -> None:
        async with self._numbering:
            waiting = [tool for tool in tools if not tool.version]
            while waiting:
                proposals = await asyncio.to_thread(self._propose, waiting, await self._table.latest())
                won = await self._table.add([statement for _, _, statement in proposals])
                for (tool, version, _), accepted in zip(proposals, won, strict=True):
                    tool.version = version if accepted else 0
                waiting = [tool for tool in waiting if not tool.version]

    def _propose(self, tools: list[Tool], latest: Mapping[str, tuple[int, str]]) -> list[tuple[Tool, int, Statement]]:
        proposals = []
        for tool in tools:
            definition = {**tool.spec.model_dump(mode="json", exclude_unset=True, by_alias=True), "effect": tool.effect}
            digest = codec.digest(definition)
            version, stored = latest.get(tool.name, (0, None))
            if digest == stored:
                tool.version = version
            else:
                proposals.append((tool, version + 1, self._table.propose(tool.name, version + 1, digest, definition)))
        return proposals
