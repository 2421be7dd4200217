"""Plans that have had a step held. One is `running` in one process at a time, `paused`, or `ended`."""

import asyncio
import time
from typing import Literal, NamedTuple

from agentreach.core.call import Call
from agentreach.core.clock import DAY
from agentreach.core.codec import Json
from agentreach.idempotency.table import key_digest, repeats_since
from agentreach.storage.store import Store
from agentreach.util.headers import earlier_spellings

State = Literal["running", "paused", "ended"]


class PlanRow(NamedTuple):
    id: str
    fingerprint: str | None
    state: State
    process: str
    turn: int
    """Rises with every change, so that only one of those who saw this row can take the plan."""
    deadline: float
    changed: float
    saved_ns: int | None
    """The system's time when it was last saved, which places it among its caller's writes."""


_SELECT = f"SELECT {', '.join(PlanRow._fields)} FROM plans"
_NEWS = "plans"
"""Commits are in order, so the latest that owes any plan speaks for the rest."""


class PlanTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("plans", guards_writes=True)

    async def save(
        self, id: str, plan: Json, state: State, *, deadline: float, key: str | None, fingerprint: str | None
    ) -> None:
        """Synced, since a plan that forgot a step would run it again. One that another process took stays theirs."""
        now, sealed = self._store.clock.now(), await asyncio.to_thread(self._store.vault.seal, plan)
        await self._database.change(
            "INSERT INTO plans VALUES (?, ?, ?, ?, ?, 0, 0, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
            "state = excluded.state, turn = plans.turn + 1, changed = excluded.changed, deadline = excluded.deadline, "
            "expires = excluded.expires, plan = excluded.plan, saved_ns = excluded.saved_ns "
            "WHERE plans.process = excluded.process",
            *(id, key, fingerprint, state, self._database.process, now, deadline, max(now, deadline) + DAY, sealed),
            time.time_ns(),
            synced=True,
        )

    async def load(self, id: str) -> Json:
        ((sealed,),) = await self._database.read("SELECT plan FROM plans WHERE id = ?", id)
        return await asyncio.to_thread(self._store.vault.open, sealed)

    async def get(self, id: str) -> PlanRow | None:
        return next(iter(await self._where("id = ?", id)), None)

    async def by_key(self, call: Call) -> PlanRow | None:
        """Gives the plan that has the call's idempotency key."""
        key, now = call.options.idempotency_key or "", self._store.jumps.now(DAY)
        rows = await self._where("key = ? AND expires > ?", key_digest(call, key), now)
        for spelling in earlier_spellings(key):
            older = "key = ? AND expires > ? AND saved_ns IS NULL AND fingerprint IN (?, ?)"
            rows += await self._where(older, key_digest(call, spelling), now, *call.fingerprints())
        return next(iter(rows), None)

    async def find_identical(self, call: Call) -> PlanRow | None:
        """An identical plan that is still open, or whose end its caller has not been told."""
        if owing := self._store.owing.get(_NEWS):
            await asyncio.wait([owing])
        test = "fingerprint IN (?, ?) AND (state != 'ended' OR (owed = 1 AND changed > ?)) ORDER BY changed DESC"
        return next(iter(await self._where(test, *call.fingerprints(), repeats_since(self._store))), None)

    async def unattended(self, now: float) -> list[PlanRow]:
        """Those whose approval has expired, and those whose process may have died."""
        return await self._where("state != 'ended' AND (state = 'running' OR deadline <= ?)", now)

    async def take(self, row: PlanRow) -> bool:
        update = "UPDATE plans SET state = 'running', process = ?, turn = turn + 1 WHERE id = ? AND turn = ?"
        return bool(await self._database.change(f"{update} RETURNING id", self._database.process, row.id, row.turn))

    async def set_undelivered(self, id: str, owed: bool) -> None:
        """A caller who leaves meanwhile has not been told after all."""
        update = "UPDATE plans SET owed = ? WHERE id = ?"
        try:
            await self._database.change(update, int(owed), id)
        except asyncio.CancelledError:
            self._store.owe(_NEWS, (update, (1, id)))
            raise

    async def _where(self, test: str, *values: object) -> list[PlanRow]:
        return [PlanRow(*row) for row in await self._database.read(f"{_SELECT} WHERE {test}", *values)]
