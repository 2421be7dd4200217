"""The journal of writes and of callers' idempotency keys.

An entry is `claimed` while it only holds a key, `sent` from just before the request leaves, and `answered` once its
outcome is stored. It is `done` when that outcome has left this process, and `unknown` if nobody knows whether it ran.
An entry is `owed` while its caller has not received the outcome. A `held` one stands for a write that awaits approval.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Literal, NamedTuple

from agentreach.core import codec
from agentreach.core.call import Call, Statement
from agentreach.core.clock import DAY
from agentreach.core.outcome import Approval, Outcome
from agentreach.storage.database import Row, placeholders
from agentreach.storage.store import Store

State = Literal["claimed", "sent", "answered", "done", "unknown", "held"]

_OPEN = "state IN ('claimed', 'sent', 'answered')"
_SELECT = "SELECT trace_id, fingerprint, process, state, owed FROM journal"
_INSERT = "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?)"


class Entry(NamedTuple):
    trace_id: str
    fingerprint: str
    process: str
    state: State
    owed: bool

    @property
    def approval(self) -> str:
        """Of a `held` entry."""
        return self.trace_id.partition(" ")[0]


class JournalTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("journal")

    async def claim(self, call: Call) -> Entry | None:
        """Takes the call's idempotency key, or gives the entry that has it."""
        key = _key(call)
        await self._database.write(
            ("DELETE FROM journal WHERE key = ? AND expires <= ?", (key, self._store.clock.now())),
            (f"{_INSERT} ON CONFLICT DO NOTHING", self._row(call, "claimed")),
        )
        rows = await self._database.look_up(f"{_SELECT} WHERE key = ?", key)
        if not rows:  # Its holder has let go since.
            return await self.claim(call)
        return None if rows[0][0] == call.trace_id else Entry(*rows[0])

    async def unsettled(self, fingerprint: str, since: float) -> list[Entry]:
        """Earlier identical calls whose caller may not know how they ended."""
        # Taken first: news that is committed during the query may be neither in its rows nor here afterwards.
        owing = [*self._store.owing]
        untold = "" if owing else "AND (state != 'done' OR owed = 1)"
        rows = await self._database.look_up(
            f"{_SELECT} WHERE fingerprint = ? AND changed > ? {untold} ORDER BY changed", fingerprint, since
        )
        entries = [Entry(*row)._replace(owed=True) if row[0] in owing else Entry(*row) for row in rows]
        return [entry for entry in entries if entry.state != "done" or entry.owed]

    def send(self, call: Call, audit_row: Statement) -> Awaitable[object]:
        upsert = f"{_INSERT} ON CONFLICT (trace_id) DO UPDATE SET state = 'sent'"
        replaced = [self.forget(_held_id(call.decision.approval, call))] if call.decision else []
        return self._database.write((upsert, self._row(call, "sent")), audit_row, *replaced, synced=True)

    def hold(self, call: Call, approval: Approval) -> Statement:
        """Dated when the hold expires, so that it counts as recent until then."""
        ends, process = approval.expires_at.timestamp(), self._database.process
        row = _held_id(approval.id, call), call.fingerprint(), None, process, "held", 0, ends, ends + DAY
        return f"{_INSERT} ON CONFLICT DO NOTHING", row

    def conclude(self, call: Call, outcome: Outcome, state: State) -> Statement:
        return (
            "UPDATE journal SET state = ?, outcome = ?, changed = ? WHERE trace_id = ?",
            (state, self._store.vault.seal(outcome), self._store.clock.now(), call.trace_id),
        )

    def forget(self, trace_id: str) -> Statement:
        return "DELETE FROM journal WHERE trace_id = ?", (trace_id,)

    def deny(self, call: Call) -> Statement:
        """Remembers, without taking the key, that its caller was told that nothing ran."""
        now = self._store.clock.now()
        row = _denial_id(call), "", None, self._database.process, "done", 0, now, now + DAY
        return f"{_INSERT} ON CONFLICT DO NOTHING", row

    async def was_denied(self, call: Call) -> bool:
        return bool(await self._database.look_up(f"{_SELECT} WHERE trace_id = ?", _denial_id(call)))

    def owe(self, trace_id: str) -> None:
        self._store.owe(trace_id, ("UPDATE journal SET owed = 1 WHERE trace_id = ?", (trace_id,)))

    async def collect(self, trace_id: str, *, only_if_owed: bool) -> Outcome | None:
        """The stored outcome, which is then no longer owed, unless its caller leaves meanwhile."""
        update = "UPDATE journal SET owed = 0 WHERE trace_id = ? AND owed >= ? RETURNING outcome"
        try:
            return self._outcome(await self._database.change(update, trace_id, int(only_if_owed)))
        except asyncio.CancelledError:
            self.owe(trace_id)
            raise

    async def outcome_of(self, trace_id: str) -> Outcome | None:
        return self._outcome(await self._database.read("SELECT outcome FROM journal WHERE trace_id = ?", trace_id))

    async def adopt(self, trace_id: str) -> Outcome | None:
        """An owed outcome, which this process must now deliver: should it die first, that is owed again."""
        rows = await self._database.change(
            "UPDATE journal SET owed = 0, state = 'answered', process = ? "
            "WHERE trace_id = ? AND owed = 1 AND state IN ('answered', 'done') RETURNING outcome",
            self._database.process,
            trace_id,
        )
        return self._outcome(rows)

    def delivered(self, trace_ids: Sequence[str]) -> None:
        for start in range(0, len(trace_ids), 500):
            part = trace_ids[start : start + 500]
            answered = f"state = 'answered' AND process = ? AND trace_id IN {placeholders(len(part))}"
            values = (self._database.process, *part)
            self._store.insist(
                (f"DELETE FROM journal WHERE {answered} AND key IS NULL AND owed = 0", values),
                (f"UPDATE journal SET state = 'done' WHERE {answered}", values),
            )

    async def open_entries(self) -> list[Entry]:
        return [Entry(*row) for row in await self._database.read(f"{_SELECT} WHERE {_OPEN}")]

    def recover(self, entry: Entry) -> Awaitable[object]:
        """Closes an entry that nobody is working on."""
        return self._database.write(*_closing(entry.trace_id, undelivered=entry.state == "answered"))

    def give_up(self, call: Call, *, ran: bool) -> None:
        """Closes the entry of a call that the store failed, whichever of its commits got through."""
        unsent = [] if ran else [self.forget(call.trace_id)]
        self._store.owe(call.trace_id, *unsent, *_closing(call.trace_id, undelivered=True))

    def _outcome(self, rows: list[Row]) -> Outcome | None:
        return Outcome.from_json(self._store.vault.open(rows[0][0])) if rows and rows[0][0] else None

    def _row(self, call: Call, state: State) -> tuple[object, ...]:
        now, process = self._store.clock.now(), self._database.process
        return call.trace_id, call.fingerprint(), _key(call), process, state, int(call.abandoned), now, now + DAY


def _closing(trace_id: str, *, undelivered: bool) -> list[Statement]:
    """Each statement does nothing if the entry has moved on."""
    changes = [
        "DELETE FROM journal WHERE trace_id = ? AND state = 'claimed'",
        "UPDATE journal SET state = 'unknown' WHERE trace_id = ? AND state = 'sent'",
        "UPDATE audit SET status = 'error', code = 'outcome_unknown' WHERE trace_id = ? AND status = 'running'",
    ]
    if undelivered:
        changes.append("UPDATE journal SET state = 'done', owed = 1 WHERE trace_id = ? AND state = 'answered'")
    return [(change, (trace_id,)) for change in changes]


def _held_id(approval: str, call: Call) -> str:
    return f"{approval} {call.fingerprint()}"


def _denial_id(call: Call) -> str:
    return f"denied {_key(call)}"


def _key(call: Call) -> str | None:
    return codec.digest([call.caller.scope, call.idempotency_key]) if call.idempotency_key else None
