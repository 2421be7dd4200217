"""Concurrency and rate limits in the database, for processes that share a store and have no Redis."""

from collections.abc import Mapping
from itertools import chain

from agentreach.core.model import Window
from agentreach.storage.store import Store


class SlotTable:
    """Queues of tickets for back ends' slots. The oldest tickets in a queue hold its slots."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database

    async def join(self, queue: str, ticket: int) -> None:
        """Adds a ticket to the end of a queue."""
        insert = "INSERT INTO slots (queue, process, ticket) VALUES (?, ?, ?)"
        await self._database.change(insert, queue, self._database.process, ticket)

    async def holds(self, queue: str, ticket: int, limit: int) -> bool:
        """Says whether a ticket holds a slot. If not, deletes the tickets of any dead processes that hold slots."""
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
        """Deletes a ticket in the background, retrying while the database is down."""
        self._store.commit_eventually(
            (
                "DELETE FROM slots WHERE queue = ? AND process = ? AND ticket = ?",
                (queue, self._database.process, ticket),
            )
        )


# Hits are numbered per key. A window is full when the hit `calls` places back has not yet expired: one index lookup,
# however large the limit.
_WINDOWS = """
    WITH wanted (key, calls, expires) AS (VALUES {wanted}),
    counted AS (
        SELECT key, calls, expires, COALESCE((SELECT MAX(n) FROM rate_hits WHERE key = wanted.key), 0) AS last
        FROM wanted
    ),
    filled AS (
        SELECT hit.key, hit.expires FROM counted
        JOIN rate_hits AS hit ON hit.key = counted.key AND hit.n = last - calls + 1 AND hit.expires > ?
    )
"""
_WANTED = "(?, CAST(? AS BIGINT), CAST(? AS DOUBLE PRECISION))"


class RateTable:
    """Sliding-window counts, stored so that every process shares them and a restart lifts no limit."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("rate_hits")

    async def take(self, limits: Mapping[str, Window]) -> tuple[str, float] | None:
        """Counts a call against every limit. If a limit is full, counts nothing and returns its key and the wait."""
        now = self._store.clock.now()
        windows = _WINDOWS.format(wanted=",".join([_WANTED] * len(limits)))
        values = (*chain.from_iterable((key, rate.calls, now + rate.seconds) for key, rate in limits.items()), now)
        count = (
            "INSERT INTO rate_hits SELECT key, last + 1, expires FROM counted WHERE NOT EXISTS (SELECT 1 FROM filled)"
        )
        filled, _ = await self._store.database.write(
            (f"{windows} SELECT key, expires FROM filled ORDER BY expires DESC", values), (f"{windows} {count}", values)
        )
        return (filled[0][0], filled[0][1] - now) if filled else None
