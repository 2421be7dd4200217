"""Stores a large result, or a large outcome of the journal, in parts, each in a commit of its own.

Every call waits for a commit, and the store makes one at a time. Written whole, a result of 50 MB would hold up every
other call for as long as it takes to write, and so would a part of each of fifty results. A commit therefore has one
part at most, and agents take turns. The result's own row comes last, so a result is never seen in part.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable
from itertools import count

from agentreach.core.call import Statement
from agentreach.core.caller import current_caller
from agentreach.storage.database import Database
from agentreach.util.threads import run_in_thread

INLINE_RESULT_BYTES = 256 * 1024
"""A value up to this size is stored in the result's own row."""
_PART_BYTES = 1024 * 1024
_PARTS_PER_CHECKPOINT = 8
"""Parts arrive faster than a disk takes them. If they filled the log, every call would wait for its checkpoint."""
_ID_BYTES = 16
"""Any sealed value is longer, so a column of this length holds the id of a value's parts."""
_INSERT = "INSERT INTO result_parts VALUES (?, ?, ?, ?, ?)"


def size_of(column: str) -> str:
    """Returns the SQL for the bytes of a sealed column, whether its value is in parts or not."""
    parts = f"SELECT CAST(COALESCE(SUM(LENGTH(part)), 0) AS INTEGER) FROM result_parts WHERE id = {column}"
    return f"CASE WHEN LENGTH({column}) = {_ID_BYTES} THEN ({parts}) ELSE COALESCE(LENGTH({column}), 0) END"


def deleting_from(column: str, rows: str) -> str:
    """Returns the SQL that deletes the parts of a sealed column. `rows` is the FROM and WHERE that select its rows."""
    return f"DELETE FROM result_parts WHERE id IN (SELECT {column} {rows} AND LENGTH({column}) = {_ID_BYTES})"


def deleting(results: str) -> list[Statement]:
    """Returns the statements that delete the parts of these results, given as a SQL list of their serials."""
    return [(deleting_from(column, f"FROM results WHERE seq IN {results}"), ()) for column in ("data", "words")]


async def whole(database: Database, value: bytes | None) -> bytes | None:
    """Returns the sealed value that a column stands for, or None if its parts have been deleted in the meantime."""
    if value is None or len(value) != _ID_BYTES:
        return value
    rows = await database.read("SELECT number, part FROM result_parts WHERE id = ? ORDER BY number", value)
    # An erasure takes the first parts of a result that is still being written, and the rest cannot be decrypted.
    if not rows or rows[0][0] != 0:
        return None
    return await run_in_thread(b"".join, [part for _, part in rows])


class PartTable:
    """Writes the parts of large values, and deletes those whose result never got its row.

    A store has one, so that all its writers take turns together.

    Args:
        database: The store's database.
        commit_eventually: Commits statements now, or when the database is back.
    """

    def __init__(self, database: Database, commit_eventually: Callable[..., object]) -> None:
        self._database = database
        self._commit_eventually = commit_eventually
        self._writing = asyncio.Lock()
        self._agents_turns = defaultdict[str | None, asyncio.Lock](asyncio.Lock)
        self._written = count(1)

    async def add(self, scope: str, expires: float, values: list[bytes | None]) -> list[bytes | None]:
        """Writes each large value in parts, and returns the values with an id in place of each that was written."""
        ids = [
            secrets.token_bytes(_ID_BYTES) if value and len(value) > INLINE_RESULT_BYTES else None for value in values
        ]
        try:
            for id, value in zip(ids, values, strict=True):
                if id and value:
                    for number, at in enumerate(range(0, len(value), _PART_BYTES)):
                        await self._write(id, number, scope, expires, value[at : at + _PART_BYTES])
        except BaseException:
            # No quota counts parts without a row, so a caller that keeps leaving could fill the disk with them.
            self._commit_eventually(*(("DELETE FROM result_parts WHERE id = ?", (id,)) for id in ids if id))
            raise
        return [id or value for id, value in zip(ids, values, strict=True)]

    async def _write(self, *part: object) -> None:
        caller = current_caller.get()
        async with self._agents_turns[caller.shares[0] if caller else None], self._writing:
            await self._database.change(_INSERT, *part)
            if next(self._written) % _PARTS_PER_CHECKPOINT == 0:
                await self._database.checkpoint()

    async def sweep(self, now: float) -> None:
        """Deletes the parts of expired outcomes, and those that a crash left. Expired results must be deleted first."""
        while rows := await self._database.read("SELECT id FROM result_parts WHERE expires <= ? LIMIT 1", now):
            await self._database.delete(("DELETE FROM result_parts WHERE id = ?", tuple(rows[0])))
