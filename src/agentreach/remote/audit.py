"""A server's audit, a page at a time."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from agentreach.core.codec import JsonObject
from agentreach.remote.link import Link
from agentreach.storage.audit import AuditPage, AuditQuery

_PAGE = 500
_POLL_SECONDS = 1.0


async def newest(link: Link, query: AuditQuery, limit: int | None) -> AsyncIterator[AuditPage]:
    """The latest `limit` records, or all. There is always a first page."""
    asked, given = msgspec.to_builtins(query), 0
    while True:
        asked["limit"] = min(limit - given, _PAGE) if limit else _PAGE
        yield (page := await link.request("GET", "/v1/admin/audit", AuditPage, asked))
        asked["cursor"], given = page.next, given + len(page.records)
        if page.next is None or given == limit:
            return


async def tail(link: Link, query: AuditQuery, limit: int) -> AsyncIterator[AuditPage]:
    """The latest `limit` records, oldest first, and then for ever each that is new or has changed its status."""
    latest = [record async for page in newest(link, query, max(limit, _PAGE)) for record in page.records]
    fresh = latest[:limit]
    while True:
        yield AuditPage(fresh[::-1], None)
        await asyncio.sleep(_POLL_SECONDS)
        known = {record["trace_id"]: record["status"] for record in latest}
        latest = await _back_to(link, query, known)
        oldest = max((place for place, record in enumerate(latest) if record["trace_id"] in known), default=len(latest))
        fresh = [record for record in latest[: oldest + 1] if known.get(record["trace_id"]) != record["status"]]


async def _back_to(link: Link, query: AuditQuery, known: JsonObject) -> list[JsonObject]:
    records: list[JsonObject] = []
    async for page in newest(link, query, None):
        records += page.records
        if any(record["trace_id"] in known for record in page.records):
            break
    return records
