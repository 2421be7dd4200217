"""What operators and providers have told the registry, in an order that lets a process read only what is new."""

from typing import Literal, NamedTuple

from agentreach.core.codec import Json
from agentreach.storage.store import Store

TOPIC = "registry"

Kind = Literal["tool", "source", "disabled", "withdrawn", "rollout", "heard"]

# The row stays locked until the commit, so serials become visible in their order.
_NEXT = "INSERT INTO registry_serial VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET serial = registry_serial.serial + 1"
_PUT = (
    "INSERT INTO registry_entries VALUES (?, ?, ?, (SELECT serial FROM registry_serial)) "
    "ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value, serial = excluded.serial"
)


class Entry(NamedTuple):
    kind: Kind
    name: str
    value: Json
    """None removes the entry."""


class EntryTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, *entries: Entry) -> None:
        """All or none."""
        seal = self._store.vault.seal
        puts = [(_PUT, (kind, name, None if value is None else seal(value))) for kind, name, value in entries]
        await self._store.database.write((_NEXT, ()), *puts, self._store.signals.signal(TOPIC))

    async def since(self, serial: int) -> tuple[list[Entry], int]:
        """The entries that changed after `serial`, and the serial to ask with next."""
        rows = await self._store.database.read(
            "SELECT kind, name, value, serial FROM registry_entries WHERE serial > ? ORDER BY serial", serial
        )
        entries = [Entry(kind, name, value and self._store.vault.open(value)) for kind, name, value, _ in rows]
        return entries, rows[-1][3] if rows else serial
