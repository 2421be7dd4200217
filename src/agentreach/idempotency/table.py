"""The SQL of the journal. The package's docstring has the state diagram that these statements implement.

The column `owed` is the flag `undelivered`. States are written out in the SQL so that partial indexes can be used. The
table `last_writes` has each caller's latest write, which shows whether an older outcome may be out of date.
"""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from typing import NamedTuple

from msgspec import Raw, structs

from agentreach.core import codec
from agentreach.core.call import Call, Statement
from agentreach.core.caller import across_sessions
from agentreach.core.clock import DAY, MINUTE
from agentreach.core.errors import CallError, StoreError
from agentreach.core.nesting import above
from agentreach.core.outcome import Approval, Outcome
from agentreach.idempotency.states import EntryState
from agentreach.storage import result_parts
from agentreach.storage.database import Row, placeholders
from agentreach.storage.store import Store
from agentreach.util.headers import earlier_spellings
from agentreach.util.threads import INLINE_BYTES, run_in_thread

REPEAT_WINDOW = 10 * MINUTE
"""How long an identical call counts as a repeat of a write whose outcome is unknown or undelivered."""

_OPEN = "state IN ('claimed', 'sent', 'answered')"
_SELECT = "SELECT trace_id, fingerprint, process, state, owed, COALESCE(ran, changed), sent_ns FROM journal"
_INSERT = "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?, NULL)"


class Entry(NamedTuple):
    """One row of the journal, without its outcome."""

    trace_id: str
    fingerprint: str
    process: str
    state: EntryState
    undelivered: bool
    """Whether the caller left, or the process died, before the caller received the outcome."""
    ran: float
    """When the call ended, or when it was sent if its end is not known."""
    sent_ns: int | None
    """The system's time when the call was sent, which orders one caller's writes."""

    @property
    def approval(self) -> str:
        """The id of the approval that a HELD entry stands for."""
        return self.trace_id.partition(" ")[0]


