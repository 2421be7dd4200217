"""The audit table, and the queries that read or delete its rows.

Every field that can be filtered on has a column. The rest of a record is a JSON document and the start of the result.
"""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Collection
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

import msgspec
from cachetools import LRUCache
from msgspec import Meta, Struct

from agentreach.core import codec
from agentreach.core.call import Call, Statement
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.storage.audit_readers import AuditIndex, Batch, last_seq, numbers
from agentreach.storage.database import Row, inserts, placeholders
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

COLUMNS = (
    "trace_id",
    "started",
    "microseconds",
    "agent",
    "session",
    "tool",
    "status",
    "code",
    "user_id",
    "tenant",
    "head",
    "detail",
)

SHORT_DETAIL_BYTES = 16 * 1024
"""The most details that are kept of a call that ran nothing."""

_END = 2**62
_FIELD_BYTES = 2048
_EMPTY: dict[int, Any] = {ord("{"): {}, ord("["): [], ord('"'): ""}
_FILTERS = ("tool", "agent", "session", "status", "code")
_STATUS = COLUMNS.index("status")
_SELECT = f"SELECT {', '.join(COLUMNS)}, seq FROM audit"
_INSERT = f"INSERT INTO audit ({', '.join(COLUMNS)}, saved)"
_UPSERT = f"{_INSERT} VALUES {placeholders(len(COLUMNS) + 1)} ON CONFLICT (trace_id) DO UPDATE SET " + ", ".join(
    f"{column} = excluded.{column}" for column in ("microseconds", "status", "code", "head", "detail", "saved")
)


class AuditQuery(Struct, forbid_unknown_fields=True):
    trace_id: str | None = None
    """Selects the call with this trace id, followed by the calls made beneath it."""
    tool: str | None = None
    agent: str | None = None
    session: str | None = None
    user: str | None = None
    """Two tenants may each have a user with this id, so give `tenant` too."""
    tenant: str | None = None
    status: str | None = None
    code: str | None = None
    since: datetime | None = None
    """In UTC, unless it names an offset."""
    until: datetime | None = None
    changes: bool = True
    """False leaves out what operators changed."""
    limit: Annotated[int, Meta(ge=1)] = 100
    """At most 1,000 records come at once."""
    cursor: Annotated[str, Meta(pattern=r"^\d{1,18}$")] | None = None


class AuditPage(Struct):
    records: list[JsonObject]
    next: str | None


class AuditTable:
    """Adds and queries audit records."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._index = AuditIndex(store)

    def add(self, row: Row, call: Call) -> Awaitable[object]:
        """Commits the row together with whatever else the call has to store.

        The row of a read that succeeded within a plan or a script is left to the `step_records` of that.
        """
        also, row = call.appended, (*row, call.tokens_saved)
        steps, call.step_records = call.step_records, None
        if call.writes or steps or (call.resolved and call.tool.effect != "read"):
            commit = steps.close if steps else self._database.write
            return commit((_UPSERT, row), *call.writes, *(inserts([also]) if also else ()))
        if call.parent and call.parent.step_records and row[_STATUS] == "ok":
            return call.parent.step_records.add((_INSERT, row), *filter(None, [also]))
        return self._database.append(_INSERT, row, also)

    def put(self, row: Row) -> Statement:
        """Returns the statement that adds the row, or completes the row written before the call was sent."""
        return _UPSERT, (*row, None)

    async def page(self, query: AuditQuery) -> AuditPage:
        """Returns one page of matching records, newest first. The records of one trace come in the trace's order."""
        tests = _tests(query)
        limit, cursor = min(query.limit, 1000), int(query.cursor) if query.cursor else None
        if query.trace_id:
            found = await self.where(
                f"{' AND '.join(tests)} ORDER BY trace_id LIMIT {limit + 1} OFFSET {cursor or 0}", *tests.values()
            )
            return AuditPage(found[:limit], str((cursor or 0) + limit) if len(found) > limit else None)
        rows: list[Row] = []
        sought = _equal(query), _seconds(query.since), _seconds(query.until)
        async for ranges in self._index.ranges(*sought, _END if cursor is None else cursor):
            rows += await self._newest(ranges, tests, limit + 1 - len(rows))
            if len(rows) > limit:
                break
        following = str(rows[limit - 1][-1]) if len(rows) > limit else None
        return AuditPage([record_of(row) for row in rows[:limit]], following)

    async def records(self, batch: Batch, query: AuditQuery | None = None) -> list[JsonObject]:
        """Returns the batch's records that pass the query's filters, oldest first."""
        tests = _tests(query) if query else {}
        return await self.where(f"{' AND '.join([batch.test, *tests])} ORDER BY seq", *tests.values())

    async def where(self, test: str, *values: Any) -> list[JsonObject]:
        """Returns the records that match a SQL condition."""
        return [record_of(row) for row in await self._database.read(f"{_SELECT} WHERE {test}", *values)]

    async def _newest(self, ranges: list[range], tests: dict[str, Any], limit: int) -> list[Row]:
        """Returns the newest matching rows within the ranges.

        Each range gets its own query, since a planner given them all with OR may choose to scan the whole table.
        """
        newest = f"ORDER BY seq DESC LIMIT {limit}"
        matching = "".join(f" AND {test}" for test in tests)
        within = (f"SELECT seq FROM audit WHERE seq >= {part.start} AND seq < {part.stop}" for part in ranges)
        each = " UNION ALL ".join(f"SELECT seq FROM ({select}{matching} {newest}) part" for select in within)
        values = [*tests.values()] * len(ranges)
        return await self._database.read(f"{_SELECT} WHERE seq IN ({each} {newest}) ORDER BY seq DESC", *values)


