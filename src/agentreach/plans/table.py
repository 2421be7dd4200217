"""The table of plans that have had a step held. A plan is `running` in one process, `paused` or `ended`."""

import asyncio
import time
from typing import Literal, NamedTuple

from agentreach.core.call import Call
from agentreach.core.clock import DAY
from agentreach.core.codec import Json
from agentreach.idempotency.table import key_digest, repeats_since
from agentreach.storage.store import Store
from agentreach.util.headers import earlier_spellings
from agentreach.util.threads import run_in_thread

State = Literal["running", "paused", "ended"]


class PlanRow(NamedTuple):
    """One row of the table, without the plan itself."""

    id: str
    fingerprint: str | None
    state: State
    process: str
    turn: int
    """A counter that rises with every change, so that only one of the processes that read this row can take it."""
    deadline: float
    changed: float
    saved_ns: int | None
    """The system's time when it was last saved, which places it among its caller's writes."""


_SELECT = f"SELECT {', '.join(PlanRow._fields)} FROM plans"
_UNDELIVERED_ID = "plans"
"""The one id for all plans' uncommitted flags. Commits are in order, so waiting for the latest is enough."""


class PlanTable:
    """Stores paused plans, encrypted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("plans", guards_writes=True)

    async def save(
        self,
        id: str,
        plan: Json,
        state: State,
        *,
        deadline: float,
        key: str | None,
        fingerprint: str | None,
        scope: str,
    ) -> None:
        """Stores a plan, unless another process has taken the plan.

        The commit is synced to disk, since a plan that forgot a step would run the step again.
        """
        now, sealed = self._store.clock.now(), await run_in_thread(self._store.vault.seal, plan)
        await self._database.change(
            "INSERT INTO plans VALUES (?, ?, ?, ?, ?, 0, 0, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
            "state = excluded.state, turn = plans.turn + 1, changed = excluded.changed, deadline = excluded.deadline, "
            "expires = excluded.expires, plan = excluded.plan, saved_ns = excluded.saved_ns "
            "WHERE plans.process = excluded.process",
            *(id, key, fingerprint, state, self._database.process, now, deadline, max(now, deadline) + DAY, sealed),
            time.time_ns(),
            scope,
            synced=True,
        )

    async def load(self, id: str) -> Json:
        """Returns a stored plan as JSON."""
        ((sealed,),) = await self._database.read("SELECT plan FROM plans WHERE id = ?", id)
        return await run_in_thread(self._store.vault.open, sealed)

    async def get(self, id: str) -> PlanRow | None:
        """Returns a plan's row, or None."""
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
        """Returns an identical plan that is still open, or whose caller has not received its outcome."""
        if uncommitted := self._store.uncommitted.get(_UNDELIVERED_ID):
            await asyncio.wait([uncommitted])
        test = "fingerprint IN (?, ?) AND (state != 'ended' OR (owed = 1 AND changed > ?)) ORDER BY changed DESC"
        return next(iter(await self._where(test, *call.fingerprints(), repeats_since(self._store))), None)

    async def unattended(self, now: float) -> list[PlanRow]:
        """Returns the plans whose approval has expired, and the running plans, whose process may have died."""
        return await self._where("state != 'ended' AND (state = 'running' OR deadline <= ?)", now)

    async def take(self, row: PlanRow) -> bool:
        """Marks a plan as running here, and says whether that worked. It fails if the row has changed meanwhile."""
        update = "UPDATE plans SET state = 'running', process = ?, turn = turn + 1 WHERE id = ? AND turn = ?"
        return bool(await self._database.change(f"{update} RETURNING id", self._database.process, row.id, row.turn))

    async def set_undelivered(self, id: str, undelivered: bool) -> None:
        """Records whether the caller lacks the plan's outcome.

        A caller who leaves meanwhile is recorded as lacking it.
        """
        update = "UPDATE plans SET owed = ? WHERE id = ?"
        try:
            await self._database.change(update, int(undelivered), id)
        except asyncio.CancelledError:
            self._store.commit_undelivered(_UNDELIVERED_ID, (update, (1, id)))
            raise

    async def _where(self, test: str, *values: object) -> list[PlanRow]:
        return [PlanRow(*row) for row in await self._database.read(f"{_SELECT} WHERE {test}", *values)]
