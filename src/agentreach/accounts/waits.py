"""Which paused work, such as a plan, waits for which account."""

from collections.abc import Iterable

from agentreach.accounts.table import OWNED, User
from agentreach.core.clock import MINUTE
from agentreach.storage.store import Store

PAUSE_LIFETIME = 30 * MINUTE
"""How long work waits for an account, which is as long as the steps of one link can take."""


class AccountWaits:
    """Remembers the work of one kind that is to go on when an account is connected.

    Args:
        store: The store, through which the process that connects an account finds the work of any other.
        kind: What the ids stand for, such as `plan`.
    """

    def __init__(self, store: Store, kind: str) -> None:
        self._database = store.database
        self._kind = kind
        store.expires("account_waits")

    async def add(self, id: str, user: User, credentials: Iterable[str], until: float) -> None:
        """Notes that the work with this id waits for each of the credentials."""
        upsert = (
            "INSERT INTO account_waits VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (tenant, user_id, credential, kind, id) DO UPDATE SET expires = excluded.expires"
        )
        await self._database.write(*((upsert, (*user, name, self._kind, id, until)) for name in credentials))

    async def take(self, user: User, credential: str) -> list[str]:
        """Removes and returns the ids of the work that waits for an account, oldest first."""
        delete = f"DELETE FROM account_waits WHERE {OWNED} AND credential = ? AND kind = ? RETURNING expires, id"
        return [id for _, id in sorted(map(tuple, await self._database.change(delete, *user, credential, self._kind)))]
