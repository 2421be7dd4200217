"""The registry's tables: entries made at run time, tools' versions, sessions' pins, and upstream changes."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.clock import HOUR
from agentreach.core.codec import Json, JsonObject
from agentreach.storage.database import Row, placeholders
from agentreach.storage.quota import SESSION_BYTES, Quota
from agentreach.storage.sessions import IDLE_LIFETIME
from agentreach.storage.store import Store

ENTRIES_TOPIC = "registry"

Kind = Literal["tool", "source", "disabled", "withdrawn", "rollout", "heard"]

# The row stays locked until the commit, so serials become visible in their order.
_NEXT = "INSERT INTO registry_serial VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET serial = registry_serial.serial + 1"
_PUT = (
    "INSERT INTO registry_entries VALUES (?, ?, ?, (SELECT serial FROM registry_serial)) "
    "ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value, serial = excluded.serial"
)


class Entry(NamedTuple):
    """One thing that an operator or a provider has told the registry."""

    kind: Kind
    name: str
    value: Json
    """None removes the entry."""


class EntryTable:
    """Stores entries with rising serial numbers, so that a process can read only what is new."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, *entries: Entry) -> None:
        """Stores all the entries or none, and signals the other processes."""
        seal = self._store.vault.seal
        puts = [(_PUT, (kind, name, None if value is None else seal(value))) for kind, name, value in entries]
        await self._store.database.write((_NEXT, ()), *puts, self._store.signals.signal(ENTRIES_TOPIC))

    async def since(self, serial: int) -> tuple[list[Entry], int]:
        """Returns the entries that changed after `serial`, and the serial to ask with next."""
        rows = await self._store.database.read(
            "SELECT kind, name, value, serial FROM registry_entries WHERE serial > ? ORDER BY serial", serial
        )
        entries = [Entry(kind, name, value and self._store.vault.open(value)) for kind, name, value, _ in rows]
        return entries, rows[-1][3] if rows else serial


_REDACTED = "(redacted)"


class Version(NamedTuple):
    """What is known of one version of a tool, apart from its definition."""

    number: int
    digest: str
    home: str
    author: str | None
    written: float | None
    """When the config file that held it was last changed."""
    created: float


class StoredDefinition(NamedTuple):
    """The stored definition of one version of a tool."""

    definition: JsonObject
    redacted: JsonObject | None
    """The definition without its secrets, which a later process may not know. None if there were no secrets."""


class VersionTable:
    """Stores every definition that a tool has had."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def of(self, names: Sequence[str]) -> Mapping[str, list[Version]]:
        """Returns each named tool's versions, newest first. An unknown name has an empty list."""
        found: dict[str, list[Version]] = defaultdict(list)
        for name, *row in await self._store.database.read(
            "SELECT name, version, digest, home, author, written, created FROM tool_versions "
            f"WHERE name IN {placeholders(len(names))} ORDER BY version DESC",
            *names,
        ):
            found[name].append(Version(*row))
        return found

    async def kept(self, name: str, number: int) -> StoredDefinition:
        """Returns the definition of one version."""
        rows = await self._store.database.read(
            "SELECT definition FROM tool_versions WHERE name = ? AND version = ?", name, number
        )
        definition = codec.decode(zlib.decompress(self._store.vault.open_bytes(rows[0][0])))
        return StoredDefinition(definition, definition.pop(_REDACTED, None))

    def row(self, name: str, version: Version, kept: StoredDefinition) -> Row:
        """Returns a row for `add`. The definition is encrypted, because definitions hold secrets."""
        both = codec.encode({**kept.definition, _REDACTED: kept.redacted})
        return name, *version, self._store.vault.seal_bytes(zlib.compress(both, 1))

    async def add(self, rows: list[Row]) -> dict[tuple[str, str], int]:
        """Stores versions, and returns their numbers by name and digest, except those another process took first."""
        added = await self._store.database.change(
            "INSERT INTO tool_versions (name, version, digest, home, author, written, created, definition) "
            f"VALUES {','.join([placeholders(8)] * len(rows))} ON CONFLICT DO NOTHING RETURNING name, digest, version",
            *chain.from_iterable(rows),
        )
        return {(name, digest): number for name, digest, number in added}


RENEWAL = HOUR
"""A pin in use must be claimed again this often."""

_ROWS = 500


