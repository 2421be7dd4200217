"""The interface that tables need from a database, and the group commit that both databases use.

Tables are written in the SQL that SQLite and PostgreSQL share, with `?` for values. There are no open transactions: a
change is a list of statements that commits as a whole, and one statement's WHERE and RETURNING decide a race. So no
connection is ever held while Reach waits for something else.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.util.cohorts import load

Row = Sequence[Any]

AUDIT_ENDS = (
    "SELECT (SELECT status FROM audit ORDER BY seq DESC LIMIT 1), "
    "(SELECT trace_id FROM audit ORDER BY trace_id DESC LIMIT 1), (SELECT MAX(seq) FROM results)"
)
"""Reads the pages that a call's rows are added to, and so fails if those are damaged or missing."""


class Database(ABC):
    """A SQL database that several processes may share. Methods raise `StoreError` when it cannot be used."""

    process: str
    """Names this process to the others that share the store."""
    outage: str | None = None
    """Why the database cannot be used, for as long as that is known without a query."""
    is_full = False
    """Whether the outage is for want of space, which `delete` can end."""
    _batcher: "Batcher"
    """Made by `open`."""

    @abstractmethod
    async def open(self, *, as_is: bool = False) -> None:
        """Connects, and applies the migrations that are missing. With `as_is`, it creates and migrates nothing."""

    @abstractmethod
    async def tables(self) -> set[str]:
        """Returns the names of the tables that exist."""

    @abstractmethod
    async def read(self, sql: str, *values: Any) -> list[Row]:
        """Runs a query and returns all its rows."""

    def look_up(self, sql: str, *values: Any) -> Awaitable[list[Row]]:
        """Reads a few rows by an index while a call waits. The query may be batched with other look-ups."""
        return self.read(sql, *values)

    def write(self, *statements: Statement, synced: bool = False) -> Awaitable[list[list[Row]]]:
        """Commits all the statements or none, and returns each statement's RETURNING rows.

        Cancelling the wait does not stop the commit. After a `StoreError` the commit may still have happened, because a
        connection can break before the answer arrives.

        Args:
            *statements: Pairs of SQL and values.
            synced: Whether the commit must survive a power cut. Every commit survives a killed process.
        """
        return self._batcher.write(statements, synced)

    def expect(self) -> None:
        """Announces that a row will probably be appended soon, so that under load a commit waits for that row."""
        self._batcher.expected += 1

    def append(self, insert: str, row: Row, also: Statement | None = None) -> Awaitable[object]:
        """Inserts one row into a busy table, in one statement with the rows that arrive at the same time.

        Args:
            insert: An INSERT statement up to, but not including, VALUES.
            row: The row's values.
            also: A second such insert and row, for the same commit.
        """
        return self._batcher.append(insert, row, also)

    @abstractmethod
    async def alive(self, process: str) -> bool:
        """Says whether a process that shares the store is still running."""

    @abstractmethod
    async def is_shared(self) -> bool:
        """Returns whether any other process has the store open now."""

    @abstractmethod
    async def signalled(self) -> None:
        """Waits until the `signals` table may have changed."""

    @abstractmethod
    async def close(self) -> None:
        """Finishes the queued commits and disconnects."""

    def check(self) -> None:
        """Raises `StoreError` if the database is known to be down."""
        if self.outage:
            raise StoreError(self.outage)

    async def recheck(self) -> None:
        """Raises `StoreError` if the database is still down, probing an outage that may have ended unnoticed."""
        self.check()

    async def probe(self) -> None:
        """Raises `StoreError` unless calls can be recorded, even if no call has met the fault yet."""
        await self.recheck()
        await self.read(AUDIT_ENDS)

    async def delete(self, *statements: Statement) -> None:
        """Commits statements that free space. Unlike `write`, this works on a full disk."""
        await self.write(*statements)

    async def checkpoint(self) -> None:  # noqa: B027 (a server checkpoints by itself)
        """Waits until what was committed has moved from the log to the file, while other commits go on."""

    async def shrink(self) -> None:  # noqa: B027 (a server vacuums by itself)
        """Gives the space of deleted rows back to the system."""

    async def purge(self) -> None:  # noqa: B027 (a server's files are its administrator's to clear)
        """Removes what deleted rows have left behind in the database's files."""

    async def wait_for_writers(self, table: str) -> None:  # noqa: B027 (one writer at a time leaves no gaps)
        """Returns once every change to `table` that is under way has ended, so no lower serial can still appear."""

    async def change(self, sql: str, *values: Any, synced: bool = False) -> list[Row]:
        """Commits one statement and returns its RETURNING rows."""
        return (await self.write((sql, values), synced=synced))[0]


