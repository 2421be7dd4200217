"""Reads the audit from a store or a server, and formats its records as JSON Lines, CSV or fixed columns.

The audit is read a page at a time, so memory use does not grow with its size.

CSV has the columns `trace_id`, `started`, `agent`, `session`, `tool`, `status`, `code`, `door`, `route`,
`microseconds`, `version`, `operator`, `action`, `target`, `message` and `intent`; then, as JSON text, `arguments`, and
`detail` with all the rest. A cell that a spreadsheet would take for a formula gets a leading `'`, and one past 32,000
characters is cut and says so. A file written with `-o` starts with the byte order mark that Excel needs.

To follow over HTTP, `POST /v1/admin/audit/follow` with the filters as `query`. It answers a `mark`. Send that as
`after` to get the `records` of the calls that have ended since, and the next mark.
"""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Protocol

from msgspec import Meta, Struct
from msgspec.structs import replace

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.storage.audit import AuditPage, AuditQuery, AuditTable
from agentreach.storage.audit_readers import Position, following, last_seq
from agentreach.storage.store import Store

_PAGE = 500
_POLL_SECONDS = 0.25
# A write that is still running is looked for among this many of the latest rows.
_RECENT = 100_000

Seq = Annotated[int, Meta(ge=0, le=2**62)]


class Mark(Struct, forbid_unknown_fields=True):
    """A reader's position: the last row that it has seen, and the earlier rows whose calls were still running."""

    seq: Seq
    running: Annotated[frozenset[Seq], Meta(max_length=_RECENT)] = frozenset()


class Ended(Struct):
    """The records of calls that have ended, and the position to continue from."""

    records: list[JsonObject]
    mark: Mark


class Reader(Protocol):
    """Reads audit records, from either a local store or a remote server."""

    async def page(self, query: AuditQuery) -> AuditPage:
        """Returns one page of the records that match the query."""

    async def ended(self, query: AuditQuery, after: Mark | None) -> Ended:
        """Returns the calls that ended after a position, oldest first. With None, returns only the current position."""


class StoredAudit:
    """The `Reader` for a local store."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._table = AuditTable(store)

    async def page(self, query: AuditQuery) -> AuditPage:
        return await self._table.page(query)

    async def ended(self, query: AuditQuery, after: Mark | None) -> Ended:
        place = (
            Position(after.seq, after.running) if after else Position(max(await last_seq(self._database) - _RECENT, 0))
        )
        batch = await following(self._database, place, _PAGE if after else _RECENT)
        place = batch.after if batch else place
        return Ended(await self._table.records(batch, query) if batch and after else [], Mark(place.seq, place.waiting))


async def newest(reader: Reader, query: AuditQuery, limit: int | None) -> AsyncIterator[AuditPage]:
    """Yields pages with the latest `limit` records, or with all records. The first page is yielded even if empty."""
    cursor, given = query.cursor, 0
    while True:
        page = await reader.page(replace(query, cursor=cursor, limit=min(limit - given, _PAGE) if limit else _PAGE))
        yield page
        cursor, given = page.next, given + len(page.records)
        if cursor is None or given == limit:
            return


async def tail(reader: Reader, query: AuditQuery, limit: int) -> AsyncIterator[AuditPage]:
    """Yields the latest `limit` records, oldest first, and then follows the audit as further calls end."""
    mark = (await reader.ended(query, None)).mark
    # Within one trace, a cursor counts records and is no `seq`.
    past = query if query.trace_id else replace(query, cursor=str(mark.seq + 1))
    records = [record async for page in newest(reader, past, limit) for record in page.records]
    yield AuditPage(records if query.trace_id else records[::-1], None)
    while True:
        before, ended = mark, await reader.ended(query, mark)
        if ended.records:
            yield AuditPage(ended.records, None)
        if (mark := ended.mark).seq - before.seq < _PAGE:
            await asyncio.sleep(_POLL_SECONDS)


NUMBERS = ("microseconds", "version")
DOCUMENTS = ("arguments", "detail")
SENTENCES = ("message", "intent")
COLUMNS = (
    *("trace_id", "started", "agent", "session", "tool", "status", "code", "door", "route"),
    *NUMBERS,
    *("operator", "action", "target"),
    *SENTENCES,
    *DOCUMENTS,
)


def flat(record: JsonObject) -> JsonObject:
    """Returns a record as fixed columns, for tables and indexes.

    Nothing is left out: `detail` holds every entry that has no column. Values whose shape varies from tool to tool stay
    JSON text.
    """
    rest = {key: value for key, value in record.items() if key not in COLUMNS or key in ("message", "detail")}
    values = record | {"message": record.get("error", {}).get("message"), "detail": rest}
    return {column: values.get(column) if column in NUMBERS else _text(values.get(column)) for column in COLUMNS}


def _text(value: Json) -> str | None:
    """Returns a value as text.

    A refused call is recorded as it arrived, and a value of the wrong type would stop an export for good.
    """
    return None if value is None else codec.as_text(value)


CSV_HEADING = (",".join(COLUMNS) + "\r\n").encode()

_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@＝＋－＠]")
# Excel spills a longer cell over the next rows, where its text could begin a formula. It counts UTF-16 units.
_CELL_UNITS = 32_000


def json_lines(records: Iterable[JsonObject]) -> bytes:
    """Encodes records as JSON Lines."""
    return b"".join(codec.encode(record) + b"\n" for record in records)


def csv_lines(records: Iterable[JsonObject]) -> bytes:
    """Encodes records as CSV rows under `CSV_HEADING`. No cell can be read as a formula by a spreadsheet."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, flat(record).values()) for record in records)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = codec.storable(value)
    if len(units := text.encode("utf-16-le")) > 2 * _CELL_UNITS:
        text = units[: 2 * _CELL_UNITS].decode("utf-16-le", "ignore") + " [cut: JSON Lines has it whole]"
    return f"'{text}" if _FORMULA.match(text) else text
