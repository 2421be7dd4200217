"""Version numbers: a definition keeps its number across restarts, and any change gets the next."""

import asyncio
from collections.abc import Iterable, Mapping
from decimal import Decimal

import msgspec

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.secrets import Secrets
from agentreach.core.tool import Tool
from agentreach.storage.database import Row
from agentreach.storage.store import Store
from agentreach.storage.versions import Kept, Version, VersionTable

# A call that needs its tool's number waits for one batch at most.
_BATCH = 250


def definition_of(tool: Tool) -> JsonObject:
    """What a version keeps. How far it is rolled out is no part of it."""
    given = tool.spec.model_dump(exclude_unset=True, by_alias=True, exclude={"rollout"}, warnings=False)
    plain: JsonObject = msgspec.to_builtins(given, builtin_types=(Decimal,), enc_hook=str, str_keys=True)
    # A plan's effect follows its steps', so it is no part of the plan.
    return plain if tool.adapter.calls else {**plain, "effect": tool.effect}


class Versions:
    def __init__(self, store: Store, written: float | None, secrets: Secrets) -> None:
        self.table = VersionTable(store)
        self.written = written
        """When this process's config file was last changed."""
        self.withdrawn: set[tuple[str, int]] = set()
        self._clock = store.clock
        self._secrets = secrets
        self._numbering = asyncio.Lock()

    async def number(self, tools: Iterable[Tool], author: str | None = None) -> None:
        waiting = [tool for tool in tools if not tool.version]
        for start in range(0, len(waiting), _BATCH):
            async with self._numbering:
                await self._number(waiting[start : start + _BATCH], author)

    async def _number(self, tools: list[Tool], author: str | None) -> None:
        while tools := [tool for tool in tools if not tool.version]:
            known = await self.table.of([tool.name for tool in tools])
            proposals = await asyncio.to_thread(self._propose, tools, known, author)
            won = await self.table.add([row for _, _, row in proposals]) if proposals else {}
            for tool, digest, _ in proposals:
                tool.version = won.get((tool.name, digest), 0)

    def _propose(
        self, tools: list[Tool], known: Mapping[str, list[Version]], author: str | None
    ) -> list[tuple[Tool, str, Row]]:
        proposals = []
        for tool in tools:
            definition, versions = definition_of(tool), known[tool.name]
            digest = codec.digest(definition)
            tool.version = self._existing(tool, digest, versions)
            if not tool.version:
                number, written = versions[0].number + 1 if versions else 1, tool.home == "config" and self.written
                version = Version(number, digest, tool.home, author, written or None, self._clock.now())
                redacted = (
                    self._secrets.redact(definition) if self._secrets.found_in(codec.encode(definition)) else None
                )
                proposals.append((tool, digest, self.table.row(tool.name, version, Kept(definition, redacted))))
        return proposals

    def _existing(self, tool: Tool, digest: str, versions: list[Version]) -> int:
        """The number that this definition has already, or 0 if it is a change."""
        same = next((each for each in versions if (each.digest, each.home) == (digest, tool.home)), None)
        if same is None:
            return 0
        if tool.home != "config":
            return same.number if same is versions[0] and (tool.name, same.number) not in self.withdrawn else 0
        # A file that is no newer than the latest version's is a replica that lags, and not a change back.
        lags = self.written is not None and self.written <= (versions[0].written or 0)
        return same.number if same is versions[0] or lags else 0