def placeholders(count: int) -> str:
    """Returns a parenthesised list of `count` question marks."""
    return f"({','.join('?' * count)})"


_ROWS_PER_INSERT = 64
# A commit costs as much as ten rows. So once several share one, the next waits a moment for most of those expected.
_BUSY_ROWS = 4
_GATHER_SECONDS = 0.002
_ROWS_PER_STRAGGLER = 4
_PASSES_FOR_CHANGES = 6
_PATIENCE_SECONDS = 0.004
_NAP_SECONDS = 0.00001

Answer = list[list[Row]] | StoreError
_Append = tuple[asyncio.Future[Any], str, Row, Statement | None]
_Change = tuple[asyncio.Future[Any], tuple[Statement, ...]]


class Rejected(StoreError):
    """The database refused this particular group of statements, and committed none of them."""


@dataclass(slots=True)
class Batch:
    """The changes and appended rows that share one transaction."""

    appends: list[_Append] = field(default_factory=list)
    changes: list[_Change] = field(default_factory=list)
    synced: bool = False

    def units(self) -> list[tuple[Statement, ...]]:
        """Returns the groups of statements that must each commit whole: every change, then all appended rows."""
        return [*(statements for _, statements in self.changes), _inserts(self.appends)]


def _inserts(appends: list[_Append]) -> tuple[Statement, ...]:
    return inserts([each for _, insert, row, also in appends for each in ((insert, row), also) if each])


def inserts(rows: Iterable[Statement], ending: str = "") -> tuple[Statement, ...]:
    """Returns as few statements as will add these rows. Each comes with its insert, as for `Database.append`."""
    tables = defaultdict(list)
    for insert, row in rows:
        tables[insert].append(row)
    return tuple(
        (f"{insert} VALUES {','.join([placeholders(len(part[0]))] * len(part))}{ending}", (*chain(*part),))
        for insert, rows in tables.items()
        for part in (rows[start : start + _ROWS_PER_INSERT] for start in range(0, len(rows), _ROWS_PER_INSERT))
    )


