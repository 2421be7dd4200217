"""Group commit: whatever arrives while one transaction is under way shares the next."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.storage.database import Row, placeholders

_ROWS_PER_INSERT = 64

Answer = list[list[Row]] | StoreError


class Rejected(StoreError):
    """The database turned down this very unit, and committed none of it."""


@dataclass(slots=True)
class Batch:
    appends: list[tuple[Statement, ...]] = field(default_factory=list)
    """Each appender's inserts and rows."""
    appenders: list[asyncio.Future[Any]] = field(default_factory=list)
    changes: list[tuple[Statement, ...]] = field(default_factory=list)
    writers: list[asyncio.Future[list[list[Row]]]] = field(default_factory=list)
    synced: bool = False

    def units(self) -> list[tuple[Statement, ...]]:
        """Groups of statements that must each commit whole: every change, then all the appended rows."""
        return [*self.changes, _inserts(self.appends)]


def _inserts(appends: list[tuple[Statement, ...]]) -> tuple[Statement, ...]:
    tables = defaultdict(list)
    for insert, row in chain.from_iterable(appends):
        tables[insert].append(row)
    return tuple(
        (f"{insert} VALUES {','.join([placeholders(len(part[0]))] * len(part))}", tuple(chain.from_iterable(part)))
        for insert, rows in tables.items()
        for part in (rows[start : start + _ROWS_PER_INSERT] for start in range(0, len(rows), _ROWS_PER_INSERT))
    )


class Batcher:
    def __init__(self, commit: Callable[[Batch], Awaitable[Sequence[Answer]]]) -> None:
        """`commit` answers once for each of a batch's units."""
        self._commit = commit
        self._loop = asyncio.get_running_loop()
        self._next = Batch()
        self._flusher: asyncio.Task[None] | None = None

    def write(self, statements: tuple[Statement, ...], synced: bool) -> asyncio.Future[list[list[Row]]]:
        self._next.changes.append(statements)
        self._next.synced |= synced
        return self._wait_in(self._next.writers)

    def append(self, insert: str, row: Row, also: Statement | None) -> asyncio.Future[None]:
        self._next.appends.append(((insert, row), also) if also else ((insert, row),))
        return self._wait_in(self._next.appenders)

    async def drain(self) -> None:
        while self._flusher:
            await asyncio.wait([self._flusher])

    def _wait_in(self, waiters: list[asyncio.Future[Any]]) -> asyncio.Future[Any]:
        waiters.append(future := self._loop.create_future())
        if self._flusher is None:
            self._flusher = self._loop.create_task(self._flush())
        return future

    async def _flush(self) -> None:
        try:
            while self._next.appenders or self._next.writers:
                batch, self._next = self._next, Batch()
                *answers, appended = await self._commit(batch)
                for writer, answer in zip(batch.writers, answers, strict=True):
                    _resolve(writer, answer)
                if isinstance(appended, Rejected) and len(batch.appends) > 1:
                    # One caller's bad row must not fail its neighbours, so each goes again as a change of its own.
                    self._next.changes += [_inserts([append]) for append in batch.appends]
                    self._next.writers += batch.appenders
                    continue
                for appender in batch.appenders:
                    _resolve(appender, appended)
        finally:
            self._flusher = None


def _resolve(future: asyncio.Future[Any], answer: Answer) -> None:
    if future.cancelled():
        return
    if isinstance(answer, StoreError):
        future.set_exception(StoreError(str(answer)))
    else:
        future.set_result(answer)
