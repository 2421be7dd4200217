"""Hashes of the keys that Reach issued, and of those it no longer accepts."""

from collections.abc import Iterable
from typing import NamedTuple

from agentreach.storage.store import Store

TOPIC = "keys"

_FIRST = "first"
"""In place of a hash, marks the row that names the first key made. It admits nobody."""


class StoredKey(NamedTuple):
    hash: str
    kind: str
    name: str
    issued: bool
    """False for a key from the config file, which is here only because it was revoked."""
    revoked: float | None
    """When it stops working."""


class KeyTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def all(self) -> list[StoredKey]:
        return [StoredKey(*row) for row in await self._store.database.read("SELECT * FROM keys")]

    async def put_first(self, key: StoredKey) -> bool:
        """True for the one process whose key is stored, however many try at once."""
        _, stored, _ = await self._store.database.write(
            ("INSERT INTO keys VALUES (?, 'mark', ?, 0, 0) ON CONFLICT DO NOTHING", (_FIRST, key.hash)),
            (
                "INSERT INTO keys SELECT name, ?, ?, 1, NULL FROM keys WHERE hash = ? AND name = ? RETURNING hash",
                (key.kind, key.name, _FIRST, key.hash),
            ),
            self._store.signals.signal(TOPIC),
            synced=True,
        )
        return bool(stored)

    async def put(self, keys: Iterable[StoredKey]) -> None:
        upsert = "INSERT INTO keys VALUES (?, ?, ?, ?, ?) ON CONFLICT (hash) DO UPDATE SET revoked = excluded.revoked"
        await self._store.database.write(
            *((upsert, (key.hash, key.kind, key.name, int(key.issued), key.revoked)) for key in keys),
            self._store.signals.signal(TOPIC),
            synced=True,
        )