class Batcher:
    """Group commit: whatever arrives while one transaction is under way shares the next transaction.

    The batcher runs on callbacks. A task could be cancelled by a program that is ending, and its waiters would then
    never wake.

    Args:
        commit: Commits a batch. It returns one answer for each of the batch's units, or raises for them all.
        in_thread: Whether `commit` works in another thread, which needs the GIL from the event loop.
    """

    def __init__(self, commit: Callable[[Batch], Awaitable[Sequence[Answer]]], *, in_thread: bool = True) -> None:
        self.expected = 0
        """Rows that will probably be appended soon. Those that take longer are forgotten."""
        self.busy = False
        self._commit = commit
        self._loop = asyncio.get_running_loop()
        self._next = Batch()
        self._gathering: asyncio.TimerHandle | None = None
        self._flushing = self._has_many_changes = False
        self._needs_watch = in_thread
        self._commit_under_way: asyncio.Future[Sequence[Answer]] | None = None

    def write(self, statements: tuple[Statement, ...], synced: bool) -> asyncio.Future[list[list[Row]]]:
        """Queues a change. The future ends with the change's rows once the change is committed."""
        self._next.changes.append((future := self._loop.create_future(), statements))
        self._next.synced |= synced
        self._stop_gathering()
        return future

    def append(self, insert: str, row: Row, also: Statement | None = None) -> asyncio.Future[None]:
        """Queues a row. Under load, the commit waits a moment for other expected rows."""
        self._next.appends.append((future := self._loop.create_future(), insert, row, also))
        if self.expected:
            self.expected -= 1
        self._schedule_flush()
        return future

    async def drain(self) -> None:
        """Waits until everything queued has been committed or has failed."""
        while self._flushing or self._gathering:
            with suppress(StoreError):
                await self.write((), False)

    def _stop_gathering(self) -> None:
        self.expected = 0
        self._schedule_flush()

    def _schedule_flush(self) -> None:
        if self._flushing:
            return
        if self.busy and self.expected * _ROWS_PER_STRAGGLER > len(self._next.appends) and not self._next.changes:
            self._gathering = self._gathering or self._loop.call_later(_GATHER_SECONDS, self._stop_gathering)
            return
        if self._gathering:
            self._gathering.cancel()
        self._gathering, self._flushing = None, True
        if self._has_many_changes and self._next.changes:
            self._loop.call_soon(self._flush_after, _PASSES_FOR_CHANGES, time.monotonic() + _GATHER_SECONDS)
        else:
            self._loop.call_soon(self._flush)

    def _flush_after(self, passes: int, deadline: float) -> None:
        """Lets the event loop go round a few times first, since a cohort's changes arrive over several passes."""
        if passes and time.monotonic() < deadline:
            self._loop.call_soon(self._flush_after, passes - 1, deadline)
        else:
            self._flush()

    def _flush(self) -> None:
        batch, self._next = self._next, Batch()
        self.busy = len(batch.appends) >= _BUSY_ROWS
        # Writes and plans commit as changes, but so does housekeeping, so a few changes do not show a low load.
        self._has_many_changes = len(batch.changes) >= _BUSY_ROWS
        if self._has_many_changes:
            load.is_high = True
        elif batch.appends:
            load.is_high = self.busy
        try:
            commit: asyncio.Future[Sequence[Answer]] = asyncio.ensure_future(self._commit(batch))
        except Exception as error:
            (commit := self._loop.create_future()).set_exception(error)
        # The loop holds a task only weakly.
        self._commit_under_way = commit
        commit.add_done_callback(partial(self._committed, batch))
        if self._needs_watch:
            self._watch(None)

    def _watch(self, earlier: object) -> None:
        """Lets the thread run if a commit is slow. One timer serves many commits, since nearly all are quick.

        A busy loop releases the GIL at each system call and takes it straight back. A thread that shares the loop's
        core is woken each time and is always too late, so it never waits long enough to demand the GIL.
        """
        commit = self._commit_under_way
        self._needs_watch = commit is None
        if commit:
            if commit is earlier:
                time.sleep(_NAP_SECONDS)
            self._loop.call_later(_PATIENCE_SECONDS, self._watch, commit)

    def _committed(self, batch: Batch, commit: asyncio.Future[Sequence[Answer]]) -> None:
        self._flushing, self._commit_under_way = False, None
        try:
            answers = commit.result()
        except (Exception, asyncio.CancelledError) as error:
            failure = error if isinstance(error, StoreError) else StoreError(f"Reach's store cannot be used: {error!r}")
            answers = [failure] * (len(batch.changes) + 1)
        self._answer_waiters(batch, answers)
        if self._next.appends or self._next.changes:
            self._schedule_flush()

    def _answer_waiters(self, batch: Batch, answers: Sequence[Answer]) -> None:
        *changed, appended = answers
        for change, answer in zip(batch.changes, changed, strict=True):
            _resolve([change], answer)
        if isinstance(appended, Rejected) and len(batch.appends) > 1:
            # One caller's bad row must not fail its neighbours, so each goes again as a change of its own.
            self._next.changes += [(append[0], _inserts([append])) for append in batch.appends]
        else:
            _resolve(batch.appends, appended)


def _resolve(waiters: Sequence[_Append | _Change], answer: Answer) -> None:
    failure = str(answer) if isinstance(answer, StoreError) else None
    for waiter in waiters:
        if (future := waiter[0]).cancelled():
            continue
        if failure is None:
            future.set_result(answer)
        else:
            future.set_exception(StoreError(failure))
