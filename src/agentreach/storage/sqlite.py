"""The store in one SQLite file, which several processes may share, or in memory."""

import asyncio
import logging
import math
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from agentreach.core.call import Statement
from agentreach.core.clock import Clock
from agentreach.core.errors import StoreError
from agentreach.storage import migrations
from agentreach.storage.database import AUDIT_ENDS, Answer, Batch, Batcher, Database, Rejected, Row
from agentreach.storage.disk import Disk
from agentreach.util.concurrency import Background, Polling
from agentreach.util.fair_queue import FairThreads
from agentreach.util.threads import Pool, hand_over, run_in_thread

T = TypeVar("T")

log = logging.getLogger("agentreach")

SPELLINGS = {"SERIAL": "INTEGER PRIMARY KEY AUTOINCREMENT"}
_LOCK_WAIT = 5.0
_LOCK_WAIT_IN_OUTAGE = 0.1
_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_RESTORE = "Restore it from a backup, and restart Reach."
_PROBE = "INSERT INTO signals VALUES ('probe', 1) ON CONFLICT (topic) DO UPDATE SET serial = signals.serial + 1"
_POLL_SECONDS = 0.2
# A checkpoint inside a commit stalls every caller in the batch, so they run on another thread, and often, to be short.
# Under constant load the log is never idle long enough to restart; the automatic one, with little left to copy,
# bounds it at about 64 MB.
_CHECKPOINT_SECONDS = 0.1
_CHECKPOINT_PAGES = 16_000
_MEASURE_SECONDS = 0.1
_ANY_PAGES = 2**30
# An outage for want of space lasts until this many pages can be filled, or calls would run and go unrecorded.
_ROOM_PAGES = 64
_SPARE_PAGES = 1024
_SHRINK_PAGES = 128


