"""The processes that run calls on one store, so that none multiplies a limit or splits state unnoticed."""

import asyncio
from typing import TYPE_CHECKING

from agentreach.core.errors import ConfigError

if TYPE_CHECKING:
    from agentreach.storage.store import Store

_TOPIC = "peers"


class Peers:
    def __init__(self, store: "Store") -> None:
        self.count = 1
        """How many share a back end without Redis to count for them, this process included."""
        self._store = store
        self._database = store.database
        self._fewest = 1
        self._row: tuple[str, int, int] | None = None
        store.signals.listen(_TOPIC, self.recount)

    async def join(self, *, serving: bool = False, workers: int = 1) -> int:
        """Gives the number of other servers. A server refuses to stand beside one that counts its limits elsewhere."""
        redis = int(self._store.redis is not None)
        self._row, self._fewest = (self._database.process, int(serving), redis), workers
        await self._announce()
        servers = [their_redis for their_serving, their_redis in await self.recount() if their_serving]
        if serving and any(their_redis != redis for their_redis in servers):
            raise ConfigError(
                f"Another server on this store runs {'without' if redis else 'with'} `redis`, so each would allow the "
                "whole of every limit. Give them all the same `redis`, or stop the other first."
            )
        return len(servers)

    async def recount(self) -> list[tuple[int, int]]:
        """Forgets the dead, and gives each other process's `serving` and `redis`."""
        if self._row is None:
            return []
        rows = {row[0]: (row[1], row[2]) for row in await self._database.read("SELECT * FROM peers")}
        if rows.pop(self._database.process, None) is None:  # Taken for dead, while cut off.
            await self._announce()
        for process, alive in zip([*rows], await asyncio.gather(*map(self._database.alive, rows)), strict=True):
            if not alive:
                del rows[process]
                await self._forget(process)
        self.count = max(self._fewest, 1 + sum(not redis for _, redis in rows.values()))
        return list(rows.values())

    async def leave(self) -> None:
        if self._row:
            self._row = None
            await self._forget(self._database.process)

    async def _announce(self) -> None:
        if self._row:
            upsert = "INSERT INTO peers VALUES (?, ?, ?) ON CONFLICT (process) DO UPDATE SET serving = excluded.serving"
            await self._database.write((upsert, self._row), self._store.signals.signal(_TOPIC))

    async def _forget(self, process: str) -> None:
        await self._database.write(
            ("DELETE FROM peers WHERE process = ?", (process,)), self._store.signals.signal(_TOPIC)
        )
