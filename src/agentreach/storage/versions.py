"""Every definition that a tool has had."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.storage.database import Row, placeholders
from agentreach.storage.store import Store

_REDACTED = "(redacted)"


class Version(NamedTuple):
    number: int
    digest: str
    home: str
    author: str | None
    written: float | None
    """When the config file that held it was last changed."""
    created: float


class Kept(NamedTuple):
    definition: JsonObject
    redacted: JsonObject | None
    """Without the secrets that were known when it was made, which a later process may not know. None if it had none."""


class VersionTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def of(self, names: Sequence[str]) -> Mapping[str, list[Version]]:
        """Newest first, and empty for a name with none."""
        found: dict[str, list[Version]] = defaultdict(list)
        for name, *row in await self._store.database.read(
            "SELECT name, version, digest, home, author, written, created FROM tool_versions "
            f"WHERE name IN {placeholders(len(names))} ORDER BY version DESC",
            *names,
        ):
            found[name].append(Version(*row))
        return found

    async def kept(self, name: str, number: int) -> Kept:
        rows = await self._store.database.read(
            "SELECT definition FROM tool_versions WHERE name = ? AND version = ?", name, number
        )
        definition = codec.decode(zlib.decompress(self._store.vault.open_bytes(rows[0][0])))
        return Kept(definition, definition.pop(_REDACTED, None))

    def row(self, name: str, version: Version, kept: Kept) -> Row:
        """Definitions hold secrets, so are encrypted."""
        both = codec.encode({**kept.definition, _REDACTED: kept.redacted})
        return name, *version, self._store.vault.seal_bytes(zlib.compress(both, 1))

    async def add(self, rows: list[Row]) -> dict[tuple[str, str], int]:
        """The numbers by name and digest, without those that another process took first."""
        added = await self._store.database.change(
            "INSERT INTO tool_versions (name, version, digest, home, author, written, created, definition) "
            f"VALUES {','.join([placeholders(8)] * len(rows))} ON CONFLICT DO NOTHING RETURNING name, digest, version",
            *chain.from_iterable(rows),
        )
        return {(name, digest): number for name, digest, number in added}
