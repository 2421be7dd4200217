"""How often each agent has called each tool."""

from collections.abc import Mapping

from agentreach.core.clock import DAY
from agentreach.storage.store import Store

_KEPT_UNUSED = 90 * DAY
_ADD = """
    INSERT INTO tool_usage VALUES (?, ?, ?, ?)
    ON CONFLICT (agent, tool) DO UPDATE SET calls = tool_usage.calls + excluded.calls, expires = excluded.expires
"""


class UsageTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("tool_usage")

    async def of(self, agent: str | None) -> dict[str, int]:
        rows = await self._store.database.read("SELECT tool, calls FROM tool_usage WHERE agent = ?", agent or "")
        return {row[0]: row[1] for row in rows}

    async def add(self, counts: Mapping[str | None, Mapping[str, int]]) -> None:
        expires = self._store.clock.now() + _KEPT_UNUSED
        # In one order, so that two processes cannot deadlock on each other's rows.
        rows = sorted((agent or "", *count, expires) for agent, calls in counts.items() for count in calls.items())
        if rows:
            await self._store.database.write(*((_ADD, row) for row in rows))

    async def remove(self, agent: str | None, tool: str | None) -> None:
        await self._store.database.change(
            "DELETE FROM tool_usage WHERE agent = ? AND tool = COALESCE(?, tool)", agent or "", tool
        )
