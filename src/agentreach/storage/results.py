"""Stored results, which are also each session's list of calls."""

from collections import Counter
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from agentreach.core.call import Statement
from agentreach.storage.database import Row
from agentreach.storage.store import Store

ASSIGNED = ""
"""In place of a tool's name, for a value that the host set."""

_INSERT = (
    "INSERT INTO results (scope, tool, status, trace_id, handle, name, raw, shown, data, words, caveats, provenance,"
    " expires)"
)
_SWEEP_ROWS = 1000

# Totals are written whole and only ever raised, so two processes that sweep at once count nothing twice.
_TALLY = """
INSERT INTO result_tallies
SELECT scope, tool, COUNT(*) + COALESCE(MAX(t.calls), 0),
    SUM(CASE WHEN status = 'ok' THEN 1 ELSE 0 END) + COALESCE(MAX(t.results), 0),
    SUM(r.raw) + COALESCE(MAX(t.raw), 0), SUM(r.shown) + COALESCE(MAX(t.shown), 0)
FROM results r LEFT JOIN result_tallies t USING (scope, tool) WHERE seq <= ? GROUP BY scope, tool
ON CONFLICT (scope, tool) DO UPDATE
SET calls = excluded.calls, results = excluded.results, raw = excluded.raw, shown = excluded.shown
WHERE excluded.calls > result_tallies.calls
"""
# A session that lives on keeps its numbering, so that an old name never comes to stand for a new result.
_FORGET = """
DELETE FROM result_tallies WHERE NOT EXISTS (SELECT 1 FROM results WHERE scope = result_tallies.scope)
AND NOT EXISTS (SELECT 1 FROM sessions WHERE scope = result_tallies.scope AND expires > ?)
"""
_NUMBERED = """
SELECT seq, expires, tool FROM (
    SELECT seq, ROW_NUMBER() OVER (ORDER BY seq)
        + COALESCE((SELECT results FROM result_tallies WHERE scope = ? AND tool = ?), 0) AS number
    FROM results WHERE scope = ? AND tool = ? AND status = 'ok'
) numbered JOIN results USING (seq) WHERE number = ?
"""
_HISTORY = """
SELECT tool, status, trace_id, handle, name, r.raw, r.shown, expires, COALESCE(t.results, 0)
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
    """Stores results for `lifetime` seconds, and keeps each session's totals after the results are deleted."""

    def __init__(self, store: Store, lifetime: float) -> None:
        self._store = store
        self._database = store.database
        self._lifetime = lifetime
        store.sweeps(self._sweep)

    def row(self, *columns: Any) -> Statement:
        """Returns an insert and row for `Database.append`, from the columns `scope` to `provenance`."""
        return _INSERT, (*columns, self._store.clock.now() + self._lifetime)

    async def add(self, row: Statement) -> None:
        """Commits what `row` returned."""
        await self._database.append(*row)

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
        rows = await self._database.read(_NUMBERED, scope, tool, scope, tool, number)
        return Location(*rows[0]) if rows else None

    async def sealed(self, location: Location) -> Row:
        """Returns a result's stored data, words, caveats and provenance. Each may be None."""
        rows = await self._database.read(
            "SELECT data, words, caveats, provenance FROM results WHERE seq = ?", location.seq
        )
        return rows[0] if rows else (None, None, None, None)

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

    async def usage(self, scope: str) -> Usage:
        """Returns the scope's totals, including the calls whose results have been deleted."""
        (totals,) = await self._database.read(_USAGE, scope, ASSIGNED, scope, ASSIGNED)
        return Usage(*(int(total or 0) for total in totals))

    async def _latest(self, test: str, *values: Any) -> Location | None:
        rows = await self._database.look_up(
            f"SELECT seq, expires, tool FROM results WHERE {test} ORDER BY seq DESC LIMIT 1", *values
        )
        return Location(*rows[0]) if rows else None

    async def _sweep(self, now: float) -> None:
        """Deletes expired results strictly oldest first, since the remaining rows are numbered on from the tally."""
        oldest = f"SELECT seq, expires FROM results ORDER BY seq LIMIT {_SWEEP_ROWS}"
        while expired := list(takewhile(lambda row: row[1] <= now, await self._database.read(oldest))):
            last = (expired[-1][0],)
            await self._database.write((_TALLY, last), ("DELETE FROM results WHERE seq <= ?", last), (_FORGET, (now,)))
