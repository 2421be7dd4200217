"""Every definition that a tool has had."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.codec import JsonObject
from agentreach.storage.database import placeholders
from agentreach.storage.store import Store


class Version(NamedTuple):
    number: int
    digest: str
    home: str
    author: str | None
    written: float | None
    """When the config file that held it was last changed."""
    created: float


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

    async def definition(self, name: str, number: int) -> JsonObject:
        rows = await self._store.database.read(
            "SELECT definition FROM tool_versions WHERE name = ? AND version = ?", name, number
        )
        definition: JsonObject = codec.decode(zlib.decompress(self._store.vault.open_bytes(rows[0][0])))
        return definition

    def propose(self, name: str, version: Version, definition: JsonObject) -> Statement:
        """Returns a row unless another process took the number first. Definitions hold secrets, so are encrypted."""
        sealed = self._store.vault.seal_bytes(zlib.compress(codec.encode(definition), 1))
        return (
            "INSERT INTO tool_versions (name, version, digest, home, author, written, created, definition) "
            f"VALUES {placeholders(8)} ON CONFLICT DO NOTHING RETURNING version",
            (name, *version, sealed),
        )

    async def add(self, proposals: list[Statement]) -> list[bool]:
        return [bool(rows) for rows in await self._store.database.write(*proposals)] if proposals else []
