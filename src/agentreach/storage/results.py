"""Stored results, which are also each session's list of calls."""

import random
from collections import Counter
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.storage import result_parts
from agentreach.storage.audit_readers import numbers
from agentreach.storage.database import Row, placeholders
from agentreach.storage.quota import Quota, batches
from agentreach.storage.store import SWEEP_ROWS, Store

ASSIGNED = ""
"""In place of a tool's name, for a value that the host set."""

_INSERT = (
    "INSERT INTO results (scope, tool, status, trace_id, handle, name, raw, shown, data, words, caveats, provenance,"
    " expires)"
)
_SIZE = f"{result_parts.size_of('data')} + {result_parts.size_of('words')}"
_MARK_EVERY = 128
_ANY_NUMBER = 2**62
_SHORT_HISTORY = 500

# Totals are written whole and only ever raised, so two processes that sweep at once count nothing twice.
_TALLY = """
INSERT INTO result_tallies
SELECT scope, tool, COUNT(*) + COALESCE(MAX(t.calls), 0),
    SUM(CASE WHEN status = 'ok' THEN 1 ELSE 0 END) + COALESCE(MAX(t.results), 0),
    SUM(r.raw) + COALESCE(MAX(t.raw), 0), SUM(r.shown) + COALESCE(MAX(t.shown), 0), MAX(r.expires)
FROM results r LEFT JOIN result_tallies t USING (scope, tool) WHERE seq IN {} GROUP BY scope, tool
ON CONFLICT (scope, tool) DO UPDATE
SET calls = excluded.calls, results = excluded.results, raw = excluded.raw, shown = excluded.shown,
    expires = excluded.expires
WHERE excluded.calls > result_tallies.calls
"""
# A session that lives on keeps its numbering, so that an old name never comes to stand for a new result.
_ENDED = """
result_tallies WHERE expires <= ? AND NOT EXISTS (SELECT 1 FROM results WHERE scope = result_tallies.scope)
AND NOT EXISTS (SELECT 1 FROM sessions WHERE scope = result_tallies.scope AND expires > ?)
"""
# The nearest place below a number from which to count: a mark, the tally of deleted results, or the start.
_START = """
SELECT number, seq FROM (
    SELECT number, seq FROM (
        SELECT number, seq FROM result_marks WHERE scope = ? AND tool = ? AND number < ? ORDER BY number DESC LIMIT 1
    ) mark
    UNION ALL SELECT results, 0 FROM result_tallies WHERE scope = ? AND tool = ?
    UNION ALL SELECT 0, 0
) places ORDER BY number DESC LIMIT 1
"""
_FOLLOWING = "FROM results WHERE scope = ? AND tool = ? AND status = 'ok' AND seq > (SELECT seq FROM start)"
_NUMBERED = f"""
WITH start AS ({_START}) SELECT seq, expires, tool {_FOLLOWING} AND ? > (SELECT number FROM start) ORDER BY seq
LIMIT 1 OFFSET (SELECT ABS(? - number - 1) FROM start)
"""
_UNMARKED = f"""
WITH start AS ({_START}) SELECT seq, number FROM (
    SELECT seq, ROW_NUMBER() OVER (ORDER BY seq) + (SELECT number FROM start) AS number {_FOLLOWING} AND seq <= ?
) numbered WHERE number % {_MARK_EVERY} = 0
"""
_MARK = "INSERT INTO result_marks SELECT seq, scope, tool, ? FROM results WHERE seq = ? ON CONFLICT DO NOTHING"
_HISTORY = """
SELECT tool, status, trace_id, handle, name, r.raw, r.shown, r.expires, COALESCE(t.results, 0)
FROM results r LEFT JOIN result_tallies t USING (scope, tool) WHERE scope = ? ORDER BY seq
"""
_USAGE = """
SELECT SUM(calls), SUM(raw), SUM(shown) FROM (
    SELECT 1 AS calls, raw, shown FROM results WHERE scope = ? AND tool <> ?
    UNION ALL SELECT calls, raw, shown FROM result_tallies WHERE scope = ? AND tool <> ?
) counted
"""