class JournalTable:
    """Reads and changes journal entries. A method that returns statements leaves the commit to its caller."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("journal", guards_writes=True)
        store.expires("last_writes", guards_writes=True)

    async def claim(self, call: Call) -> Entry | None:
        """Reserves the call's idempotency key and returns None, or returns the entry that already has the key."""
        key, now = _key(call), self._store.jumps.now(DAY)
        for spelling in earlier_spellings(call.options.idempotency_key or ""):
            # Only an entry from before keys were decoded can have this key so spelled. A later one has another key.
            older = f"{_SELECT} WHERE key = ? AND scope IS NULL AND expires > ? AND fingerprint IN (?, ?)"
            if rows := await self._database.look_up(older, key_digest(call, spelling), now, *call.fingerprints()):
                return _entry(rows[0])
        await self._database.write(
            ("DELETE FROM journal WHERE key = ? AND expires <= ? AND state != 'sent'", (key, now)),
            (f"{_INSERT} ON CONFLICT DO NOTHING", self._row(call, EntryState.CLAIMED, None)),
        )
        rows = await self._database.look_up(f"{_SELECT} WHERE key = ?", key)
        if not rows:  # The call that had the key has released it meanwhile.
            return await self.claim(call)
        return None if rows[0][0] == call.trace_id else _entry(rows[0])

    async def find_identical(self, call: Call) -> list[Entry]:
        """Returns the identical calls, open or recent, whose caller may not know how they ended, oldest first."""
        # Copy this first: a flag committed during the query could be missing from both the rows and a later copy.
        uncommitted = [*self._store.uncommitted]
        pending = "" if uncommitted else "AND (state != 'done' OR owed = 1)"
        # Every write makes this query, and IN or ORDER BY would each cost SQLite more than all the rest of it.
        identical = f"{_SELECT} WHERE fingerprint = ?"
        select = f"{identical} AND changed > ? {pending} UNION ALL {identical} AND {_OPEN} AND changed <= ?"
        since, (own, older) = repeats_since(self._store), call.fingerprints()
        if older == own:
            rows = await self._database.look_up(select, own, since, own, since)
        else:
            rows = await self._database.look_up(f"{select} UNION ALL {select}", *(own, since) * 2, *(older, since) * 2)
        if not rows:
            return []
        rows.sort(key=lambda row: row[5])
        entries = [_entry(row)._replace(undelivered=True) if row[0] in uncommitted else _entry(row) for row in rows]
        return [entry for entry in entries if entry.state is not EntryState.DONE or entry.undelivered]

    async def find_in_other_sessions(self, call: Call) -> list[Entry]:
        """Returns the recent identical calls that the caller's key made outside this MCP session."""
        shared = across_sessions(call.fingerprint())
        rows = await self._database.look_up(
            f"{_SELECT} WHERE fingerprint BETWEEN ? AND ? AND fingerprint NOT IN (?, ?) AND (changed > ? OR {_OPEN})",
            *(shared, f"{shared}z", *call.fingerprints(), repeats_since(self._store)),
        )
        return [_entry(row) for row in rows]

    async def is_overtaken(self, call: Call, trace_id: str, sent_ns: int | None) -> bool:
        """Says whether the caller has made another write since an earlier call, which `call` repeats.

        Args:
            call: The repeat. The calls that it is made within do not count as other writes.
            trace_id: The earlier call. The calls made within it do not count either.
            sent_ns: When the earlier call was sent, or None if that was not recorded.
        """
        later = "scope = ? AND sent_ns > ? AND fingerprint != ?"
        rows = await self._database.read(
            f"SELECT trace_id FROM last_writes WHERE {later} "
            f"UNION ALL SELECT trace_id FROM journal WHERE {later} AND {_OPEN} AND state = 'sent'",
            *(call.caller.scope, sent_ns or 0, call.fingerprint()) * 2,
        )
        return any(not (other.startswith(f"{trace_id}.") or call.trace_id.startswith(f"{other}.")) for (other,) in rows)

    def send(self, call: Call, audit_row: Statement) -> Awaitable[object]:
        """Commits the call's SENT entry and its opening audit row in one transaction, synced to disk."""
        upsert = f"{_INSERT} ON CONFLICT (trace_id) DO UPDATE SET state = 'sent', sent_ns = excluded.sent_ns"
        replaced = [self.forget(_held_id(call.decision.approval, call))] if call.decision else []
        if call.decision and not call.options.idempotency_key:
            # A person chose to run the call again, so no later call is a repeat of the earlier one.
            superseded = "UPDATE journal SET owed = 0 WHERE fingerprint IN (?, ?) AND state IN ('answered', 'done')"
            replaced.append((f"{superseded} AND owed = 1", call.fingerprints()))
        row = self._row(call, EntryState.SENT, time.time_ns())
        return self._database.write((upsert, row), audit_row, *replaced, *self._store.jumps.saving(), synced=True)

    def hold(self, call: Call, approval: Approval) -> Statement:
        """Returns the statement that adds a HELD entry.

        The entry is dated at the approval's expiry, so that the entry counts as recent until then.
        """
        ends, process = approval.expires_at.timestamp(), self._database.process
        identity = _held_id(approval.id, call), call.fingerprint(), None
        row = *identity, process, EntryState.HELD.value, 0, ends, ends + DAY, call.caller.scope, None
        return f"{_INSERT} ON CONFLICT DO NOTHING", row

    async def store_outcome(self, call: Call, outcome: Outcome, state: EntryState) -> list[Statement]:
        """Returns the statements that store a call's outcome, and that record a write as its caller's latest."""
        now, payload = self._store.clock.now(), outcome.large_payload()
        sealed = await self._in_parts(call, outcome, payload, now + DAY) if payload else self._store.vault.seal(outcome)
        update = "UPDATE journal SET state = ?, outcome = ?, changed = ?, expires = ? WHERE trace_id = ?"
        concluded = update, (state.value, sealed, now, now + DAY, call.trace_id)
        return (
            [concluded]
            if call.tool.effect == "read"
            else [concluded, _record_latest_write(call.trace_id, bool(above(call)))]
        )

    async def _in_parts(self, call: Call, outcome: Outcome, payload: bytes, expires: float) -> bytes | None:
        """Writes a large outcome ahead of its entry's commit, and returns what the entry holds in its place."""
        encoded = structs.replace(outcome, data=Raw(payload))
        sealed = await run_in_thread(self._store.vault.seal, encoded, heavy=True)
        try:
            return (await self._store.parts.add(call.caller.scope, expires, [sealed]))[0]
        except StoreError:
            # The entry's own commit then fails too, and is reported with what the call did.
            return sealed

    def forget(self, trace_id: str) -> Statement:
        """Returns the statement that deletes an entry, which also frees the entry's key."""
        return "DELETE FROM journal WHERE trace_id = ?", (trace_id,)

    def record_not_run(self, call: Call) -> Statement:
        """Returns the statement that remembers, without taking the key, that the caller was told that nothing ran.

        A delayed call with the same key, whose caller has left, must not then run and make that answer false.
        """
        now = self._store.clock.now()
        identity = _not_run_id(call), "", None
        row = *identity, self._database.process, EntryState.DONE.value, 0, now, now + DAY, call.caller.scope, None
        return f"{_INSERT} ON CONFLICT DO NOTHING", row

    async def was_not_run(self, call: Call) -> bool:
        """Says whether the caller has been told that a call with this idempotency key did not run."""
        return bool(await self._database.look_up(f"{_SELECT} WHERE trace_id = ?", _not_run_id(call)))

    def mark_undelivered(self, trace_id: str) -> None:
        """Flags an entry as undelivered. This process sees the flag at once, and the commit is retried if it fails."""
        self._store.commit_undelivered(trace_id, ("UPDATE journal SET owed = 1 WHERE trace_id = ?", (trace_id,)))

    async def collect(self, trace_id: str, *, only_if_undelivered: bool) -> Outcome | None:
        """Returns the stored outcome and clears the flag `undelivered`, which a cancellation sets again."""
        update = "UPDATE journal SET owed = 0 WHERE trace_id = ? AND owed >= ? RETURNING outcome"
        try:
            return await self._outcome(await self._database.change(update, trace_id, int(only_if_undelivered)))
        except asyncio.CancelledError:
            self.mark_undelivered(trace_id)
            raise

    async def outcome_of(self, trace_id: str) -> Outcome | None:
        """Returns the stored outcome, if there is any, and leaves the entry unchanged."""
        return await self._outcome(
            await self._database.read("SELECT outcome FROM journal WHERE trace_id = ?", trace_id)
        )

    async def adopt(self, trace_id: str) -> Outcome | None:
        """Takes an undelivered outcome for this process to deliver. Only one of several racing repeats gets it.

        The entry becomes ANSWERED again, so recovery flags it as undelivered once more if this process dies.
        """
        rows = await self._database.change(
            "UPDATE journal SET owed = 0, state = 'answered', process = ? "
            "WHERE trace_id = ? AND owed = 1 AND state IN ('answered', 'done') RETURNING outcome",
            self._database.process,
            trace_id,
        )
        return await self._outcome(rows)

    def mark_delivered(self, trace_ids: Sequence[str]) -> None:
        """Moves this process's ANSWERED entries to DONE, and deletes the delivered entries that have no key."""
        for start in range(0, len(trace_ids), 500):
            part = trace_ids[start : start + 500]
            answered = f"state = 'answered' AND process = ? AND trace_id IN {placeholders(len(part))}"
            values = (self._database.process, *part)
            delivered = f"FROM journal WHERE {answered} AND key IS NULL AND owed = 0"
            self._store.commit_eventually(
                (result_parts.deleting_from("outcome", delivered), values),
                (f"DELETE {delivered}", values),
                (f"UPDATE journal SET state = 'done' WHERE {answered}", values),
            )

    async def open_entries(self) -> list[Entry]:
        """Returns every entry for which some process is responsible."""
        return [_entry(row) for row in await self._database.read(f"{_SELECT} WHERE {_OPEN}")]

    def recover(self, entry: Entry) -> Awaitable[object]:
        """Closes an entry that nobody is working on."""
        return self._database.write(
            *_recovery_statements(
                entry.trace_id, self._store.clock.now(), undelivered=entry.state is EntryState.ANSWERED
            )
        )

    def close_failed(self, call: Call, *, ran: bool) -> None:
        """Closes the entry of a call during which the store failed, whichever of the call's commits succeeded."""
        unsent = [] if ran else [self.forget(call.trace_id)]
        self._store.commit_undelivered(
            call.trace_id, *unsent, *_recovery_statements(call.trace_id, self._store.clock.now(), undelivered=True)
        )

    async def _outcome(self, rows: list[Row]) -> Outcome | None:
        if not (rows and rows[0][0]):
            return None
        if (sealed := await result_parts.whole(self._database, rows[0][0])) is None:
            message = "The call has already run, but its large outcome is no longer kept."
            return Outcome.failure(CallError("not_found", message, executed="yes"))
        is_small, unseal = len(sealed) < INLINE_BYTES, self._store.vault.open
        return Outcome.from_json(unseal(sealed) if is_small else await run_in_thread(unseal, sealed, heavy=True))

    def _row(self, call: Call, state: EntryState, sent_ns: int | None) -> tuple[object, ...]:
        now, process, undelivered = self._store.clock.now(), self._database.process, int(call.abandoned)
        identity = call.trace_id, call.fingerprint(), _key(call)
        return *identity, process, state.value, undelivered, now, now + DAY, call.caller.scope, sent_ns


