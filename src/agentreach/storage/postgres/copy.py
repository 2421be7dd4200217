"""Copies a store whole, from SQLite into PostgreSQL or the other way."""

import sqlite3
from contextlib import closing
from pathlib import Path

import asyncpg

from agentreach.core.errors import ReachError
from agentreach.storage import migrations
from agentreach.storage.database import placeholders
from agentreach.storage.postgres.batch import accepted
from agentreach.storage.postgres.connection import connect, failing_clearly, migrate, secured
from agentreach.storage.sqlite import SPELLINGS

_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%' AND name <> 'migrations'"


async def copy(source: Path, url: str, base: Path) -> dict[str, int]:
    """Copies one snapshot of a SQLite store in one transaction, and returns the number of rows by table."""
    url, advice = secured(url, base)
    with closing(sqlite3.connect(source, isolation_level=None)) as sqlite, failing_clearly():
        sqlite.execute("BEGIN")
        with failing_clearly(advice):
            target = await connect(url, "reach copy")
        try:
            async with target.transaction():
                await target.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                await migrate(target)
                copied = {table: await _table(sqlite, target, table) for (table,) in sqlite.execute(_TABLES).fetchall()}
                for table, last in sqlite.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
                    serial = next(row[1] for row in sqlite.execute(f"PRAGMA table_info({table})") if row[5])
                    await target.execute("SELECT setval(pg_get_serial_sequence($1, $2), $3)", table, serial, last)
        finally:
            target.terminate()
    return copied


async def copy_out(url: str, base: Path, target: Path) -> str | None:
    """Copies one snapshot of a PostgreSQL store into an empty SQLite file.

    Returns:
        The key, if the store is an older one that holds its own. The key is left out of the copy.
    """
    url, advice = secured(url, base)
    with failing_clearly(advice):
        source = await connect(url, "reach-backup")
    with closing(sqlite3.connect(target, isolation_level=None)) as sqlite, failing_clearly():
        try:
            await source.execute("SET idle_in_transaction_session_timeout = 0")
            async with source.transaction(isolation="repeatable_read", readonly=True):
                applied = [name for (name,) in await source.fetch("SELECT name FROM migrations")]
                schema = [migrations.LEDGER, *migrations.pending((), SPELLINGS, applied)]
                sqlite.executescript(";".join(["PRAGMA auto_vacuum=INCREMENTAL", "BEGIN", *schema]))
                for (table,) in sqlite.execute(_TABLES).fetchall():
                    await _table_out(source, sqlite, table)
                key: str | None = await source.fetchval("SELECT secret FROM store_key")
        finally:
            source.terminate()
        sqlite.execute("COMMIT")
    return key


async def _table_out(source: asyncpg.Connection, sqlite: sqlite3.Connection, table: str) -> None:
    described = sqlite.execute(f"PRAGMA table_info({table})").fetchall()
    columns = ["NULL" if (table, name) == ("store_key", "secret") else name for _, name, *_ in described]
    insert = f"INSERT INTO {table} VALUES {placeholders(len(columns))}"
    # One result may be 64 MiB.
    async for row in source.cursor(f"SELECT {', '.join(columns)} FROM {table}", prefetch=8):
        sqlite.execute(insert, tuple(row))
    # A serial must not be used again, even if its row has been deleted.
    for serial in (name for _, name, kind, *_ in described if kind == "INTEGER"):
        last = await source.fetchval("SELECT pg_sequence_last_value(pg_get_serial_sequence($1, $2))", table, serial)
        sqlite.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        sqlite.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last or 0))


async def _table(sqlite: sqlite3.Connection, target: asyncpg.Connection, table: str) -> int:
    if await target.fetchval(f"SELECT EXISTS (SELECT 1 FROM {table})"):
        raise ReachError(f"The target already has data, in `{table}`. Nothing was copied. Give an empty database.")
    rows = sqlite.execute(f"SELECT * FROM {table}")
    status = await target.copy_records_to_table(
        table, records=map(accepted, rows), columns=[column[0] for column in rows.description]
    )
    return int(status.split()[-1])
