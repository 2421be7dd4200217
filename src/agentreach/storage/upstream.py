"""The accepted definition of each upstream tool, and the change to it that waits for review."""

from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.codec import JsonObject
from agentreach.storage.store import Store

TOPIC = "upstream"

UNACCEPTED = ""
"""Stands for the accepted digest of a tool that a source has added, until a reviewer accepts the tool."""

_NO_CHANGE = "change_id = NULL, change_digest = NULL, change = NULL, seen = NULL, rejected = 0"


class Change(NamedTuple):
    id: str
    source: str
    tool: str
    seen: float
    rejected: bool
    accepted: JsonObject | None
    """None for a new tool."""
    proposed: JsonObject


class UpstreamTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def digests(self, source: str) -> dict[str, tuple[str, str | None]]:
        """By tool, the digests of its accepted definition and of its held change."""
        rows = await self._store.database.read(
            "SELECT name, digest, change_digest FROM upstream_tools WHERE source = ?", source
        )
        return {name: (accepted, held) for name, accepted, held in rows}

    async def accepted(self, source: str, name: str) -> JsonObject:
        rows = await self._store.database.read(
            "SELECT accepted FROM upstream_tools WHERE source = ? AND name = ?", source, name
        )
        definition: JsonObject = self._store.vault.open(rows[0][0])
        return definition

    def first_seen(self, source: str, name: str, digest: str, definition: JsonObject | None) -> Statement:
        return (
            "INSERT INTO upstream_tools (source, name, digest, accepted, rejected) VALUES (?, ?, ?, ?, 0) "
            "ON CONFLICT DO NOTHING",
            (source, name, digest, self._store.vault.seal(definition)),
        )

    def hold(self, source: str, name: str, digest: str, definition: JsonObject) -> Statement:
        """The id follows from the content, so a reviewer cannot accept anything but what they were shown."""
        id, sealed = f"ch_{codec.digest([source, name, digest])[:20]}", self._store.vault.seal(definition)
        return (
            "UPDATE upstream_tools SET change_id = ?, change_digest = ?, change = ?, seen = ?, rejected = 0 "
            "WHERE source = ? AND name = ? AND digest <> ?",
            (id, digest, sealed, self._store.clock.now(), source, name, digest),
        )

    def undone(self, source: str, name: str) -> Statement:
        return f"UPDATE upstream_tools SET {_NO_CHANGE} WHERE source = ? AND name = ?", (source, name)

    def gone(self, source: str, name: str) -> Statement:
        """Drops a new tool that was taken back before its review. A rejection is kept, in case the tool returns."""
        delete = "DELETE FROM upstream_tools WHERE source = ? AND name = ? AND digest = ? AND rejected = 0"
        return delete, (source, name, UNACCEPTED)

    async def write(self, statements: list[Statement]) -> None:
        """Records what a listing showed. A command that only reads leaves that to the processes that run tools."""
        if self._store.maintains or self._store.inspecting:
            await self._store.database.write(*statements)

    async def changes(self) -> list[Change]:
        rows = await self._store.database.read(
            "SELECT change_id, source, name, seen, rejected, accepted, change FROM upstream_tools "
            "WHERE change_id IS NOT NULL ORDER BY source, name"
        )
        unseal = self._store.vault.open
        return [
            Change(id, source, name, seen, bool(rejected), unseal(accepted), unseal(proposed))
            for id, source, name, seen, rejected, accepted, proposed in rows
        ]

    async def decide(self, id: str, accept: bool) -> tuple[str, str] | None:
        """The source and tool, unless no such change is held."""
        verdict = f"digest = change_digest, accepted = change, {_NO_CHANGE}" if accept else "rejected = 1"
        rows, _ = await self._store.database.write(
            (f"UPDATE upstream_tools SET {verdict} WHERE change_id = ? RETURNING source, name", (id,)),
            self._store.signals.signal(TOPIC),
        )
        return (rows[0][0], rows[0][1]) if rows else None

    async def forget(self, source: str) -> None:
        await self._store.database.change("DELETE FROM upstream_tools WHERE source = ?", source)
