"""The audit a page at a time, so that memory does not grow with it."""

import asyncio
from collections.abc import AsyncIterator

from msgspec.structs import replace

from agentreach.storage.audit import AuditPage, AuditQuery, AuditTable
from agentreach.storage.audit_cursor import Place, following, last_seq
from agentreach.storage.store import Store

_PAGE = 500
_POLL_SECONDS = 0.2
# A write that is still running is looked for among this many of the latest rows.
_RECENT = 100_000


async def newest(store: Store, query: AuditQuery, limit: int | None) -> AsyncIterator[AuditPage]:
    """The latest `limit` records, or all. There is always a first page."""
    table, cursor, given = AuditTable(store), query.cursor, 0
    while True:
        page = await table.page(replace(query, cursor=cursor, limit=min(limit - given, _PAGE) if limit else _PAGE))
        yield page
        cursor, given = page.next, given + len(page.records)
        if cursor is None or given == limit:
            return


async def tail(store: Store, query: AuditQuery, limit: int) -> AsyncIterator[AuditPage]:
    """The latest `limit` records, oldest first, and then for ever each one as its call ends."""
    database, table = store.database, AuditTable(store)
    recent = await following(database, Place(max(await last_seq(database) - _RECENT, 0)), _RECENT)
    place = recent.after if recent else Place()
    # Within one trace, a cursor counts records and is no `seq`.
    past = query if query.trace_id else replace(query, cursor=str(place.seq + 1))
    records = [record async for page in newest(store, past, limit) for record in page.records]
    yield AuditPage(records if query.trace_id else records[::-1], None)
    while True:
        if batch := await following(database, place, _PAGE):
            yield AuditPage(await table.records(batch, query), None)
            place = batch.after
        else:
            await asyncio.sleep(_POLL_SECONDS)
