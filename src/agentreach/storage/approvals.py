"""The table of calls that are held for approval.

An approval is `pending`, and then `expired`, `rejected` or `approved`. An approved call is then `running` and
`finished`.
"""

import secrets
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from agentreach.core.call import Decision
from agentreach.core.caveats import messages
from agentreach.core.clock import DAY, MINUTE, as_datetime
from agentreach.core.codec import JsonObject, storable
from agentreach.core.errors import CallError, StoreError
from agentreach.core.hold_reasons import HoldReason
from agentreach.core.outcome import Approval, Outcome
from agentreach.core.position import PlanPosition
from agentreach.core.snapshot import CallSnapshot
from agentreach.core.spending import Charge
from agentreach.storage.database import Row
from agentreach.storage.sessions import IDLE_LIFETIME
from agentreach.storage.store import SWEEP_ROWS, Store

TOPIC = "approvals"
HOLDS = 5000
"""How many of one agent's calls may wait for approval."""
HOLDS_BYTES = 256 * 1024 * 1024

State = Literal["pending", "expired", "rejected", "approved", "running", "finished"]

_COLUMNS = "id, state, process, held, decision, outcome, deadline"
_UNDECIDED = "approvals WHERE agent = ? AND state IN ('pending', 'expired')"
_HOLD = f"""
INSERT INTO approvals (id, identity, state, process, held, deadline, expires, agent, size, scope)
SELECT ?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?
WHERE EXISTS (SELECT 1 FROM approvals WHERE identity = ? AND state = 'pending')
OR (SELECT COUNT(*) < ? AND COALESCE(SUM(size), 0) < ? FROM {_UNDECIDED})
ON CONFLICT (identity) WHERE state = 'pending' DO UPDATE SET process = excluded.process RETURNING {_COLUMNS}
"""
_DROP_EXPIRED = f"""
DELETE FROM approvals WHERE id IN (SELECT id FROM {_UNDECIDED} AND deadline <= ? ORDER BY deadline LIMIT {SWEEP_ROWS})
RETURNING id
"""


class HeldCall(CallSnapshot, frozen=True, kw_only=True):
    """A snapshot of a held call: everything that the approval covers, and what is needed to run the call later."""

    trace_id: str
    tool: str
    version: int
    arguments: JsonObject
    reason: str
    approver: str | None
    cause: HoldReason | None = None
    """None in what version 0.1 stored."""
    fallback_of: str | None = None
    stands_for: str | None = None
    """The fingerprint of the write that this fallback replaces, whose idempotency key it also carries."""
    charges: Sequence[Charge] = ()
    """What the calls that this fallback replaces cost under their limits."""
    lapses: bool = False
    """Whether the reason for the hold can pass, as when an identical call ages or the user asks for this one."""

    def plan_position(self) -> PlanPosition:
        """Returns the plan steps that the held call is within."""
        return self.position or PlanPosition.from_trace_id(self.trace_id)


class StoredApproval(Struct):
    """One row of the approvals table, decrypted."""

    id: str
    state: State
    process: str
    """The process that held the call, and later the one that runs it."""
    call: HeldCall
    decision: Decision | None
    outcome: Outcome | None
    deadline: float

    def approval(self) -> Approval:
        """Returns the approval as callers and operators see it."""
        call = self.call
        expires = as_datetime(self.deadline)
        return Approval(
            self.id,
            call.tool,
            call.arguments,
            expires,
            call.reason,
            call.approver,
            call.agent,
            call.session,
            call.intent,
            [link.tool for link in call.above],
            warnings=messages(call.caveats),
            user=call.user,
            tenant=call.tenant,
            cause=call.cause,
        )