class PinTable:
    """Stores the version of each tool that a session first saw."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("tool_pins")
        self._quota = Quota(store, SESSION_BYTES, "tool_pins")

    def claim(self, scope: str, versions: Mapping[str, int]) -> Statement:
        """Returns the statement that pins the tools that have no pin yet, and renews the other pins."""
        now = self._store.clock.now()
        rows = [(scope, name, version, now + IDLE_LIFETIME + RENEWAL) for name, version in versions.items()]
        self._quota.add(scope, rows=len(rows))
        return (
            f"INSERT INTO tool_pins VALUES {','.join(['(?, ?, ?, ?)'] * len(rows))} "
            "ON CONFLICT (scope, name) DO UPDATE SET expires = excluded.expires, "
            "version = CASE WHEN tool_pins.expires > ? THEN tool_pins.version ELSE excluded.version END",
            (*chain.from_iterable(rows), now),
        )

    async def pin(self, scope: str, versions: Mapping[str, int]) -> dict[str, int]:
        """Commits a `claim`, and returns each tool's pinned version."""
        # In one order, or two processes could each wait for the other's rows.
        pairs = sorted(versions.items())
        claims = [self.claim(scope, dict(pairs[start : start + _ROWS])) for start in range(0, len(pairs), _ROWS)]
        answers = await self._store.database.write(*((f"{sql} RETURNING name, version", row) for sql, row in claims))
        return {row[0]: row[1] for rows in answers for row in rows}

    async def drop(self, scope: str, name: str, version: int) -> None:
        """Removes a session's pin, if the pin is still on this version."""
        await self._store.database.change(
            "DELETE FROM tool_pins WHERE scope = ? AND name = ? AND version = ?", scope, name, version
        )


UPSTREAM_TOPIC = "upstream"

UNACCEPTED = ""
"""Stands for the accepted digest of a tool that a source has added, until a reviewer accepts the tool."""

_NO_CHANGE = "change_id = NULL, change_digest = NULL, change = NULL, seen = NULL, rejected = 0"


class Change(NamedTuple):
    """An upstream tool's new definition that awaits review, with the accepted definition."""

    id: str
    source: str
    tool: str
    seen: float
    rejected: bool
    accepted: JsonObject | None
    """None for a new tool."""
    proposed: JsonObject


class UpstreamTable:
    """Stores the accepted definition of each upstream tool, and any change that awaits review."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def digests(self, source: str) -> dict[str, tuple[str, str | None]]:
        """Returns, by tool, the digests of the accepted definition and of the held change."""
        rows = await self._store.database.read(
            "SELECT name, digest, change_digest FROM upstream_tools WHERE source = ?", source
        )
        return {name: (accepted, held) for name, accepted, held in rows}

    async def accepted(self, source: str, name: str) -> JsonObject:
        """Returns a tool's accepted definition."""
        rows = await self._store.database.read(
            "SELECT accepted FROM upstream_tools WHERE source = ? AND name = ?", source, name
        )
        definition: JsonObject = self._store.vault.open(rows[0][0])
        return definition

    def first_seen(self, source: str, name: str, digest: str, definition: JsonObject | None) -> Statement:
        """Returns the statement that records a tool, unless the tool is already recorded."""
        return (
            "INSERT INTO upstream_tools (source, name, digest, accepted, rejected) VALUES (?, ?, ?, ?, 0) "
            "ON CONFLICT DO NOTHING",
            (source, name, digest, self._store.vault.seal(definition)),
        )

    def replace_digest(self, source: str, name: str, digest: str) -> Statement:
        """Returns the statement that replaces the digest of a tool's accepted definition."""
        return "UPDATE upstream_tools SET digest = ? WHERE source = ? AND name = ?", (digest, source, name)

    def hold(self, source: str, name: str, digest: str, definition: JsonObject) -> Statement:
        """Returns the statement that holds a change for review.

        The change's id follows from its content, so a reviewer cannot accept anything but what they were shown.
        """
        id, sealed = f"ch_{codec.digest([source, name, digest])[:20]}", self._store.vault.seal(definition)
        return (
            "UPDATE upstream_tools SET change_id = ?, change_digest = ?, change = ?, seen = ?, rejected = 0 "
            "WHERE source = ? AND name = ? AND digest <> ?",
            (id, digest, sealed, self._store.clock.now(), source, name, digest),
        )

    def undone(self, source: str, name: str) -> Statement:
        """Returns the statement that drops a held change, for when the source has reverted the change."""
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
        """Returns the held changes, including the rejected changes."""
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
        """Accepts or rejects a change, and returns its source and tool, or None if no such change is held."""
        verdict = f"digest = change_digest, accepted = change, {_NO_CHANGE}" if accept else "rejected = 1"
        rows, _ = await self._store.database.write(
            (f"UPDATE upstream_tools SET {verdict} WHERE change_id = ? RETURNING source, name", (id,)),
            self._store.signals.signal(UPSTREAM_TOPIC),
        )
        return (rows[0][0], rows[0][1]) if rows else None

    async def forget(self, source: str) -> None:
        """Deletes everything that is recorded for a source."""
        await self._store.database.change("DELETE FROM upstream_tools WHERE source = ?", source)
