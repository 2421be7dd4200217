"""Group commit: whatever arrives while one transaction is under way shares the next."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.storage.database import Row, placeholders

_ROWS_PER_INSERT = 64

Answer = list[list[Row]] | StoreError


@dataclass(slots=True)
class Batch:
    rows: dict[str, list[Row]] = field(default_factory=dict)
    appenders: list[asyncio.Future[None]] = field(default_factory=list)
    changes: list[tuple[Statement, ...]] = field(default_factory=list)
    writers: list[asyncio.Future[list[list[Row]]]] = field(default_factory=list)
    synced: bool = False

    def units(self) -> list[tuple[Statement, ...]]:
        """Groups of statements that must each commit whole: every change, then all the appended rows."""
        inserts = tuple(
            (f"{insert} VALUES {','.join([placeholders(len(part[0]))] * len(part))}", tuple(chain.from_iterable(part)))
            for insert, rows in self.rows.items()
            for part in (rows[start : start + _ROWS_PER_INSERT] for start in range(0, len(rows), _ROWS_PER_INSERT))
        )
        return [*self.changes, inserts]


class Batcher:
    def __init__(self, commit: Callable[[Batch], Awaitable[list[Answer]]]) -> None:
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
        self._next.rows.setdefault(insert, []).append(row)
        if also:
            self._next.rows.setdefault(also[0], []).append(also[1])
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
                for appender in batch.appenders:
                    _resolve(appender, appended)
        finally:
            self._flusher = None


def _resolve(future: asyncio.Future[Any], answer: Answer) -> None:
    if future.cancelled():
        return
    if isinstance(answer, StoreError):
        future.set_exception(StoreError(*answer.args))
    else:
        future.set_result(answer)