class ApprovalTable:
    """Stores held calls, and ensures that each is decided once and run once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("approvals")

    async def hold(self, id: str, identity: str, call: HeldCall, lifetime: float) -> StoredApproval:
        """Stores a held call and returns its approval, or returns the pending approval with the same identity.

        Raises:
            CallError: The agent has as many calls waiting for approval as it may.
        """
        now, sealed = self._store.clock.now(), self._store.vault.seal(call)
        agent = call.caller().agent_in_tenant or ""
        lapse = "UPDATE approvals SET state = 'expired' WHERE identity = ? AND state = 'pending' AND deadline <= ?"
        row = id, identity, self._database.process, sealed, now + lifetime, now + lifetime + DAY, agent, len(sealed)
        insert = _HOLD, (*row, call.callers()[0].scope, identity, HOLDS, HOLDS_BYTES, agent)
        while not (rows := (await self._database.write((lapse, (identity, now)), insert))[1]):
            if not await self._database.change(_DROP_EXPIRED, agent, now):
                message = "Too many of this agent's calls wait for approval. Try again once some have been decided."
                raise CallError("rate_limited", message, retry_after=MINUTE)
        if lifetime > IDLE_LIFETIME:
            # The approved call needs its session's context.
            keep = "UPDATE sessions SET expires = ? WHERE scope = ? AND expires > ? AND expires < ?"
            await self._database.change(keep, now + lifetime, call.callers()[0].session_key, now, now + lifetime)
        return self._hold(rows[0])

    async def amend(self, hold: StoredApproval) -> None:
        """Stores a pending hold's call again, after its caveats have changed."""
        update = "UPDATE approvals SET held = ? WHERE id = ? AND state = 'pending'"
        await self._database.change(update, self._store.vault.seal(hold.call), hold.id)

    async def get(self, id: str) -> StoredApproval | None:
        """Returns the approval with this id, or None."""
        rows = await self._database.read(f"SELECT {_COLUMNS} FROM approvals WHERE id = ?", storable(id))
        return self._hold(rows[0]) if rows else None

    async def pending(self) -> list[StoredApproval]:
        """Returns the approvals that await a decision, soonest to expire first."""
        return await self._where("state = 'pending' AND deadline > ? ORDER BY deadline", self._store.clock.now())

    async def pending_ids(self) -> list[str]:
        """Returns the ids of the approvals that await a decision, oldest first."""
        select = "SELECT id FROM approvals WHERE state = 'pending' AND deadline > ? ORDER BY deadline"
        return [id for (id,) in await self._database.read(select, self._store.clock.now())]

    async def expired_between(self, start: float, end: float) -> list[StoredApproval]:
        """Returns the approvals that nobody decided, and whose deadline is after `start` and no later than `end`."""
        # A row is deleted a day after its deadline, and only that time has an index.
        select = (
            f"SELECT {_COLUMNS} FROM approvals WHERE expires > ? AND expires <= ? AND state IN ('pending', 'expired')"
        )
        return [self._hold(row) for row in await self._database.read(select, start + DAY, end + DAY)]

    async def pending_as(self, identity: str) -> StoredApproval | None:
        """Returns the pending approval with this identity, or None."""
        pending = f"SELECT {_COLUMNS} FROM approvals WHERE state = 'pending' AND identity = ?"
        holds = map(self._hold, await self._database.look_up(pending, identity))
        return next((hold for hold in holds if hold.state == "pending"), None)

    async def count_pending(self) -> int:
        """Returns the number of approvals that await a decision."""
        count = "SELECT COUNT(*) FROM approvals WHERE state = 'pending' AND deadline > ?"
        return int((await self._database.read(count, self._store.clock.now()))[0][0])

    async def approved_here(self) -> list[StoredApproval]:
        """Returns the approved calls that this process is to run and has not started."""
        return await self._where("state = 'approved' AND process = ?", self._database.process)

    async def decide(self, decision: Decision, state: State, process: str) -> bool:
        """Records a decision, and says whether it counted. Only the first decision before the deadline counts."""
        rows, _ = await self._database.write(
            (
                "UPDATE approvals SET state = ?, process = ?, decision = ? "
                "WHERE id = ? AND state = 'pending' AND deadline > ? RETURNING id",
                (state, process, self._store.vault.seal(decision), decision.approval, decision.at),
            ),
            self._store.signals.signal(TOPIC),
            synced=True,
        )
        return bool(rows)

    async def withdraw(self, id: str, via: str, reason: str) -> bool:
        """Rejects a call on Reach's own behalf. Returns False if the call was decided first."""
        decision = Decision(id, False, "Reach", via, self._store.clock.now(), reason)
        return await self.decide(decision, "rejected", self._database.process)

    async def take(self, id: str) -> bool:
        """Marks an approved call as running here. Returns True for exactly one process, which must run the call."""
        # `identity` has done its work once a call is decided, and from here names this attempt.
        attempt = secrets.token_hex(8)
        update = "UPDATE approvals SET state = 'running', process = ?, identity = ? WHERE id = ? AND state = 'approved'"
        try:
            return bool(
                await self._database.change(f"{update} RETURNING id", self._database.process, attempt, id, synced=True)
            )
        except StoreError:
            undo = "UPDATE approvals SET state = 'approved' WHERE id = ? AND identity = ? AND state = 'running'"
            self._store.commit_eventually((undo, (id, attempt)), self._store.signals.signal(TOPIC))
            raise

    async def finish(self, id: str, outcome: Outcome, state: State = "finished") -> None:
        """Stores the call's outcome. A failed commit is retried, or the call would seem to run for ever."""
        update = (
            "UPDATE approvals SET state = ?, outcome = ? WHERE id = ?",
            (state, self._store.vault.seal(outcome), id),
        )
        try:
            await self._database.write(update)
        except StoreError:
            self._store.commit_eventually(update)

    async def deliver(self, id: str) -> bool:
        """Notes that the caller is being given the call's outcome, and says whether that is for the first time."""
        update = "UPDATE approvals SET delivered = 1 WHERE id = ? AND delivered IS NULL RETURNING id"
        return bool(await self._database.change(update, id))

    async def _where(self, test: str, value: object) -> list[StoredApproval]:
        return [
            self._hold(row)
            for row in await self._database.read(f"SELECT {_COLUMNS} FROM approvals WHERE {test}", value)
        ]

    def _hold(self, row: Row) -> StoredApproval:
        id, state, process, *sealed, deadline = row
        call, decision, outcome = (value and self._store.vault.open(value) for value in sealed)
        if state == "pending" and deadline <= self._store.clock.now():
            state = "expired"
        fields = (id, state, process, call, decision, outcome, deadline)
        return msgspec.convert(dict(zip(StoredApproval.__struct_fields__, fields, strict=True)), StoredApproval)
