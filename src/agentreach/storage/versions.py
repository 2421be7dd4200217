"""Every definition that a tool has had."""

import zlib
from collections.abc import Mapping

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.codec import JsonObject
from agentreach.storage.store import Store

_LATEST = """
    SELECT name, version, digest FROM tool_versions AS this
    WHERE version = (SELECT MAX(version) FROM tool_versions WHERE name = this.name)
"""


class VersionTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def latest(self) -> Mapping[str, tuple[int, str]]:
        """Each tool's newest version, and that definition's digest."""
        return {name: (version, digest) for name, version, digest in await self._store.database.read(_LATEST)}

    def propose(self, name: str, version: int, digest: str, definition: JsonObject) -> Statement:
        """Returns a row unless another process took the number first. Definitions hold secrets, so are encrypted."""
        sealed = self._store.vault.seal_bytes(zlib.compress(codec.encode(definition), 1))
        return (
            "INSERT INTO tool_versions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING version",
            (name, version, digest, sealed, self._store.clock.now()),
        )

    async def add(self, proposals: list[Statement]) -> list[bool]:
        return [bool(rows) for rows in await self._store.database.write(*proposals)] if proposals else []
