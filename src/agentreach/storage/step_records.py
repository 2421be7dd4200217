"""Lets the reads of a plan or a script share commits, since waiting for a commit costs more than a quick read does.

A step's answer stays inside Reach, so its record need not be committed before the next step starts. It is committed
within 50 ms, and in any case before the plan answers, before a later step writes, and before the request guard judges
a later step.
"""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.storage.database import inserts
from agentreach.storage.store import Store

_LONGEST_WAIT = 0.05
_IF_ABSENT = " ON CONFLICT DO NOTHING"
"""A commit that seems to have failed may have succeeded."""


class StepRecords:
    """The rows that record one plan's finished reads, until they are committed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._due: list[Statement] = []
        self._timer: asyncio.TimerHandle | None = None
        self._under_way = 0
        self._has_failed = False

    async def add(self, *rows: Statement) -> None:
        """Takes a step's rows, each with its insert as for `Database.append`, and returns at once."""
        self._due += rows
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LONGEST_WAIT, self._write)

    async def commit(self) -> None:
        """Returns once everything that was added has been committed, or raises StoreError."""
        if self._due or self._under_way:
            await self._complete(self._write())

    async def close(self, *own: Statement) -> None:
        """Commits what is left with the plan's `own` statements. In an outage, the steps are recorded once it ends."""
        try:
            await self._complete(self._write(*own))
        except StoreError:
            if self._due and self._store.database.outage:
                self._store.commit_eventually(*inserts(self._due, _IF_ABSENT))
            raise

    def _write(self, *own: Statement) -> Awaitable[object]:
        if self._timer:
            self._timer.cancel()
        due, self._due, self._timer, self._has_failed = self._due, [], None, False
        commit = asyncio.ensure_future(self._store.database.write(*inserts(due, _IF_ABSENT), *own))
        commit.add_done_callback(partial(self._ended, due))
        self._under_way += 1
        return commit

    def _ended(self, rows: list[Statement], commit: asyncio.Future[Any]) -> None:
        self._under_way -= 1
        if commit.cancelled() or commit.exception():
            self._due, self._has_failed = rows + self._due, True

    async def _complete(self, commit: Awaitable[object]) -> None:
        """Waits for a commit. Those before it have then ended too, and any that failed is tried again."""
        await commit
        if self._has_failed:
            await self._write()
