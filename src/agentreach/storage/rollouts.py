"""The calls that took part in a rollout, read from the audit."""

import asyncio
from typing import NamedTuple

import msgspec

from agentreach.storage.database import Row
from agentreach.storage.store import Store

# The audit has no index by tool, so the search is bounded.
_SEARCHED = 500_000
_MOST = 10_000


class Sample(NamedTuple):
    tool: str
    version: int
    code: str | None
    microseconds: int


class _Detail(msgspec.Struct):
    version: int | None = None
    rollout: str | None = None
    fallback: object = None


async def samples(store: Store, tool: str, other: str | None) -> list[Sample]:
    """The latest finished calls for `tool`, whether it or `other` served them."""
    rows = await store.database.read(
        f"SELECT tool, code, microseconds, detail FROM audit WHERE seq > (SELECT MAX(seq) FROM audit) - {_SEARCHED} "
        f"AND tool IN (?, ?) AND status IN ('ok', 'error') ORDER BY seq DESC LIMIT {_MOST}",
        tool,
        other or tool,
    )
    return await asyncio.to_thread(_taking_part, rows, tool)


def _taking_part(rows: list[Row], name: str) -> list[Sample]:
    found = []
    for tool, code, microseconds, encoded in rows:
        detail = msgspec.json.decode(encoded, type=_Detail)
        if detail.rollout == name and detail.version:
            # A fallback's success is not this tool's.
            found.append(Sample(tool, detail.version, "upstream_error" if detail.fallback else code, microseconds))
    return found
