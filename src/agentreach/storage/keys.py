"""The tables of keys and console logins. Only hashes are stored."""

from collections.abc import Iterable
from typing import NamedTuple

from agentreach.core.codec import JsonObject
from agentreach.storage.store import Store

TOPIC = "keys"

_FIRST = "first"
"""In place of a hash, marks the row that names the first key made. It admits nobody."""


class StoredKey(NamedTuple):
    """The hash of a key, with the key's holder."""

    hash: str
    kind: str
    name: str
    issued: bool
    """False for a key from the config file, which is here only because it was revoked."""
    revoked: float | None
    """When the key stops working, or None if no end is set."""


class KeyTable:
    """Stores the hashes of the keys that Reach issued, and of the keys that Reach no longer accepts."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def all(self) -> list[StoredKey]:
        """Returns every stored key."""
        return [StoredKey(*row) for row in await self._store.database.read("SELECT * FROM keys")]

    async def put_first(self, key: StoredKey) -> bool:
        """Stores the store's first key, and says whether this key won. Only one of several racing processes wins."""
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
        """Adds keys or updates when they are revoked, and signals the other processes."""
        upsert = "INSERT INTO keys VALUES (?, ?, ?, ?, ?) ON CONFLICT (hash) DO UPDATE SET revoked = excluded.revoked"
        await self._store.database.write(
            *((upsert, (key.hash, key.kind, key.name, int(key.issued), key.revoked)) for key in keys),
            self._store.signals.signal(TOPIC),
            synced=True,
        )


class LoginTable:
    """Stores console logins. Each stands for the hash of an operator's key, or for an ID token's claims."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("logins")

    async def add(self, login_hash: str, holder: str | JsonObject, lifetime: float) -> None:
        """Stores a login for `lifetime` seconds."""
        expires = self._store.clock.now() + lifetime
        key_hash, claims = (holder, None) if isinstance(holder, str) else ("", self._store.vault.seal(holder))
        await self._store.database.change(
            "INSERT INTO logins VALUES (?, ?, ?, ?)", login_hash, key_hash, expires, claims
        )

    async def holder(self, login_hash: str) -> str | JsonObject | None:
        """Returns the key's hash or the claims behind a login, or None if the login is unknown or has expired."""
        rows = await self._store.database.read(
            "SELECT key_hash, claims FROM logins WHERE hash = ? AND expires > ?", login_hash, self._store.clock.now()
        )
        return (rows[0][0] or self._store.vault.open(rows[0][1])) if rows else None

    async def remove(self, login_hash: str) -> None:
        """Ends a login."""
        await self._store.database.change("DELETE FROM logins WHERE hash = ?", login_hash)
