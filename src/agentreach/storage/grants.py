"""The table of the grants that admins give. Each row is one version of all the stored grants of one agent."""

from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.storage.database import Row
from agentreach.storage.store import Store

TOPIC = "grants"

_COLUMNS = "version, author, created, grants"


class GrantVersion(NamedTuple):
    """An agent's stored grants after one change."""

    number: int
    by: str
    created: float
    grants: dict[str, JsonObject]
    """The grants as they were written, by id."""


class GrantTable:
    """Keeps every version of each agent's stored grants."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database

    async def latest(self) -> dict[str, GrantVersion]:
        """Returns each agent's latest version."""
        rows = await self._database.read(
            f"SELECT agent, {_COLUMNS} FROM grants "
            "WHERE (agent, version) IN (SELECT agent, MAX(version) FROM grants GROUP BY agent)"
        )
        return {agent: _version(row) for agent, *row in rows}

    async def versions(self, agent: str, limit: int) -> list[GrantVersion]:
        """Returns an agent's latest versions, newest first."""
        select = f"SELECT {_COLUMNS} FROM grants WHERE agent = ? ORDER BY version DESC LIMIT {limit}"
        return [_version(row) for row in await self._database.read(select, agent)]

    async def add(self, agent: str, version: int, grants: dict[str, JsonObject], by: str) -> bool:
        """Stores a version and signals the other processes. Returns False if that version already exists."""
        stored, _ = await self._database.write(
            (
                "INSERT INTO grants VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING version",
                (agent, version, by, self._store.clock.now(), codec.encode(grants)),
            ),
            self._store.signals.signal(TOPIC),
            synced=True,
        )
        return bool(stored)


def _version(row: Row) -> GrantVersion:
    number, by, created, grants = row
    return GrantVersion(number, by, created, codec.decode(grants))
