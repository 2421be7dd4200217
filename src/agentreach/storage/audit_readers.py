"""Cursors that read each finished audit row once, and the index that speeds up filtered queries.

A write's row is `running` at first and changes later. A cursor skips such a row, and returns to it once the write ends.
"""

import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.core.clock import as_datetime
from agentreach.storage.database import Database
from agentreach.storage.store import Store


class Position(NamedTuple):
    """A reader's position in the audit table."""

    seq: int = 0
    waiting: frozenset[int] = frozenset()
    """Rows up to `seq` that were still running."""
    turn: str = ""
    """A random value that changes with every move, so that only one process can move the cursor from here."""


class Batch(NamedTuple):
    """The finished audit rows between two positions."""

    before: Position
    after: Position

    @property
    def test(self) -> str:
        """The SQL condition that selects the batch's rows of `audit`."""
        before, after = self
        new = f"seq > {before.seq} AND seq <= {after.seq} AND seq NOT IN {numbers(after.waiting)}"
        ended = before.waiting - after.waiting
        return f"({new} OR seq IN {numbers(ended)})" if ended else new


def numbers(values: Iterable[int]) -> str:
    """Returns a SQL list for IN. An empty list is not valid SQL, so -1 stands in for no values."""
    return f"({','.join(map(str, sorted(values))) or -1})"


async def last_seq(database: Database) -> int:
    """Returns the serial number of the newest audit row, or 0."""
    return int((await database.read("SELECT MAX(seq) FROM audit"))[0][0] or 0)


async def following(database: Database, place: Position, limit: int) -> Batch | None:
    """Returns the batch of up to about `limit` rows after `place`, or None if there are no such rows yet."""
    newer = f"SELECT seq FROM audit WHERE seq > ? ORDER BY seq LIMIT {limit}"
    end = (await database.read(f"SELECT MAX(seq) FROM ({newer}) newer", place.seq))[0][0] or place.seq
    if end == place.seq and not place.waiting:
        return None
    await database.wait_for_writers("audit")
    running = await database.read(
        "SELECT seq FROM audit WHERE seq > ? AND seq <= ? AND status = 'running' "
        f"UNION ALL SELECT seq FROM audit WHERE seq IN {numbers(place.waiting)} AND status = 'running'",
        place.seq,
        end,
    )
    after = Position(end, frozenset(seq for (seq,) in running), secrets.token_hex(8))
    return None if (after.seq, after.waiting) == (place.seq, place.waiting) else Batch(place, after)


class AuditCursor:
    """A named position in the audit table, which is stored and shared by all processes."""

    def __init__(self, store: Store, name: str) -> None:
        self._database = store.database
        self._name = name
        self._create = ("INSERT INTO audit_cursors VALUES (?, 0, '[]', '', '') ON CONFLICT DO NOTHING", (name,))

    async def place(self) -> Position:
        """Returns the stored position."""
        rows = await self._database.read("SELECT seq, waiting, turn FROM audit_cursors WHERE name = ?", self._name)
        return next((Position(seq, frozenset(codec.decode(waiting)), turn) for seq, waiting, turn in rows), Position())

    async def next(self, limit: int) -> Batch | None:
        """Returns the next batch without moving the cursor, or None if there are no new rows."""
        return await following(self._database, await self.place(), limit)

    async def behind(self) -> int:
        """Returns an upper bound on the number of rows after the cursor."""
        return max(await last_seq(self._database) - (await self.place()).seq, 0)

    async def advance(self, batch: Batch, *also: Statement) -> bool:
        """Moves past the batch unless another process already has, and says whether this process moved the cursor.

        The statements in `also` share the commit, and should be conditional on `moved`.
        """
        after = batch.after
        move = (
            "UPDATE audit_cursors SET seq = ?, waiting = ?, turn = ? WHERE name = ? AND turn = ? RETURNING name",
            (after.seq, codec.as_json(sorted(after.waiting)), after.turn, self._name, batch.before.turn),
        )
        return bool((await self._database.write(self._create, move, *also))[1])

    def moved(self, batch: Batch) -> Statement:
        """Returns a SQL condition that holds only once this very batch has moved the cursor."""
        return "EXISTS (SELECT 1 FROM audit_cursors WHERE name = ? AND turn = ?)", (self._name, batch.after.turn)

    async def claim(self) -> bool:
        """Says whether this process owns the cursor, taking the cursor if no live process does.

        A reader needs ownership when its work cannot share the cursor's commit.
        """
        database = self._database
        rows = await database.read("SELECT process FROM audit_cursors WHERE name = ?", self._name)
        holder = rows[0][0] if rows else ""
        if holder and await database.alive(holder):
            return bool(holder == database.process)
        take = "UPDATE audit_cursors SET process = ? WHERE name = ? AND process = ? RETURNING name"
        return bool((await database.write(self._create, (take, (database.process, self._name, holder))))[1])


CURSOR = "figures"
BLOCK = 512

_TABLES = ("audit_blocks", "audit_kinds", "audit_sessions")
_SWEEP_BLOCKS = 4
_MOST_BLOCKS = 128
_SESSION_ROWS = 5000


def _keep(table: str, column: str, beyond: str) -> str:
    old, new = f"{table}.{column}", f"excluded.{column}"
    return f"{column} = CASE WHEN {new} {beyond} {old} THEN {new} ELSE {old} END"


