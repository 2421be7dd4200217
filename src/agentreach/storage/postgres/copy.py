"""A SQLite store, copied whole into PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

import asyncpg

from agentreach.core.errors import ReachError
from agentreach.storage.postgres.batch import accepted
from agentreach.storage.postgres.connection import connect, failing_clearly, migrate, secured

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


async def _table(sqlite: sqlite3.Connection, target: asyncpg.Connection, table: str) -> int:
    if await target.fetchval(f"SELECT EXISTS (SELECT 1 FROM {table})"):
        raise ReachError(f"The target already has data, in `{table}`. Nothing was copied. Give an empty database.")
    rows = sqlite.execute(f"SELECT * FROM {table}")
    status = await target.copy_records_to_table(
        table, records=map(accepted, rows), columns=[column[0] for column in rows.description]
    )
    return int(status.split()[-1])
