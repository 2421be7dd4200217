"""Hashes of the keys that Reach issued, and of those it no longer accepts."""

from collections.abc import Iterable
from typing import NamedTuple

from agentreach.storage.store import Store

TOPIC = "keys"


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

    async def put(self, keys: Iterable[StoredKey]) -> None:
        upsert = "INSERT INTO keys VALUES (?, ?, ?, ?, ?) ON CONFLICT (hash) DO UPDATE SET revoked = excluded.revoked"
        await self._store.database.write(
            *((upsert, (key.hash, key.kind, key.name, int(key.issued), key.revoked)) for key in keys),
            self._store.signals.signal(TOPIC),
            synced=True,
        )
