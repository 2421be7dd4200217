"""A private copy of a store, on which commands that only inspect run the engine without changing anything.

Commands that only inspect work on a copy in memory, so they create and migrate no store, record no version or upstream
definition, delete nothing, and send no export or webhook. They do start sources to list their tools, and if that renews
a sign-in, the new token is stored. They use the search vectors that a server has stored, and compute any others each
time.

`read` and a plain `task` are in the audit, so they open the store itself and migrate it. They too publish none of the
config's definitions, apply no retention and send nothing.

These commands are `check`, `tools`, `describe`, `find`, `eval`, `ask --preview`, `audit`, `approvals list`, `versions`,
`changes`, and `learned` and `rollout` without an option that changes them.
"""

import re
from collections.abc import Awaitable
from typing import Any

from agentreach.core.call import Statement
from agentreach.storage.database import Database, Row, placeholders
from agentreach.storage.sqlite import SqliteDatabase

_COPIED = (
    "store_key",
    "keys",
    "sessions",
    "session_notes",
    "approvals",
    "tool_versions",
    "tool_pins",
    "registry_entries",
    "registry_serial",
    "upstream_tools",
    "lessons",
    "tool_usage",
    "model_outputs",
)
# These tables are too large to copy, or have to be current.
_READ_IN_PLACE = re.compile(r"\bFROM (audit\w*|results|result_parts|saved_values)\b")
# Listing a source can renew its sign-in. A refresh token works once, so dropping the new one would sign Reach out.
_WRITTEN_IN_PLACE = re.compile(r"(INSERT INTO|DELETE FROM) saved_values\b")


class Snapshot(SqliteDatabase):
    """A database in memory that starts as a copy of another. Migrations and writes apply to the copy alone."""

    def __init__(self, original: Database | None) -> None:
        """`original` is None where the store does not exist yet. The copy then starts empty."""
        super().__init__(None)
        self._original = original
        self._original_tables: set[str] = set()

    async def open(self, *, as_is: bool = False) -> None:
        await super().open(as_is=True)
        if self._original:
            await self._original.open(as_is=True)
        try:
            if self._original:
                await self._copy(self._original)
            await self._on(self._writer, self._migrate)
        except BaseException:
            await self.close()
            raise

    async def read(self, sql: str, *values: Any) -> list[Row]:
        table = _READ_IN_PLACE.search(sql)
        if self._original and table and table[1] in self._original_tables:
            return await self._original.read(sql, *values)
        return await super().read(sql, *values)

    async def look_up(self, sql: str, *values: Any) -> list[Row]:
        return await self.read(sql, *values)

    def write(self, *statements: Statement, synced: bool = False) -> Awaitable[list[list[Row]]]:
        if self._original and self._original_tables and all(_WRITTEN_IN_PLACE.match(sql) for sql, _ in statements):
            return self._original.write(*statements, synced=synced)
        return super().write(*statements, synced=synced)

    async def alive(self, process: str) -> bool:
        """Counts every process as alive, since recovering a dead one's work is no part of inspecting."""
        return True

    async def wait_for_writers(self, table: str) -> None:
        if self._original:
            await self._original.wait_for_writers(table)

    async def close(self) -> None:
        await super().close()
        if self._original:
            await self._original.close()

    async def _copy(self, original: Database) -> None:
        """Gives the copy the original's schema, however old that is, and then its rows."""
        tables = await original.tables()
        if "migrations" not in tables:
            return
        applied = [name for (name,) in await original.read("SELECT name FROM migrations")]
        await self._on(self._writer, lambda: self._migrate(applied))
        for table in tables.intersection(_COPIED):
            rows = await original.read(f"SELECT * FROM {table}")
            if rows:
                insert = f"INSERT OR REPLACE INTO {table} VALUES {placeholders(len(rows[0]))}"
                await self.write(*((insert, tuple(row)) for row in rows))
        self._original_tables = tables