class SqliteDatabase(Database):
    """A SQLite database with one writing thread and a few reading threads, so that the event loop never blocks.

    Each process holds a lock file while it runs, which is how other processes tell whether it is alive.
    """

    def __init__(self, path: Path | None) -> None:
        """Uses the file at `path`. With no path, the database is in memory and has a single connection."""
        self.process = secrets.token_hex(8)
        self._path = path
        self._writer = ThreadPoolExecutor(1, "reach-store-writer")
        self._readers: Pool = FairThreads(4, "reach-store-reader") if path else self._writer
        # A batch of look-ups serves many callers, so it has a thread of its own and waits for nobody's turn.
        self._finder = ThreadPoolExecutor(1, "reach-store-finder") if path else self._writer
        self._thread = threading.local()
        self._checkpointing = threading.Lock()
        self._connections: list[sqlite3.Connection] = []
        self._synced = self._written = False
        self._disk: Disk | None = None
        self._inode: int | None = None
        self._damage: str | None = None
        self._measured = 0.0
        self._least_pages = 0
        self._presence: BaseFileLock | None = None
        self._background = Background()

    async def open(self, *, as_is: bool = False) -> None:
        loop = asyncio.get_running_loop()
        self._batcher = Batcher(partial(hand_over, loop, self._writer, self._commit_units))
        self._lookups = Batcher(partial(hand_over, loop, self._finder, self._look_up))
        if as_is:
            return
        await self._on(self._writer, self._prepare)
        if self._path:
            self._background.every(_CHECKPOINT_SECONDS, Clock(), self._checkpoint_and_recheck)

    async def tables(self) -> set[str]:
        return {name for (name,) in await self.read("SELECT name FROM sqlite_master WHERE type = 'table'")}

    async def read(self, sql: str, *values: Any) -> list[Row]:
        return await self._on(self._readers, lambda: self._connection().execute(sql, values).fetchall())

    async def look_up(self, sql: str, *values: Any) -> list[Row]:
        # Look-ups are batched, because switching to a thread and back costs several times what the query does.
        return (await self._lookups.write(((sql, values),), False))[0]

    async def alive(self, process: str) -> bool:
        return process == self.process or await self._on(self._readers, lambda: self._holds_lock(process))

    async def is_shared(self) -> bool:
        def find_another() -> bool:
            locks = self._lock_of(self.process).parent.iterdir()
            return any(lock.name != self.process and self._holds_lock(lock.name) for lock in locks)

        return bool(self._path) and await self._on(self._readers, find_another)

    async def signalled(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        await self._background.close()
        await self._lookups.drain()
        await self._batcher.drain()
        await run_in_thread(self._release)
        self.outage = "Reach's store is closed."

    async def recheck(self) -> None:
        if self.outage:
            await self.change(_PROBE)
            self.check()

    async def probe(self) -> None:
        await self._on(self._readers, self._check_file)
        await super().probe()

    async def delete(self, *statements: Statement) -> None:
        await self._on(self._writer, lambda: self._make_room(statements))

    async def checkpoint(self) -> None:
        await self._on(self._readers, self._copy_log)

    async def shrink(self) -> None:
        # A store from before stores could shrink only reuses its free pages.
        if not (self._path and (await self.read("PRAGMA auto_vacuum"))[0][0]):
            return
        [(free,)], [(pages,)] = await self.read("PRAGMA freelist_count"), await self.read("PRAGMA page_count")
        # A store of steady size would soon fill a few free pages again.
        if free < (_SPARE_PAGES if self.is_full else max(_SPARE_PAGES, pages // 8)):
            return
        await self._drop_free_pages(free // _SHRINK_PAGES)
        await self._on(self._writer, self._truncate_log)

    async def purge(self) -> None:
        if not self._path:
            return
        # Free pages may hold rows that expired earlier, and the log holds each page as it was before a change.
        [(free,)], [(can_shrink,)] = await self.read("PRAGMA freelist_count"), await self.read("PRAGMA auto_vacuum")
        await self._drop_free_pages(math.ceil(free / _SHRINK_PAGES) if can_shrink else 0)
        polling = Polling()
        while not await self._on(self._writer, self._truncate_log) and polling.waited < _LOCK_WAIT:
            await polling.wait()

    async def _drop_free_pages(self, rounds: int) -> None:
        for _ in range(rounds):
            # The checkpoint comes first, since a log that has reached its limit has no room until it starts again.
            await self.checkpoint()
            await self._on(self._writer, self._vacuum)

    async def _checkpoint_and_recheck(self) -> None:
        """Checkpoints the write-ahead log after writes, and probes whether an outage has ended."""
        if not (self._written or self.outage):
            return
        self._written = False
        # In an outage too: a checkpoint lets the log start again, which may be all the room that is needed.
        with suppress(StoreError):
            await self.checkpoint()
        with suppress(StoreError):
            await self.recheck()

    async def _on(self, threads: Pool, work: Callable[[], T]) -> T:
        try:
            return await run_in_thread(work, threads=threads)
        except (sqlite3.Error, OSError, RuntimeError) as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception | str) -> StoreError:
        """Returns the `StoreError` for a failure. Damage also begins an outage that only a restart ends."""
        if _kind(error) in _DAMAGE:
            if not self._damage:
                self._damage = self.outage = f"Reach's store ({self._path}) is damaged: {error}. {_RESTORE}"
                log.error("%s", self._damage)
            return StoreError(self._damage)
        return StoreError(f"Reach's store ({self._path or 'memory'}) cannot be used: {error}")

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = sqlite3.connect(
                self._path or ":memory:",
                timeout=_LOCK_WAIT,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=256,
            )
            self._connections.append(self._thread.connection)
        connection: sqlite3.Connection = self._thread.connection
        return connection

    def _prepare(self) -> None:
        if self._path is None:
            return self._migrate()
        self._lock_of(self.process).parent.mkdir(exist_ok=True)
        # The system drops a lock when its process ends, however it ends: that is how the others know.
        self._presence = FileLock(self._lock_of(self.process), thread_local=False)
        self._presence.acquire()
        with FileLock(f"{self._path}.lock"):
            self._path.touch(mode=0o600)
            self._inode, self._disk = self._path.stat().st_ino, Disk(self._path)
            # On a full disk, this releases the room that opening needs.
            self._disk.largest_size()
            if not self._path.stat().st_size:
                self._pragma("auto_vacuum=INCREMENTAL")
            # Some builds overwrite every deleted page, which would grow the log by as much as is deleted.
            self._pragma("secure_delete=FAST")
            for pragma in ("journal_mode=WAL", "synchronous=NORMAL", f"wal_autocheckpoint={_CHECKPOINT_PAGES}"):
                self._pragma(pragma)
            self._migrate()
        self._connection().execute(AUDIT_ENDS).fetchall()
        # What the other parts write as they open must fit, or a full store could never start and recover.
        self._least_pages = self._pragma("page_count") + _ROOM_PAGES // 2
        return None

    def _pragma(self, pragma: str) -> Any:
        rows = self._connection().execute(f"PRAGMA {pragma}").fetchall()
        return rows[0][0] if rows else None

    def _check_file(self) -> None:
        """Raises `StoreError` if the file is damaged or gone. Commits to a deleted file would succeed, and be lost."""
        if self._damage:
            raise StoreError(self._damage)
        if self._path is None or self._inode is None:
            return
        with suppress(OSError):
            if self._path.stat().st_ino == self._inode:
                return
        self.outage = str(self._unusable(f"the file was removed or replaced. {_RESTORE}"))
        raise StoreError(self.outage)

    def _limit_growth(self) -> None:
        """Has SQLite refuse to grow beyond what a checkpoint can write, since the log could then never start again."""
        if self._disk and (self.outage or time.monotonic() - self._measured > _MEASURE_SECONDS):
            pages = self._disk.largest_size() // self._pragma("page_size")
            self._pragma(f"max_page_count={min(max(pages, self._least_pages), _ANY_PAGES)}")
            self._measured = time.monotonic()

    def _has_room(self) -> bool:
        room: int = self._pragma("max_page_count") - self._pragma("page_count") + self._pragma("freelist_count")
        return room >= _ROOM_PAGES

    def _make_room(self, statements: Sequence[Statement]) -> None:
        self._check_file()
        self._written = True
        self._set_synced(False)
        if self.is_full:
            self._limit_growth()
            self._copy_log()
        # The statements may add a few rows before they delete many.
        limit = self._pragma("max_page_count")
        self._pragma(f"max_page_count={_ANY_PAGES}")
        try:
            self._with_room_in_log(lambda: self._transact([statements]))
        finally:
            self._pragma(f"max_page_count={limit}")

    def _with_room_in_log(self, work: Callable[[], object]) -> None:
        """Does work that frees space. If the log cannot grow, it starts the log again and tries once more."""
        try:
            work()
        except sqlite3.Error as error:
            if _kind(error) not in _NO_SPACE or not self._copy_log("RESTART"):
                raise
            work()

    def _copy_log(self, mode: str = "PASSIVE") -> bool:
        """Checkpoints, unless the file cannot grow enough. A failed attempt would use up the room to delete in."""
        if fits := bool(self._disk and self._disk.fits(self._pragma("page_count") * self._pragma("page_size"))):
            # SQLite skips a checkpoint while another is running, and the caller relies on this one being done.
            with self._checkpointing:
                self._pragma(f"wal_checkpoint({mode})")
        return fits

    def _vacuum(self) -> None:
        self._check_file()
        # Unlike `execute`, a script is stepped to its end.
        self._with_room_in_log(lambda: self._connection().executescript(f"PRAGMA incremental_vacuum({_SHRINK_PAGES})"))

    def _truncate_log(self) -> bool:
        """Empties the log's file, unless that would mean waiting for a reader, and says whether it did."""
        wait = self._pragma("busy_timeout")
        self._pragma("busy_timeout=0")
        try:
            is_empty = self._copy_log() and not self._pragma("wal_checkpoint(TRUNCATE)")
        finally:
            self._pragma(f"busy_timeout={wait}")
        self._least_pages = 0
        return is_empty

    def _look_up(self, batch: Batch) -> list[list[list[Row]]]:
        try:
            return self._execute(batch.units())
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _migrate(self, only: Collection[str] | None = None) -> None:
        connection = self._connection()
        connection.execute(migrations.LEDGER)
        applied = [name for (name,) in connection.execute("SELECT name FROM migrations")]
        self._transact([[(sql, ()) for sql in migrations.pending(applied, SPELLINGS, only)]])

    def _commit_units(self, batch: Batch) -> list[Answer]:
        self._check_file()
        self._written = True
        self._set_synced(batch.synced)
        units = batch.units()
        changes = self._connection().total_changes if self.outage else None
        try:
            self._limit_growth()
            if self.is_full and not self._has_room():
                # Even a change that needs no new page would fill the log.
                self.check()
            answers: list[Answer] = [*self._transact(units)]
        except (sqlite3.Error, ValueError, OverflowError) as error:
            if (kind := _kind(error)) in _OUTAGES:
                self._set_outage(str(self._unusable(error)), is_full=kind in _NO_SPACE)
            if kind in (sqlite3.SQLITE_BUSY, *_DAMAGE):
                raise self._unusable(error) from error
            if kind in _NO_SPACE:
                self._limit_growth()
            # One caller's bad statement must not fail its neighbours.
            return [self._commit_alone(unit) for unit in units]
        # A commit that changes nothing succeeds even on a full disk.
        if changes is not None and self._connection().total_changes > changes and self._has_room():
            self._set_outage(None)
        return answers

    def _set_synced(self, synced: bool) -> None:
        """Sets whether commits wait for the disk. Those that do, such as erasures, also overwrite freed pages."""
        if synced != self._synced:
            self._pragma(f"synchronous={'FULL' if synced else 'NORMAL'}")
            self._pragma(f"secure_delete={'ON' if synced else 'FAST'}")
            self._synced = synced

    def _set_outage(self, cause: str | None, *, is_full: bool = False) -> None:
        self.outage, self.is_full = self._damage or cause, is_full
        self._connection().execute(f"PRAGMA busy_timeout={(_LOCK_WAIT_IN_OUTAGE if cause else _LOCK_WAIT) * 1000:.0f}")

    def _commit_alone(self, unit: Sequence[Statement]) -> Answer:
        try:
            return self._transact([unit])[0]
        except (sqlite3.Error, ValueError, OverflowError) as error:
            return Rejected(self._unusable(error))

    def _transact(self, units: Sequence[Sequence[Statement]]) -> list[list[list[Row]]]:
        connection = self._connection()
        with connection:
            # A lone statement is its own transaction, and each statement saved is one less wait for the GIL.
            if sum(map(len, units)) > 1:
                connection.execute("BEGIN IMMEDIATE")
            return self._execute(units)

    def _execute(self, units: Sequence[Sequence[Statement]]) -> list[list[list[Row]]]:
        execute = self._connection().execute
        return [[execute(*statement).fetchall() for statement in unit] for unit in units]

    def _lock_of(self, process: str) -> Path:
        return Path(f"{self._path}.processes", process)

    def _holds_lock(self, process: str) -> bool:
        if not (self._path and self._lock_of(process).exists()):
            return False
        try:
            with FileLock(self._lock_of(process), blocking=False):
                pass
        except Timeout:
            return True
        self._lock_of(process).unlink(missing_ok=True)
        return False

    def _release(self) -> None:
        self._readers.shutdown()
        self._finder.shutdown()
        self._writer.shutdown()
        if self._disk:
            # Closing attempts a checkpoint, which must not use up the room that a full store has been lent.
            self._disk.reserve()
        for connection in self._connections:
            connection.close()
        if self._disk:
            # Closing gave up the log's room, which the next start will need.
            self._disk.reserve()
        if self._presence:
            self._presence.release()
            with suppress(OSError):
                self._lock_of(self.process).unlink()


def _kind(error: object) -> int:
    """Returns the low byte of SQLite's error code, which is the kind of error. The rest is its detail."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
