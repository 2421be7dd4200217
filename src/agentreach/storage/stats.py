"""Running totals of the audit, by hour and by day. The database adds them up itself, a batch of rows at a time."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from agentreach.core.builtin_names import LOOKUPS
from agentreach.core.call import Statement
from agentreach.storage import audit_readers
from agentreach.storage.audit_readers import AuditCursor, numbers
from agentreach.storage.database import Row
from agentreach.storage.store import Store

ALL_TOOLS = ""
NOT_RUN = -1
"""In place of a latency bucket, for a call that reached no back end."""

_BUCKETS = 100
_BATCH_ROWS = 1024


def microseconds_at(bucket: float) -> float:
    """Returns the latency at which a bucket begins. Each bucket is 19% wider than the bucket before."""
    return float(16 * 2 ** (bucket / 4))


class Counts(NamedTuple):
    """Totals over a group of calls."""

    calls: int = 0
    ok: int = 0
    failed: int = 0
    wrong_tool: int = 0
    wrong_arguments: int = 0
    saved: int = 0
    ran: int = 0
    """Calls that succeeded, or that their back end failed."""
    buckets: int = 0
    """The sum of those calls' latency buckets."""

    @classmethod
    def of(cls, row: Row) -> Self:
        """Builds the counts from a row of sums."""
        return cls(*map(int, row))

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> Self:
        """Adds up several counts."""
        return cls(*map(sum, zip(*parts, strict=True)))

    def without(self, part: "Counts") -> "Counts":
        """Returns these counts less `part`."""
        return Counts(*(mine - theirs for mine, theirs in zip(self, part, strict=True)))


def _bucket_search(low: int = 0, high: int = _BUCKETS) -> str:
    """Returns SQL that finds a latency's bucket by binary search, since SQLite may be built without logarithms."""
    if high - low == 1:
        return str(low)
    middle = (low + high) // 2
    below, above = _bucket_search(low, middle), _bucket_search(middle, high)
    return f"CASE WHEN microseconds < {round(microseconds_at(middle))} THEN {below} ELSE {above} END"


_RAN = "status = 'ok' OR code IN ('timeout', 'upstream_error', 'outcome_unknown', 'tool_offline')"
# PostgreSQL rounds in a cast, where SQLite cuts. ROUND makes them agree.
_GATHER = f"""
INSERT INTO audit_batch
SELECT seq / {audit_readers.BLOCK}, CAST(ROUND(started / 3600 - 0.4999999) AS BIGINT), tool, COALESCE(agent, ''),
    session, status, COALESCE(code, ''), CASE WHEN {_RAN} THEN {_bucket_search()} ELSE {NOT_RUN} END,
    COUNT(*), COALESCE(SUM(saved), 0), MIN(started), MAX(started), COALESCE(tenant, '')
FROM audit WHERE {{}} AND {{}} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 13
"""
_COUNTED = f"""
SUM(calls), SUM(CASE WHEN status = 'ok' THEN calls ELSE 0 END), SUM(CASE WHEN status = 'error' THEN calls ELSE 0 END),
SUM(CASE WHEN code = 'tool_not_found' THEN calls ELSE 0 END),
SUM(CASE WHEN code = 'invalid_params' THEN calls ELSE 0 END), SUM(saved),
SUM(CASE WHEN bucket = {NOT_RUN} THEN 0 ELSE calls END),
SUM(CASE WHEN bucket = {NOT_RUN} THEN 0 ELSE calls * bucket END)
"""
_SUMS = ", ".join(f"SUM({column})" for column in Counts._fields)
_CALLS = f"status <> 'change' AND code <> 'unauthenticated' AND tool NOT IN {LOOKUPS}"
# A name that is no tool's is a model's invention, and there is no end to those.
_OF_A_TOOL = f"{_CALLS} AND tool <> '' AND code <> 'tool_not_found'"


def _add(key: str, test: str, groups: str) -> list[Statement]:
    """Returns the statements that add the batch to the totals of all calls, and to each tenant's own."""
    added = ", ".join(f"{column} = call_totals.{column} + excluded.{column}" for column in Counts._fields)
    selects = [
        f"SELECT {key}, {_COUNTED}, '' FROM audit_batch WHERE {test} GROUP BY {groups}",
        f"SELECT {key}, {_COUNTED}, tenant FROM audit_batch WHERE {test} AND tenant <> '' GROUP BY {groups}, tenant",
    ]
    conflict = f"ON CONFLICT (tenant, kind, period, name, bucket) DO UPDATE SET {added}"
    return [(f"INSERT INTO call_totals {select} {conflict}", ()) for select in selects]


_FROM_BATCH = [
    *audit_readers.FROM_BATCH,
    *_add("'hour', hour, '', bucket", _CALLS, "2, 4"),
    *_add("'hour', hour, tool, bucket", _OF_A_TOOL, "2, 3, 4"),
    *_add("'tool', hour / 24, tool, 0", _OF_A_TOOL, "2, 3"),
    *_add("'agent', hour / 24, agent, 0", _CALLS, "2, 3"),
    ("DELETE FROM audit_batch", ()),
]


class StatisticsTable:
    """Keeps and queries the running totals. Given a tenant, its queries count only that tenant's calls."""

    def __init__(self, store: Store, tenant: str | None = None) -> None:
        self._tenant = tenant or ""
        self._database = store.database
        self.cursor = AuditCursor(store, audit_readers.CURSOR)

    async def add_batch(self) -> bool:
        """Counts and indexes one batch of the audit. Returns False at the end, or if another process counted it."""
        batch = await self.cursor.next(_BATCH_ROWS)
        if batch is None:
            return False
        moved, values = self.cursor.moved(batch)
        won = await self.cursor.advance(batch, (_GATHER.format(batch.test, moved), values), *_FROM_BATCH)
        return won and batch.after.seq - batch.before.seq >= _BATCH_ROWS

    async def series(self, tool: str, hours: range) -> list[tuple[int, int, Counts]]:
        """Returns a step's number, a latency bucket and the counts, for each step of `hours` and each bucket."""
        rows = await self._database.read(
            f"SELECT (period - {hours.start}) / {hours.step}, bucket, {_SUMS} FROM call_totals "
            f"WHERE kind = 'hour' AND period IN {numbers(range(hours.start, hours.stop))} AND name = ? "
            "AND tenant = ? GROUP BY 1, 2",
            tool,
            self._tenant,
        )
        return [(step, bucket, Counts.of(counts)) for step, bucket, *counts in rows]

    async def since(self, kind: Literal["hour", "tool", "agent"], period: int) -> dict[str, Counts]:
        """Returns the totals from `period` on, by name.

        `period` is an hour for the kind `hour`, and otherwise a day.
        """
        select = f"SELECT name, {_SUMS} FROM call_totals WHERE tenant = ? AND kind = ? AND period >= ? GROUP BY name"
        rows = await self._database.read(select, self._tenant, kind, period)
        return {name: Counts.of(counts) for name, *counts in rows}

    async def forget_hours(self, before: int) -> None:
        """Deletes the hourly totals from before this hour."""
        oldest = "SELECT period FROM call_totals WHERE kind = 'hour' AND period < ? ORDER BY period LIMIT 1"
        while rows := await self._database.read(oldest, before):
            await self._database.change("DELETE FROM call_totals WHERE kind = 'hour' AND period = ?", *rows[0])