class Location(NamedTuple):
    """Identifies a stored result. The result may have expired, so check `expires`."""

    seq: int
    expires: float
    tool: str


class PastCall(Struct):
    """One call in a session's history."""

    tool: str
    status: str
    trace_id: str | None
    handle: str | None
    name: str | None
    """The name that the caller gave the result."""
    raw_tokens: int
    shown_tokens: int
    variable: str | None
    """The result's automatic name, such as `query_order_2`."""


class Usage(Struct):
    """A session's totals of calls and tokens."""

    calls: int
    raw_tokens: int
    """What the model would have read, had it been shown every result whole."""
    shown_tokens: int


class ResultTable:
    """Stores results, and keeps each session's totals after the results are deleted.

    A result's number is its position among its tool's rows in the session, so those rows are deleted oldest first.

    Args:
        store: The store.
        lifetime: For how many seconds a result is kept.
        quota: The bytes of results that each agent may keep.
    """

    def __init__(self, store: Store, lifetime: float, quota: int) -> None:
        self._store = store
        self._database = store.database
        self._lifetime = lifetime
        self._unmarked: set[tuple[str, str]] = set()
        self._random = random.Random().random
        store.sweeps(self._sweep, frees_space=True)
        store.tends(self._mark)
        self._quota = Quota(store, quota, "results", _SIZE, key="seq", age="seq", deleting=_deleting)

    def row(self, scope: str, tool: str, *columns: Any) -> Statement:
        """Returns an insert and row for `Database.append`, from the columns `scope` to `provenance`."""
        self._quota.add(scope, sum([len(column) for column in columns if type(column) is bytes]))
        # Sampling finds the long sessions without keeping a count for every session.
        if self._random() * _MARK_EVERY < 1:
            self._unmarked.add((scope, tool))
        return _INSERT, (scope, tool, *columns, self._store.clock.now() + self._lifetime)

    async def add(self, row: Statement) -> None:
        """Commits what `row` returned."""
        await self._database.append(*await self.write_parts(row))

    async def write_parts(self, row: Statement) -> Statement:
        """Writes the large values of what `row` returned, and returns a row that is quick to commit."""
        insert, (scope, *first, data, words, caveats, provenance, expires) = row
        try:
            data, words = await self._store.parts.add(scope, expires, [data, words])
        except StoreError:
            # The row's own commit then fails too, and is reported with what the call did.
            return row
        return insert, (scope, *first, data, words, caveats, provenance, expires)

    async def by_handle(self, scope: str, handle: str) -> Location | None:
        """Finds the scope's result with this handle."""
        return await self._latest("handle = ? AND scope = ?", handle, scope)

    async def by_name(self, scope: str, name: str) -> Location | None:
        """Finds the latest result that the caller saved under this name."""
        return await self._latest("scope = ? AND name = ?", scope, name)

    async def by_tool(self, scope: str, tool: str) -> Location | None:
        """Finds a tool's latest successful result."""
        return await self._latest("scope = ? AND tool = ? AND status = 'ok'", scope, tool)

    async def by_number(self, scope: str, tool: str, number: int) -> Location | None:
        """Finds a tool's successful result by its position, counting from 1 and including deleted results."""
        rows = await self._database.read(_NUMBERED, scope, tool, number, scope, tool, scope, tool, number, number)
        return Location(*rows[0]) if rows else None

    async def sealed(self, location: Location) -> Row:
        """Returns a result's stored data, words, caveats and provenance. Each may be None."""
        rows = await self._database.read(
            "SELECT data, words, caveats, provenance FROM results WHERE seq = ?", location.seq
        )
        data, words, *notes = rows[0] if rows else (None, None, None, None)
        return await result_parts.whole(self._database, data), await result_parts.whole(self._database, words), *notes

    async def history(self, scope: str) -> list[PastCall]:
        """Returns the scope's unexpired calls, oldest first."""
        now, counts, calls = self._store.clock.now(), Counter[str](), []
        for tool, status, trace_id, handle, name, raw, shown, expires, swept in await self._database.read(
            _HISTORY, scope
        ):
            numbered = status == "ok" and tool != ASSIGNED
            counts[tool] += numbered
            if expires > now:
                variable = f"{tool}_{swept + counts[tool]}" if numbered else None
                calls.append(PastCall(tool, status, trace_id, handle, name, raw, shown, variable))
        return calls

    async def is_short(self, scope: str) -> bool:
        """Returns whether the scope's history is short enough to read while a call waits."""
        beyond = f"SELECT 1 FROM results WHERE scope = ? LIMIT 1 OFFSET {_SHORT_HISTORY}"
        return not await self._database.look_up(beyond, scope)

    async def usage(self, scope: str) -> Usage:
        """Returns the scope's totals, including the calls whose results have been deleted."""
        (totals,) = await self._database.read(_USAGE, scope, ASSIGNED, scope, ASSIGNED)
        return Usage(*(int(total or 0) for total in totals))

    async def _latest(self, test: str, *values: Any) -> Location | None:
        rows = await self._database.look_up(
            f"SELECT seq, expires, tool FROM results WHERE {test} ORDER BY seq DESC LIMIT 1", *values
        )
        return Location(*rows[0]) if rows else None

    async def _mark(self) -> None:
        """Records the numbers of some of the results that long sessions have added."""
        if self._database.outage or not self._unmarked:
            return
        sampled, self._unmarked = self._unmarked, set()
        [(last,)] = await self._database.read("SELECT COALESCE(MAX(seq), 0) FROM results")
        await self._database.wait_for_writers("results")
        for scope, tool in sampled.copy():
            marks = await self._database.read(_UNMARKED, scope, tool, _ANY_NUMBER, scope, tool, scope, tool, last)
            for start in range(0, len(marks), SWEEP_ROWS):
                await self._database.write(*((_MARK, (number, seq)) for seq, number in marks[start:][:SWEEP_ROWS]))

    async def _sweep(self, now: float) -> None:
        """Deletes the expired results, and then the totals of the sessions that have ended."""
        read, delete = self._database.read, self._database.delete
        oldest = f"SELECT seq, {_SIZE}, expires FROM results ORDER BY seq LIMIT {SWEEP_ROWS}"
        while expired := list(takewhile(lambda row: row[2] <= now, await read(oldest))):
            for keys in batches(expired):
                await delete(*_deleting(keys))
        # Once the lifetime is lowered, results expire behind older ones. Their rows stay, to be counted, but empty.
        early = f"SELECT seq, {_SIZE} FROM results WHERE data IS NOT NULL AND expires <= ? ORDER BY expires"
        empty = "UPDATE results SET data = NULL, words = NULL, caveats = NULL, provenance = NULL"
        while expired := await read(f"{early} LIMIT {SWEEP_ROWS}", now):
            for keys in batches(expired):
                await delete(*result_parts.deleting(numbers(keys)), (f"{empty} WHERE seq IN {numbers(keys)}", ()))
        await self._store.parts.sweep(now)
        while ended := [scope for (scope,) in await read(f"SELECT scope FROM {_ENDED} LIMIT {SWEEP_ROWS}", now, now)]:
            await delete((f"DELETE FROM {_ENDED} AND scope IN {placeholders(len(ended))}", (now, now, *ended)))


def _deleting(keys: list[int]) -> list[Statement]:
    """Returns the statements that add these rows to their sessions' totals, and delete the rows."""
    listed = numbers(keys)
    deletes = (f"DELETE FROM {table} WHERE seq IN {listed}" for table in ("result_marks", "results"))
    return [*result_parts.deleting(listed), *((sql, ()) for sql in (_TALLY.format(listed), *deletes))]
