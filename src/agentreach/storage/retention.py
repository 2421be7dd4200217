"""Deleting old audit rows. They are found from the table's start, since `started` has no index."""

from collections.abc import AsyncIterator, Collection

from agentreach.storage.audit_cursor import numbers
from agentreach.storage.store import Store

BATCH_ROWS = 500

# A write that is under way, or whose outcome a person has yet to settle, is known only by its row.
_NEEDED = (
    "status = 'running' OR trace_id IN (SELECT trace_id FROM doubts WHERE settled = 0) "
    "OR trace_id IN (SELECT trace_id FROM journal WHERE state = 'unknown')"
)


class OldRows:
    def __init__(self, store: Store) -> None:
        self._database = store.database

    async def stretches(self, before: float) -> AsyncIterator[range]:
        """Runs of `seq`, each ending with a row that started before that time."""
        last = 0
        while True:
            oldest = f"SELECT seq, started FROM audit WHERE seq > ? ORDER BY seq LIMIT {BATCH_ROWS}"
            [(end,)] = await self._database.read(f"SELECT MAX(seq) FROM ({oldest}) s WHERE started < ?", last, before)
            if end is None:
                return
            yield range(last + 1, end + 1)
            last = end

    async def delete(self, stretch: range, before: float, spared: Collection[int]) -> int:
        deleted = await self._database.change(
            "DELETE FROM audit WHERE seq >= ? AND seq < ? AND started < ? "
            f"AND seq NOT IN {numbers(spared)} AND NOT ({_NEEDED}) RETURNING seq",
            stretch.start,
            stretch.stop,
            before,
        )
        return len(deleted)

    async def cursors(self) -> list[str]:
        return [name for (name,) in await self._database.read("SELECT name FROM audit_cursors")]
