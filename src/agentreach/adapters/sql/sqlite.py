"""The driver for SQLite, which uses the standard library and a thread for each connection."""

import asyncio
import pickle
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote
from uuid import uuid4

from agentreach.adapters.sql import sqlite_worker
from agentreach.adapters.sql.connection import Connect, declined
from agentreach.adapters.sql.query import AdHocQuery, Query
from agentreach.adapters.sql.rows import Rows
from agentreach.core import limits
from agentreach.core.adapter import Environment
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError, Declined, Oversize, Unreachable
from agentreach.core.model import local_path
from agentreach.util.threads import run_in_thread

# A wait for a lock cannot be interrupted, so it is made in short turns.
_LOCK_SECONDS = 0.1
_STEPS_BETWEEN_CHECKS = 20_000


def database_file(address: SplitResult, base: Path) -> Path | None:
    """Returns the file that a SQLite URL names, or None for a database in memory."""
    if address.netloc:
        raise ConfigError("write sqlite:///relative/path.db or sqlite:////absolute/path.db")
    name = unquote(address.path[1:])
    return None if name in ("", ":memory:") else local_path(base, name).absolute()


def connector(address: SplitResult, environment: Environment) -> Connect:
    """Checks a SQLite URL, and returns the function that opens a connection to it."""
    file, name = database_file(address, environment.base), unquote(address.path[1:])
    uri = f"{file.as_uri()}?" if file else f"file:/{uuid4()}?vfs=memdb&"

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
        if isinstance(query, AdHocQuery):
            await _run_in_worker(f"{self._uri}mode=ro", text, query.seconds, rows)
        else:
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
        handle.text_factory = rows.text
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


async def _run_in_worker(uri: str, text: str, seconds: float, rows: Rows) -> None:
    """Runs a model's query in a process of its own, which is killed if the call ends first."""
    pipe = asyncio.subprocess.PIPE
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-S", sqlite_worker.__file__, stdin=pipe, stdout=pipe
    )
    try:
        answer, _ = await worker.communicate(pickle.dumps((uri, text, seconds, rows.limit, limits.RESULT_BYTES)))
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()
    if worker.returncode:
        raise declined(f"its process ended with status {worker.returncode}")
    await run_in_thread(_collect, answer, rows)


def _collect(answer: bytes, rows: Rows) -> None:
    match pickle.loads(answer):
        case "rows", (names, found):
            rows.name_columns(names)
            all(rows.add(rows.text(cell) if type(cell) is bytearray else cell for cell in row) for row in found)
        case "error", message:
            raise declined(message)
        case _:
            raise Oversize(limits.RESULT_BYTES)