FROM_BATCH: list[Statement] = [
    (
        "INSERT INTO audit_blocks SELECT block, MIN(earliest), MAX(latest) FROM audit_batch GROUP BY block "
        f"ON CONFLICT (block) DO UPDATE SET {_keep('audit_blocks', 'earliest', '<')}, "
        + _keep("audit_blocks", "latest", ">"),
        (),
    ),
    (
        "INSERT INTO audit_kinds SELECT block, tool, agent, status, code FROM audit_batch WHERE TRUE "
        "ON CONFLICT DO NOTHING",
        (),
    ),
    (
        "INSERT INTO audit_sessions SELECT block, session, agent, MAX(latest) FROM audit_batch "
        "WHERE session IS NOT NULL AND status <> 'change' GROUP BY block, session, agent "
        f"ON CONFLICT (block, session, agent) DO UPDATE SET {_keep('audit_sessions', 'latest', '>')}",
        (),
    ),
]


_TENANT_ROWS = 20_000


class SeenSession(Struct):
    id: str
    agent: str | None
    last_call: datetime


class SessionQuery(Struct, forbid_unknown_fields=True):
    """The filters and paging of a session listing."""

    agent: str | None = None
    id: str | None = None
    q: str = ""
    """A part of the id, in either case."""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: Annotated[int, Meta(ge=0, le=1_000_000)] = 0


class SessionPage(Struct):
    """One page of the sessions that made the latest calls. `next` is the cursor of the following page."""

    sessions: list[SeenSession]
    next: str | None


class AuditIndex:
    """Knows which blocks of the audit can match a filter. It is built afterwards, so no call pays for an index."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._cursor = AuditCursor(store, CURSOR)

    async def ranges(
        self, equal: Mapping[str, str], since: float | None, until: float | None, before: int
    ) -> AsyncIterator[list[range]]:
        """Yields ranges of `seq` below `before` that hold every matching row, newest first, in growing groups."""
        tests = _block_tests(equal, since, until)
        if not tests:
            yield [range(before)]
            return
        place = await self._cursor.place()
        end = min(place.seq + 1, before)
        yield [range(end, before)]
        unread = {seq // BLOCK for seq in place.waiting}
        top, size = end // BLOCK, 2
        while top >= 0:
            rows = await self._database.read(
                f"SELECT block FROM audit_blocks b WHERE block <= {top} AND {' AND '.join(sql for sql, _ in tests)} "
                f"ORDER BY block DESC LIMIT {size}",
                *(value for _, values in tests for value in values),
            )
            bottom = rows[-1][0] if len(rows) == size else 0
            blocks = {block for (block,) in rows} | {block for block in unread if bottom <= block <= top}
            if blocks:
                yield [range(block * BLOCK, min((block + 1) * BLOCK, end)) for block in blocks]
            top, size = bottom - 1, min(size * 4, _MOST_BLOCKS)

    async def sessions(self, query: SessionQuery, tenant: str | None) -> SessionPage:
        """Returns one page of the sessions that called most recently.

        One tenant's sessions are read from its latest calls, since blocks list no tenants.
        """
        # Removing a part of the id changes the id. Unlike LIKE, that needs no escapes.
        holds = "REPLACE(LOWER(session), LOWER(?), '') <> LOWER(session)"
        given = {"tenant = ?": tenant, "agent = ?": query.agent, "session = ?": query.id, holds: query.q or None}
        tests = {test: codec.storable(value) for test, value in given.items() if value is not None}
        matching, end = " AND ".join(tests) or "TRUE", query.cursor + query.limit
        if tenant is None:
            recent = f"SELECT * FROM audit_sessions WHERE {matching} ORDER BY block DESC LIMIT {_SESSION_ROWS + end}"
        else:
            recent = (
                "SELECT session, agent, started AS latest FROM audit WHERE session IS NOT NULL AND status <> 'change' "
                f"AND {matching} ORDER BY seq DESC LIMIT {_TENANT_ROWS + end}"
            )
        rows = await self._database.read(
            f"SELECT session, agent, MAX(latest) FROM ({recent}) recent "
            f"GROUP BY session, agent ORDER BY 3 DESC, 1, 2 LIMIT {query.limit + 1} OFFSET {query.cursor}",
            *tests.values(),
        )
        seen = [SeenSession(session, agent or None, as_datetime(latest)) for session, agent, latest in rows]
        return SessionPage(seen[: query.limit], str(end) if len(seen) > query.limit else None)

    async def prune(self) -> None:
        """Forgets the blocks that retention has emptied."""
        first = (await self._database.read("SELECT MIN(seq) FROM audit"))[0][0]
        kept = (await self._cursor.place()).seq // BLOCK + 1 if first is None else first // BLOCK
        oldest = f"SELECT block FROM audit_blocks WHERE block < ? ORDER BY block LIMIT {_SWEEP_BLOCKS}"
        while rows := await self._database.read(oldest, kept):
            await self._database.write(*((f"DELETE FROM {table} WHERE block <= ?", rows[-1]) for table in _TABLES))


def _block_tests(equal: Mapping[str, str], since: float | None, until: float | None) -> list[Statement]:
    tests: list[Statement] = [
        (test, (value,)) for test, value in (("latest >= ?", since), ("earliest < ?", until)) if value is not None
    ]
    if "session" in equal:
        tests.append(
            ("EXISTS (SELECT 1 FROM audit_sessions WHERE block = b.block AND session = ?)", [equal["session"]])
        )
    if kinds := {f"{column} = ?": value for column, value in equal.items() if column != "session"}:
        exists = f"EXISTS (SELECT 1 FROM audit_kinds WHERE block = b.block AND {' AND '.join(kinds)})"
        tests.append((exists, list(kinds.values())))
    return tests
