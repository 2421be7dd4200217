"""Keeps each agent's rows of a table within a quota, by deleting that agent's own oldest rows.

Each of an agent's tenants counts as an agent of its own, so that one tenant's rows never push out another's.

A row counts as its contents plus 256 bytes. Deleting happens in the background, so an agent can be over a quota by
about a sixteenth of it for each process. The newest result always stays.

A call that ran is recorded whole, and neither its task nor the outcome that answers a repeat of it is deleted early.
Instead, `audit.quota` limits what an agent adds in a day. It counts every audit record, tasks' outcomes and outcomes
kept for repeats. Past it, the agent's new calls get `rate_limited` until the day is over. Repeats are still answered, a
write that has begun or was approved goes on, and each refusal is still recorded. Processes add their counts up in the
store each minute, and after each 256th of the quota but at most four times a second. So for each process, an agent can
be over by a 256th, or by what it stores in half a second if that is more.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.storage.database import Row, placeholders
from agentreach.storage.store import SWEEP_ROWS, Store

SESSION_BYTES = 256 * 1024 * 1024
"""What one agent's sessions may store of each kind, such as context, tokens, notes and pinned versions."""
ROW_BYTES = 256
"""What a row counts as beside its contents, for its other columns and its indexes."""

_BATCH_BYTES = 16 * 1024 * 1024
_ROUND_KEYS = 20_000
_COUNTS_PER_QUOTA = 16


class Quota:
    """One table's quota. Calls only note what they add, and the counting and deleting happen in the background.

    Args:
        store: The store.
        limit: The bytes that each agent may keep.
        table: The table, which must have a `scope` column.
        size: The SQL for the bytes of a row's contents.
        key: The column by which rows are deleted. Rows with the same key go together.
        age: The column whose lowest values go first.
        tenant: The SQL for a row's tenant, in a table whose scopes do not name the tenant.
        deleting: Returns the statements that delete the rows with these keys, where a plain DELETE is not enough.
    """

    def __init__(
        self,
        store: Store,
        limit: int,
        table: str,
        size: str = "0",
        *,
        key: str = "scope",
        age: str = "expires",
        tenant: str = "NULL",
        deleting: Callable[[list[Any]], Sequence[Statement]] | None = None,
    ) -> None:
        self._database = store.database
        self._limit = limit
        used, owner = f"SUM({size} + {ROW_BYTES})", f"COALESCE({tenant}, '')"
        of_agent = f"FROM {table} WHERE scope >= ? AND scope < ?"
        self._over = f"SELECT {owner} {of_agent} GROUP BY 1 HAVING {used} > {limit}"
        # The total comes from the same statement as the keys, so two trims that overlap never delete too much.
        self._oldest = (
            f"SELECT {key}, {used}, SUM({used}) OVER () {of_agent} AND {owner} = ? "
            f"GROUP BY {key} ORDER BY MAX({age}) LIMIT {_ROUND_KEYS}"
        )
        self._deleting = deleting or (
            lambda keys: [(f"DELETE FROM {table} WHERE {key} IN {placeholders(len(keys))}", keys)]
        )
        self._added: dict[str, int] = {}
        """The bytes that this process has added for each agent since it last counted that agent's rows."""
        self._counted: set[str] = set()
        store.tends(self._trim_busy)
        store.sweeps(self._trim_uncounted, frees_space=True)

    def add(self, scope: str, size: int = 0, rows: int = 1) -> None:
        """Notes that a scope is adding rows, with `size` bytes of contents in all. Any thread may call this."""
        agent = codec.as_json(codec.decode(scope)[0])
        self._added[agent] = self._added.get(agent, 0) + size + rows * ROW_BYTES

    async def _trim_busy(self) -> None:
        """Trims the agents that have added enough to be worth a count, which reads all of an agent's rows."""
        for agent, added in self._added.copy().items():
            if added * _COUNTS_PER_QUOTA >= self._limit:
                await self._trim(agent)

    async def _trim_uncounted(self, now: float) -> None:
        """Trims each agent once, since earlier processes may have left it at its quota."""
        for agent in self._added.copy().keys() - self._counted:
            await self._trim(agent)

    async def _trim(self, agent: str) -> None:
        self._added[agent] = 0
        # An agent's scopes all begin with its name and a comma, and "-" sorts just after ",".
        scopes = f"[{agent},", f"[{agent}-"
        for (tenant,) in await self._database.read(self._over, *scopes):
            await self._delete_excess(*scopes, tenant)
        self._counted.add(agent)

    async def _delete_excess(self, *owner: str) -> None:
        # The newest stays whatever its size, since its caller has only just been told of it.
        while oldest := (await self._database.read(self._oldest, *owner))[:-1]:
            if (excess := int(oldest[0][2]) - self._limit) <= 0:
                break
            for keys in batches(oldest, excess):
                await self._database.delete(*self._deleting(keys))


Payer = tuple[str | None, str | None]
"""An agent, and one of its tenants or None."""

_ADD_BYTES = """
INSERT INTO daily_bytes VALUES (?, ?, ?) ON CONFLICT (payer) DO UPDATE
SET stored = excluded.stored + CASE WHEN daily_bytes.expires > ? THEN daily_bytes.stored ELSE 0 END,
    expires = CASE WHEN daily_bytes.expires > ? THEN daily_bytes.expires ELSE excluded.expires END
RETURNING stored, expires
"""


class DailyBytesTable:
    """Adds up what each agent's calls store in a day, for all the processes on a store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("daily_bytes")

    async def add(self, counts: Sequence[tuple[Payer, int, float]]) -> list[Row]:
        """Adds each payer's bytes, and returns its total and the end of its day. The given end is for a new day."""
        now = self._store.clock.now()
        statements = ((_ADD_BYTES, (codec.as_json(payer), size, ends, now, now)) for payer, size, ends in counts)
        return [row for (row,) in await self._store.database.write(*statements)]

    async def at_least(self, size: int) -> list[tuple[Payer, int, float]]:
        """Returns the payers who have stored this much, each with its total and the end of its day."""
        select = "SELECT payer, stored, expires FROM daily_bytes WHERE stored >= ? AND expires > ?"
        rows = await self._store.database.read(select, size, self._store.clock.now())
        return [(tuple(codec.decode(payer)), stored, ends) for payer, stored, ends in rows]


def batches(rows: Sequence[Row], enough: float = float("inf")) -> Iterator[list[Any]]:
    """Yields keys in groups that are small enough to delete without holding up a call's commit.

    Args:
        rows: Each key, with its size in bytes.
        enough: The bytes after which no more keys are yielded.
    """
    keys, total = [], 0
    for key, size, *_ in rows:
        keys.append(key)
        total, enough = total + size, enough - size
        if enough <= 0:
            break
        if total >= _BATCH_BYTES or len(keys) == SWEEP_ROWS:
            yield keys
            keys, total = [], 0
    if keys:
        yield keys
