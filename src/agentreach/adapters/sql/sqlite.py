"""The driver for SQLite, which uses the standard library and a thread for each connection."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import SplitResult, unquote
from uuid import uuid4

from agentreach.adapters.sql.connection import Connect, declined
from agentreach.adapters.sql.query import Query
from agentreach.adapters.sql.rows import Rows
from agentreach.core.adapter import Environment
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError, Declined, Unreachable
from agentreach.core.model import local_path

# A wait for a lock cannot be interrupted, so it is made in short turns.
_LOCK_SECONDS = 0.1
_STEPS_BETWEEN_CHECKS = 20_000


def connector(address: SplitResult, environment: Environment) -> Connect:
    """Checks a SQLite URL, and returns the function that opens a connection to it."""
    if address.netloc:
        raise ConfigError("write sqlite:///relative/path.db or sqlite:////absolute/path.db")
    name = unquote(address.path[1:])
    if name in ("", ":memory:"):
        uri = f"file:/{uuid4()}?vfs=memdb&"
    else:
        uri = f"{local_path(environment.base, name).absolute().as_uri()}?"

    async def connect() -> SqliteConnection:
        return SqliteConnection(uri, name)

    return connect


class SqliteConnection:
    """A `Connection` to SQLite, whose statements run in the connection's own thread."""

    def __init__(self, uri: str, name: str) -> None:
        self._uri = uri
        self._name = name
        self._thread = ThreadPoolExecutor(1, "reach-sql")
        self._handles: dict[bool, sqlite3.Connection] = {}
        """One for writes, and one that SQLite has opened read-only."""
        self._stopped = False

    async def run(self, query: Query, values: JsonObject, rows: Rows, *, write: bool) -> None:
        text, bound = query.positional(values)
        await asyncio.wrap_future(self._thread.submit(self._run, text, bound, rows, write))

    async def close(self) -> None:
        self._stopped = True
        closed = self._thread.submit(self._close_handles)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))

    def _close_handles(self) -> None:
        for handle in self._handles.values():
            handle.close()

    def _run(self, text: str, bound: list[object], rows: Rows, write: bool) -> None:
        handle = self._handles.get(write) or self._open(write)
        try:
            if write:
                self._execute(handle, "BEGIN IMMEDIATE", [])
            changes = handle.total_changes
            with closing(self._execute(handle, text, bound)) as cursor:
                if cursor.description:
                    rows.name_columns(column[0] for column in cursor.description)
                    all(map(rows.add, cursor))
                else:
                    # There is no rowcount for a statement that starts with WITH.
                    rows.affected(cursor.rowcount if cursor.rowcount >= 0 else handle.total_changes - changes)
            if write:
                self._execute(handle, "COMMIT", [])
        except (sqlite3.Error, UnicodeError) as error:
            read_only = getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY"
            raise declined(error, read_only=read_only and not write) from None
        finally:
            handle.rollback()

    def _execute(self, handle: sqlite3.Connection, text: str, bound: list[object]) -> sqlite3.Cursor:
        while not self._stopped:
            try:
                return handle.execute(text, bound)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
        raise Declined("The statement was cancelled.")

    def _open(self, write: bool) -> sqlite3.Connection:
        mode = "rwc" if write or "vfs=memdb" in self._uri else "ro"
        try:
            handle = sqlite3.connect(f"{self._uri}mode={mode}", timeout=_LOCK_SECONDS, isolation_level=None, uri=True)
        except sqlite3.Error as error:
            raise Unreachable(f"Cannot open the database {self._name}: {error}") from None
        handle.set_progress_handler(lambda: self._stopped, _STEPS_BETWEEN_CHECKS)
        handle.execute("PRAGMA foreign_keys = ON" if write else "PRAGMA query_only = ON")
        # ATTACH and VACUUM INTO would make other files.
        handle.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self._handles[write] = handle
        return handle
