"""The audit table. What is filtered on has a column; the rest of a record is one JSON document."""

from collections.abc import Awaitable
from typing import Annotated, Any

from msgspec import Meta, Struct

from agentreach.core import codec
from agentreach.core.call import Call, Statement
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.storage.database import Row, placeholders
from agentreach.storage.store import Store

COLUMNS = ("trace_id", "started", "microseconds", "agent", "session", "tool", "status", "code", "detail")

_INSERT = f"INSERT INTO audit ({', '.join(COLUMNS)})"
_UPSERT = (
    f"{_INSERT} VALUES {placeholders(len(COLUMNS))} ON CONFLICT (trace_id) DO UPDATE SET "
    "microseconds = excluded.microseconds, status = excluded.status, code = excluded.code, detail = excluded.detail"
)


class AuditQuery(Struct, forbid_unknown_fields=True):
    trace_id: str | None = None
    """That call, then the calls made beneath it."""
    tool: str | None = None
    agent: str | None = None
    session: str | None = None
    status: str | None = None
    limit: Annotated[int, Meta(ge=1)] = 100
    """At most 1,000 records come at once."""
    cursor: Annotated[str, Meta(pattern=r"^\d{1,18}$")] | None = None


class AuditPage(Struct):
    records: list[JsonObject]
    next: str | None


class AuditTable:
    def __init__(self, store: Store) -> None:
        self._database = store.database

    def add(self, row: Row, call: Call) -> Awaitable[object]:
        """Commits the row together with whatever else the call has to store."""
        also = call.appended
        if not (call.writes or (call.resolved and call.tool.effect != "read")):
            return self._database.append(_INSERT, row, also)
        appended = [(f"{also[0]} VALUES {placeholders(len(also[1]))}", also[1])] if also else []
        return self._database.write(self.put(row), *call.writes, *appended)

    def put(self, row: Row) -> Statement:
        """Adds the row, or completes the one that was written before its call was sent."""
        return _UPSERT, row

    async def page(self, query: AuditQuery) -> AuditPage:
        """Newest first, except within one trace."""
        tests: dict[str, Any] = {
            "tool = ?": query.tool,
            "agent = ?": query.agent,
            "session = ?": query.session,
            "status = ?": query.status,
        }
        limit, cursor = min(query.limit, 1000), int(query.cursor) if query.cursor else None
        if query.trace_id:
            # The id of a call made beneath another continues its parent's with a dot, which sorts just before "/".
            tests |= {"trace_id >= ?": query.trace_id, "trace_id < ?": query.trace_id + "/"}
            order = f"trace_id LIMIT {limit + 1} OFFSET {cursor or 0}"
        else:
            tests["seq < ?"] = cursor
            order = f"seq DESC LIMIT {limit + 1}"
        tests = {test: value for test, value in tests.items() if value is not None}
        rows = await self._database.read(
            f"SELECT seq, {', '.join(COLUMNS)} FROM audit WHERE {' AND '.join(tests) or 'TRUE'} ORDER BY {order}",
            *tests.values(),
        )
        following = None
        if len(rows) > limit:
            following = str((cursor or 0) + limit if query.trace_id else rows[limit - 1][0])
        return AuditPage([_record(row[1:]) for row in rows[:limit]], following)


def _record(row: Row) -> JsonObject:
    record = dict(zip(COLUMNS, row, strict=True))
    detail = codec.decode(record.pop("detail"))
    return {**record, "started": as_datetime(record["started"]).isoformat(), **detail}
