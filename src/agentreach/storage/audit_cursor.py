"""Reading each finished audit row once, from a place that is stored.

A write's row is `running` at first and changes later. A reader passes it by, and comes back for it when it has ended.
"""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.storage.database import Database
from agentreach.storage.store import Store


class Place(NamedTuple):
    seq: int = 0
    waiting: frozenset[int] = frozenset()
    """Rows up to `seq` that were still running."""
    turn: str = ""
    """Changes with every move."""


class Batch(NamedTuple):
    before: Place
    after: Place

    @property
    def test(self) -> str:
        """SQL that holds for the batch's rows of `audit`."""
        before, after = self
        new = f"seq > {before.seq} AND seq <= {after.seq} AND seq NOT IN {numbers(after.waiting)}"
        ended = before.waiting - after.waiting
        return f"({new} OR seq IN {numbers(ended)})" if ended else new


def numbers(values: Iterable[int]) -> str:
    """A list for IN. An empty one is not valid SQL."""
    return f"({','.join(map(str, sorted(values))) or -1})"


async def last_seq(database: Database) -> int:
    return int((await database.read("SELECT MAX(seq) FROM audit"))[0][0] or 0)


async def following(database: Database, place: Place, limit: int) -> Batch | None:
    """The rows after `place`, about `limit` at most, or None if there are none yet."""
    newer = f"SELECT seq FROM audit WHERE seq > ? ORDER BY seq LIMIT {limit}"
    end = (await database.read(f"SELECT MAX(seq) FROM ({newer}) newer", place.seq))[0][0] or place.seq
    if end == place.seq and not place.waiting:
        return None
    await database.settle("audit")
    running = await database.read(
        "SELECT seq FROM audit WHERE seq > ? AND seq <= ? AND status = 'running' "
        f"UNION ALL SELECT seq FROM audit WHERE seq IN {numbers(place.waiting)} AND status = 'running'",
        place.seq,
        end,
    )
    after = Place(end, frozenset(seq for (seq,) in running), secrets.token_hex(8))
    return None if (after.seq, after.waiting) == (place.seq, place.waiting) else Batch(place, after)


class AuditCursor:
    def __init__(self, store: Store, name: str) -> None:
        self._database = store.database
        self._name = name
        self._create = ("INSERT INTO audit_cursors VALUES (?, 0, '[]', '', '') ON CONFLICT DO NOTHING", (name,))

    async def place(self) -> Place:
        rows = await self._database.read("SELECT seq, waiting, turn FROM audit_cursors WHERE name = ?", self._name)
        return next((Place(seq, frozenset(codec.decode(waiting)), turn) for seq, waiting, turn in rows), Place())

    async def next(self, limit: int) -> Batch | None:
        return await following(self._database, await self.place(), limit)

    async def behind(self) -> int:
        """At most this many rows are still to come."""
        return max(await last_seq(self._database) - (await self.place()).seq, 0)

    async def advance(self, batch: Batch, *also: Statement) -> bool:
        """Moves past the batch, unless another process has. `also` share the commit, and should test `moved`."""
        after = batch.after
        move = (
            "UPDATE audit_cursors SET seq = ?, waiting = ?, turn = ? WHERE name = ? AND turn = ? RETURNING name",
            (after.seq, codec.as_json(sorted(after.waiting)), after.turn, self._name, batch.before.turn),
        )
        return bool((await self._database.write(self._create, move, *also))[1])

    def moved(self, batch: Batch) -> Statement:
        """A test that holds only in the commit that moved past this batch."""
        return "EXISTS (SELECT 1 FROM audit_cursors WHERE name = ? AND turn = ?)", (self._name, batch.after.turn)

    async def claim(self) -> bool:
        """True for one live process, for a reader whose work cannot share the cursor's commit."""
        database = self._database
        rows = await database.read("SELECT process FROM audit_cursors WHERE name = ?", self._name)
        holder = rows[0][0] if rows else ""
        if holder and await database.alive(holder):
            return bool(holder == database.process)
        take = "UPDATE audit_cursors SET process = ? WHERE name = ? AND process = ? RETURNING name"
        return bool((await database.write(self._create, (take, (database.process, self._name, holder))))[1])
