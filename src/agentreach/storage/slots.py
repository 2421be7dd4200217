"""Back-end slots for processes that share a store and have no Redis. A queue's oldest tickets hold its slots."""

from agentreach.storage.store import Store


class SlotTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database

    async def join(self, queue: str, ticket: int) -> None:
        insert = "INSERT INTO slots (queue, process, ticket) VALUES (?, ?, ?)"
        await self._database.change(insert, queue, self._database.process, ticket)

    async def holds(self, queue: str, ticket: int, limit: int) -> bool:
        """If not, clears away the tickets of dead processes ahead."""
        mine = (self._database.process, ticket)
        oldest = "SELECT process, ticket FROM slots WHERE queue = ? ORDER BY seq LIMIT ?"
        holders = await self._database.read(oldest, queue, limit)
        if any(tuple(holder) == mine for holder in holders):
            return True
        for process in {process for process, _ in holders}:
            if not await self._database.alive(process):
                await self._database.change("DELETE FROM slots WHERE process = ?", process)
        return False

    def leave(self, queue: str, ticket: int) -> None:
        self._store.insist(
            (
                "DELETE FROM slots WHERE queue = ? AND process = ? AND ticket = ?",
                (queue, self._database.process, ticket),
            )
        )