def repeats_since(store: Store) -> float:
    """Gives the time at which the repeat window begins. A jump of the clock does not move it."""
    return store.jumps.now(REPEAT_WINDOW) - REPEAT_WINDOW


def key_digest(call: Call, key: str) -> str:
    """Gives the form in which a key of this call's caller is stored."""
    return codec.digest([call.caller.key_scope, key])


def _entry(row: Row) -> Entry:
    trace_id, fingerprint, process, state, undelivered, ran, sent_ns = row
    return Entry(trace_id, fingerprint, process, EntryState(state), bool(undelivered), ran, sent_ns)


def _record_latest_write(trace_id: str, nested: bool) -> Statement:
    """Returns the statement that records an entry as its caller's latest write.

    Nested writes have a row of their own, so that a plan's steps cannot hide a write that was made beside the plan.
    """
    return (
        f"INSERT INTO last_writes SELECT scope, process, {int(nested)}, trace_id, fingerprint, sent_ns, expires "
        "FROM journal WHERE trace_id = ? AND sent_ns IS NOT NULL ON CONFLICT (scope, process, nested) DO UPDATE SET "
        "trace_id = excluded.trace_id, fingerprint = excluded.fingerprint, sent_ns = excluded.sent_ns, "
        "expires = excluded.expires WHERE excluded.sent_ns > last_writes.sent_ns",
        (trace_id,),
    )