def _equal(query: AuditQuery) -> dict[str, str]:
    return {column: codec.storable(value) for column in _FILTERS if (value := getattr(query, column)) is not None}


def _tests(query: AuditQuery) -> dict[str, Any]:
    """Returns the query's filters as SQL conditions, each with its value."""
    tests: dict[str, Any] = {f"{column} = ?": value for column, value in _equal(query).items()}
    tests |= {"started >= ?": _seconds(query.since), "started < ?": _seconds(query.until)}
    for column, value in (("user_id", query.user), ("tenant", query.tenant)):
        tests[f"{column} = ?"] = None if value is None else codec.storable(value)
    if not query.changes:
        tests["status <> ?"] = "change"
    if query.trace_id:
        # The id of a call made beneath another continues its parent's with a dot, which sorts just before "/".
        tests |= {"trace_id >= ?": query.trace_id, "trace_id < ?": query.trace_id + "/"}
    return {test: value for test, value in tests.items() if value is not None}


def _seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def measured(result: bytes) -> JsonObject:
    """Returns a result's size and hash. A row's `detail` has these only if `head` is not the whole result."""
    return {"size": len(result), "sha256": hashlib.sha256(result).hexdigest()}


def shortened(detail: bytes) -> bytes:
    """Cuts the long fields of a row's `detail`, and adds the size and start of each under `shortened`."""
    fields: dict[str, Any] = msgspec.json.decode(detail, type=dict[str, msgspec.Raw])
    long = {key: memoryview(value) for key, value in fields.items() if len(value) > _FIELD_BYTES}
    for key, value in long.items():
        if key == "error":
            error = codec.decode(bytes(value))
            fields[key] = error | {"message": error["message"][: _FIELD_BYTES // 4]}
        else:
            fields[key] = _EMPTY.get(value[0])
    starts = {
        key: {"size": len(value), "head": bytes(value[:_FIELD_BYTES]).decode(errors="ignore")}
        for key, value in long.items()
    }
    return msgspec.json.encode(fields | {"shortened": starts})


def record_of(row: Row) -> JsonObject:
    """Converts a row to the audit record that users see."""
    record = dict(zip(COLUMNS, row, strict=False))
    record["user"] = record.pop("user_id")
    head, detail = record.pop("head"), codec.decode(record.pop("detail"))
    if head is not None:
        detail["result"] = (detail.get("result") or measured(head)) | {"head": head.decode(errors="ignore")}
    return {**record, "started": as_datetime(record["started"]).isoformat(), **detail}


_SEARCHED = 20_000
"""The audit table has no index by tool, so only its newest rows are looked through."""
_SAMPLE = 100
_KEPT = 256


class GivenArguments:
    """Tells which arguments each agent's latest successful calls to a tool gave.

    The names are read from the audit table, so a call pays nothing to record them. Each row is read only once.
    """

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._known: LRUCache[tuple[str, str, frozenset[str]], tuple[int, list[frozenset[str]]]] = LRUCache(_KEPT)
        """For each question that was asked, the last row that was looked through, and the answer up to that row."""

    async def of(self, agent: str | None, tool: str, names: frozenset[str]) -> list[frozenset[str]]:
        """Returns which of these argument names each call gave, with the latest call first."""
        searched, calls = self._known.get(question := (agent or "", tool, names), (0, []))
        last = await last_seq(self._database)
        rows = await self._database.read(
            "SELECT detail FROM audit WHERE seq > ? AND seq <= ? AND status = 'ok' AND COALESCE(agent, '') = ? "
            f"AND tool = ? ORDER BY seq DESC LIMIT {_SAMPLE}",
            *(max(searched, last - _SEARCHED), last, agent or "", tool),
        )
        given = (codec.decode(detail).get("arguments") for (detail,) in rows)
        calls = [*(names.intersection(each) for each in given if isinstance(each, dict)), *calls][:_SAMPLE]
        self._known[question] = last, calls
        return calls


BATCH_ROWS = 500

# A write that is under way, or whose outcome a person has yet to settle, is known only by its row.
_NEEDED = (
    "status = 'running' OR trace_id IN (SELECT trace_id FROM doubts WHERE settled = 0) "
    "OR trace_id IN (SELECT trace_id FROM journal WHERE state = 'unknown')"
)


class AuditRetentionTable:
    """Deletes old audit rows. The rows are found from the table's start, since `started` has no index."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    async def ranges(self, before: float) -> AsyncIterator[range]:
        """Yields consecutive ranges of `seq`, each ending with a row that started before `before`."""
        last = 0
        while True:
            oldest = f"SELECT seq, started FROM audit WHERE seq > ? ORDER BY seq LIMIT {BATCH_ROWS}"
            [(end,)] = await self._database.read(f"SELECT MAX(seq) FROM ({oldest}) s WHERE started < ?", last, before)
            if end is None:
                return
            yield range(last + 1, end + 1)
            last = end

    async def delete(self, span: range, before: float, spared: Collection[int]) -> int:
        """Deletes a range's old rows, except `spared` rows and unresolved writes, and returns how many it deleted."""
        deleted = await self._database.change(
            "DELETE FROM audit WHERE seq >= ? AND seq < ? AND started < ? "
            f"AND seq NOT IN {numbers(spared)} AND NOT ({_NEEDED}) RETURNING seq",
            span.start,
            span.stop,
            before,
        )
        return len(deleted)

    async def cursors(self) -> list[str]:
        """Returns the names of the audit's stored cursors."""
        return [name for (name,) in await self._database.read("SELECT name FROM audit_cursors")]


# The audit has no index by tool, so the search is bounded.
_ROLLOUT_ROWS = 500_000
_MOST = 10_000


class Sample(NamedTuple):
    """One finished call that took part in a rollout."""

    tool: str
    version: int
    code: str | None
    microseconds: int


class _Detail(msgspec.Struct):
    version: int | None = None
    rollout: str | None = None
    fallback: object = None


async def samples(store: Store, tool: str, other: str | None) -> list[Sample]:
    """Returns the latest finished calls in the rollout of `tool`, whether `tool` or `other` served them."""
    rows = await store.database.read(
        f"SELECT tool, code, microseconds, detail FROM audit "
        f"WHERE seq > (SELECT MAX(seq) FROM audit) - {_ROLLOUT_ROWS} "
        f"AND tool IN (?, ?) AND status IN ('ok', 'error') ORDER BY seq DESC LIMIT {_MOST}",
        tool,
        other or tool,
    )
    return await run_in_thread(_taking_part, rows, tool)


def _taking_part(rows: list[Row], name: str) -> list[Sample]:
    found = []
    for tool, code, microseconds, encoded in rows:
        detail = msgspec.json.decode(encoded, type=_Detail)
        if detail.rollout == name and detail.version:
            # A fallback's success is not this tool's.
            found.append(Sample(tool, detail.version, "upstream_error" if detail.fallback else code, microseconds))
    return found
