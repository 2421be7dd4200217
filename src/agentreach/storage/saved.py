"""Small encrypted values by key."""

from agentreach.core.codec import Json
from agentreach.storage.store import Store


class SavedValues:
    """Stores small encrypted values, such as OAuth tokens, that outlast the process and are shared by replicas."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, key: str) -> Json | None:
        """Returns the value under `key`, or None."""
        rows = await self._store.database.read("SELECT value FROM saved_values WHERE key = ?", key)
        return self._store.vault.open(rows[0][0]) if rows else None

    async def put(self, key: str, value: Json | None) -> None:
        """Stores `value` under `key`. None deletes the key."""
        if value is None:
            await self._store.database.change("DELETE FROM saved_values WHERE key = ?", key)
            return
        await self._store.database.change(
            "INSERT INTO saved_values VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            key,
            self._store.vault.seal(value),
        )

    async def swap(self, key: str, expected: Json | None, value: Json | None) -> bool:
        """Stores `value` only if the key still holds `expected`, and says whether the value was stored."""
        database, vault = self._store.database, self._store.vault
        rows = await database.read("SELECT value FROM saved_values WHERE key = ?", key)
        if (vault.open(rows[0][0]) if rows else None) != expected:
            return False
        upsert = (
            "INSERT INTO saved_values VALUES (?, ?) ON CONFLICT (key) "
            "DO UPDATE SET value = excluded.value WHERE saved_values.value = ? RETURNING key"
        )
        return bool(await database.change(upsert, key, vault.seal(value), rows[0][0] if rows else None))