def _recovery_statements(trace_id: str, now: float, *, undelivered: bool) -> list[Statement]:
    """Returns the statements that close an orphaned entry. Each does nothing if the entry is in another state.

    The repeat window starts now, since the call may have run, or Reach been down, for longer than the window lasts.
    """
    failed = "UPDATE audit SET status = 'error', code = 'outcome_unknown' WHERE trace_id = ? AND status = 'running'"
    restart = "ran = COALESCE(ran, changed), changed = ?, expires = ? WHERE trace_id = ?"
    values = now, now + DAY, trace_id
    changes: list[Statement] = [
        ("DELETE FROM journal WHERE trace_id = ? AND state = 'claimed'", (trace_id,)),
        _record_latest_write(trace_id, "." in trace_id),
        (f"UPDATE journal SET state = 'unknown', {restart} AND state = 'sent'", values),
        (failed, (trace_id,)),
    ]
    if undelivered:
        changes.append((f"UPDATE journal SET state = 'done', owed = 1, {restart} AND state = 'answered'", values))
    return changes


def _held_id(approval: str, call: Call) -> str:
    return f"{approval} {call.fingerprint()}"


def _not_run_id(call: Call) -> str:
    return f"denied {_key(call)}"


def _key(call: Call) -> str | None:
    return key_digest(call, call.options.idempotency_key) if call.options.idempotency_key else None
