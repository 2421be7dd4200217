"""Console logins. Each stands for an operator's key, of which only the hash is kept."""

from agentreach.storage.store import Store


class LoginTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("logins")

    async def add(self, login_hash: str, key_hash: str, lifetime: float) -> None:
        expires = self._store.clock.now() + lifetime
        await self._store.database.change("INSERT INTO logins VALUES (?, ?, ?)", login_hash, key_hash, expires)

    async def key_hash(self, login_hash: str) -> str | None:
        rows = await self._store.database.read(
            "SELECT key_hash FROM logins WHERE hash = ? AND expires > ?", login_hash, self._store.clock.now()
        )
        return rows[0][0] if rows else None

    async def remove(self, login_hash: str) -> None:
        await self._store.database.change("DELETE FROM logins WHERE hash = ?", login_hash)
