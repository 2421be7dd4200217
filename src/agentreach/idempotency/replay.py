"""The replay stage: a call that was already made gets the earlier outcome, or is held, instead of running again.

| The journal has                                                | The call                       |
|----------------------------------------------------------------|--------------------------------|
| The call's idempotency key                                     | Gets that entry's outcome      |
| An identical write whose outcome its caller never got          | Gets that outcome, once        |
| The same, but the caller has made another write since          | Is held for approval           |
| An identical write that may or may not have run                | Is held for approval           |
| Either kind of write, from another MCP session of the same key | Is held for approval           |

A tool that is safe to repeat just runs in the last four cases, unless that would waste an approval. A tool with
`repeats: run` just runs in the last three.

Two calls are identical when one caller names the same tool with equal arguments, after references are resolved. The
order of keys, the spelling of a number (`10`, `10.0`, `1e1`), an argument that equals its default, and composed or
decomposed accents make no difference. The back end still gets the arguments as they were given.

The ten minutes for which an identical write is guarded, and the 24 hours of a key, are time that really passes, so
setting the clock ahead does not shorten them. A SQLite store also notices a jump across a restart of Reach. After a
crash, the ten minutes start when the crash is discovered.

In the `Idempotency-Key` header, `order 42` and `"order 42"` are the same key. Only the quoted form keeps
spaces around a key, and it escapes a quote or a backslash with a backslash. `订单-42` can be sent in UTF-8, or
as `UTF-8''%E8%AE%A2%E5%8D%95-42`. Without that prefix nothing is decoded, so `order%2042` is another key than
`order 42`.

A replay has a caveat of the kind `replayed` and keeps the first outcome's own caveats. Whatever the budget, its text
begins by saying how long ago the call ran and that nothing ran now. That holds for a repeated key or plan, an
undelivered outcome, a task that is still running, a cached read, and an approved call's outcome that its caller fetches
a second time.

With `repeats: run`, only a caller that lost its connection without cancelling gets a replay. In MCP 2026-07-28, closing
the connection is a cancellation. An idempotency key works as it does under the default, `repeats: guard`.

A key is any text of up to 512 characters, is compared exactly, and belongs to its agent and session. A client that has
lost the answer to a call without a key can send `Reach-Answer-Lost: 1` with the repeat, which is then replayed or held.
A session of `Reach.connect` does that by itself for ten minutes.
"""

from collections.abc import Awaitable, Callable

from agentreach.core.call import Call, Proceed, Statement, outcome_or_failure
from agentreach.core.caveats import Caveat
from agentreach.core.clock import Clock
from agentreach.core.errors import CallError
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.execution.invoke import sign
from agentreach.idempotency.journal import Journal, caller_left_error
from agentreach.idempotency.rejoin import UnderWay, may_rejoin
from agentreach.idempotency.states import EntryState
from agentreach.idempotency.table import Entry, JournalTable
from agentreach.results.replays import ago, replayed
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import BoundedPoll, Polling
from agentreach.util.headers import answer_was_lost


class HeldWrites:
    """Keeps a held write visible to its repeats, between the decision on the write and its SENT entry.

    Without a HELD entry, a repeat that arrived in that gap would find neither a pending approval nor a write.
    """

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._holds = ApprovalTable(store)
        self._journal = JournalTable(store)

    def record_hold(self, call: Call, outcome: Outcome) -> None:
        """Adds a HELD entry to the call's final commit, if the outcome is a write that awaits approval.

        No entry is needed for a call with a key, a nested call or a plan. The key, the outer call or the stored plan
        already lets a repeat find those.
        """
        answered_for = call.options.idempotency_key or call.parent or outcome.steps
        if outcome.approval and outcome.executed == "no" and call.tool.effect != "read" and not answered_for:
            call.writes.append(self._journal.hold(call, outcome.approval))

    async def withdraw_if_duplicate(self, call: Call, outcome: Outcome) -> bool:
        """Withdraws the call's new approval if an identical call was approved meanwhile, and says whether it did."""
        seen, own = call.identical_hold, outcome.approval
        if not (seen and own and own.id != seen and outcome.executed == "no"):
            return False
        first = await self._holds.get(seen)
        if not (first and first.state in ("approved", "running", "finished")):
            return False
        call.identical_hold = None
        call.record.facts.pop("approval", None)
        await self._holds.withdraw(own.id, "repeat", "the same call had just been approved")
        return True

    async def may_be_starting(self, call: Call, entry: Entry) -> bool:
        """Says whether to read the journal again, because a held write may be about to be sent or may have ended.

        If the write was approved and its process has died, this sets `call.hold_reason` instead.
        """
        hold = await self._holds.get(entry.approval)
        if hold and hold.state == "pending":
            call.identical_hold = hold.id
            return False
        if not (hold and hold.state in ("approved", "running")):
            await self._database.write(self._journal.forget(entry.trace_id))
        elif not await self._database.alive(hold.process):
            call.hold_reason = "an identical call was approved, and may still run"
            return False
        return True


KEY_USED = "Its idempotency key was used before, so this is the outcome from then."
UNDELIVERED = "Its answer never reached you, so this is the outcome from then."

_DISCONNECT_SECONDS = 2.0
"""How long another process is given to record that its caller has left."""


class Replay:
    """The stage that answers a repeat from the journal, and stores the outcome of a call that is not a repeat.

    It needs the resolved tool and the validated arguments. It sets `call.hold_reason` when a person must decide, and
    adds the entry's last change to `call.writes`, which the audit stage commits with the audit record.

    Args:
        journal: The journal stage.
        held: The journal's entries for writes that await approval.
        clock: The clock that dates a replayed outcome.
        refresh_outcome: Replaces a stored outcome that asks for approval with what became of the approval.
    """

    def __init__(
        self, journal: Journal, held: HeldWrites, clock: Clock, refresh_outcome: Callable[[Outcome], Awaitable[Outcome]]
    ) -> None:
        self._held = held
        self._refresh_outcome = refresh_outcome
        self._journal = journal
        self._table = journal.table
        self._clock = clock

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if call.tool.effect == "read" and not call.options.idempotency_key:
            return proceed(call)
        return self._run_once(call, proceed)

    def after_approval(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """Checks again after the approval stage, since an identical held call may have been approved meanwhile."""
        return self._check_again(call, proceed) if call.identical_hold else proceed(call)

    async def _check_again(self, call: Call, proceed: Proceed) -> Outcome:
        if earlier := await self._by_repeat(call):
            return earlier
        if call.hold_reason:
            raise CallError("conflict", f"Not run, because {call.hold_reason}. Check before trying again.")
        return await proceed(call)

    async def _run_once(self, call: Call, proceed: Proceed) -> Outcome:
        if call.options.idempotency_key and (earlier := await self._by_key(call)):
            return earlier
        if call.tool.effect != "read" and not call.decision and (earlier := await self._by_repeat(call)):
            return earlier
        is_abandoned_with_key = call.abandoned and call.options.idempotency_key and not call.decision
        was_not_run = is_abandoned_with_key and await self._table.was_not_run(call)
        outcome = Outcome.failure(caller_left_error()) if was_not_run else await outcome_or_failure(call, proceed)
        if not self._journal.has_entry(call) and await self._held.withdraw_if_duplicate(call, outcome):
            return await self._run_once(call, proceed)
        if self._journal.has_entry(call):
            final = await self._final_statements(call, outcome)
            call.writes += final
        self._held.record_hold(call, outcome)
        return outcome

    async def _final_statements(self, call: Call, outcome: Outcome) -> list[Statement]:
        """Returns the statements that store the outcome, or that delete the entry if nothing ran."""
        # A paused plan recognises its own repeats, but not the repeats of a tool that fell back to the plan.
        begun = call.fell_back and any(step.executed == "yes" for step in outcome.steps)
        if (outcome.executed == "no" and not begun) or (call.tool.effect == "read" and call.outage):
            return [
                self._table.forget(call.trace_id),
                *([self._table.record_not_run(call)] if call.options.idempotency_key else []),
            ]
        sign(call, outcome)
        state = EntryState.UNKNOWN if outcome.executed == "unknown" else EntryState.ANSWERED
        return await self._table.store_outcome(call, outcome, state)

    async def _by_key(self, call: Call) -> Outcome | None:
        """Returns the outcome of the call that has this key, waiting if need be, or None once the key is reserved."""
        poll = _RepeatPoll(call)
        while entry := await self._journal.claim(call):
            if not call.has_fingerprint(entry.fingerprint):
                raise key_reused()
            if not entry.state.is_running:
                outcome = await self._table.collect(entry.trace_id, only_if_undelivered=False) or _unknown_outcome()
                return await self._replayed(call, entry, outcome, KEY_USED)
            if not await self._journal.recover(entry):
                await poll.wait()
        return None

    async def _after_disconnects(self, call: Call, entries: list[Entry]) -> list[Entry]:
        """Returns the entries of identical calls, after a brief wait on those that are open in another process.

        A repeat can arrive here before the other process notices that the first call's caller has gone.
        """
        polling, awaited = Polling(), None
        while True:
            unclear = {
                each.trace_id for each in entries if self._journal.is_open_elsewhere(each) and not each.undelivered
            }
            awaited = unclear if awaited is None else awaited & unclear
            if not awaited or call.options.idempotency_key or polling.waited > _DISCONNECT_SECONDS:
                return entries
            await polling.wait()
            entries = await self._table.find_identical(call)

    async def _by_repeat(self, call: Call) -> Outcome | None:
        """Returns the undelivered outcome of an identical write, or None if the call is to go on.

        This sets `call.hold_reason` if an identical write may have run and its outcome cannot answer the call.
        """
        poll = _RepeatPoll(call)
        stale: list[Entry] = []
        while entries := await self._table.find_identical(call):
            entries = await self._after_disconnects(call, entries)
            if any([await self._journal.recover(entry) for entry in entries]):
                continue
            # A new key says that this is a new operation, so it takes no other call's outcome.
            repeated = [] if call.options.idempotency_key else entries
            undelivered = [
                entry for entry in repeated if self._journal.is_abandoned(entry) and _answers_for(call, entry)
            ]
            if undelivered and call.abandoned:
                raise caller_left_error()
            stale = [each for each in undelivered if await self._is_stale(call, each)]
            undelivered = [each for each in undelivered if each not in stale]
            for entry in undelivered:
                if entry.state.has_outcome and (outcome := await self._journal.adopt(call, entry)):
                    return await self._replayed(call, entry, outcome, UNDELIVERED)
            starting = [
                await self._held.may_be_starting(call, entry) for entry in repeated if entry.state is EntryState.HELD
            ]
            # If another repeat took the outcome first, it becomes undelivered again should that caller leave too.
            if not (
                any(starting) or any(entry.state not in (EntryState.UNKNOWN, EntryState.HELD) for entry in undelivered)
            ):
                break
            await poll.wait()
        if call.tool.idempotency == "safe" or call.tool.spec.repeats == "run":
            return None
        is_lost = answer_was_lost.get() and not above(call)
        if is_lost or (entries and any(entry.state is EntryState.UNKNOWN for entry in entries)):
            call.hold_reason = "an identical call in the last ten minutes may already have taken effect"
        elif entries and stale:
            call.hold_reason = overtaken(self._clock.now() - stale[-1].ran)
        elif call.caller.key_scope != call.caller.scope and await self._is_in_doubt_elsewhere(call):
            call.hold_reason = "an identical call from another connection with this key may already have taken effect"
        return None

    async def _is_in_doubt_elsewhere(self, call: Call) -> bool:
        """Says whether another MCP session of the key made an identical write, and never learnt how that ended.

        This may be the same client after it reconnected, or another window, so the other outcome cannot answer it.
        """
        entries = await self._table.find_in_other_sessions(call)
        if any([await self._journal.recover(entry) for entry in entries]):
            entries = await self._table.find_in_other_sessions(call)
        is_new = bool(call.options.idempotency_key)
        return any(
            entry.state is EntryState.UNKNOWN or (self._journal.is_abandoned(entry) and not is_new) for entry in entries
        )

    async def _is_stale(self, call: Call, entry: Entry) -> bool:
        """Says whether the caller has made another write since the entry was sent.

        After another write, nobody can tell a retry from a new call, and the old outcome may no longer be true.
        """
        was_sent = entry.state is EntryState.SENT or entry.state.has_outcome
        return was_sent and await self._table.is_overtaken(call, entry.trace_id, entry.sent_ns)

    async def _replayed(self, call: Call, entry: Entry, outcome: Outcome, why: str) -> Outcome:
        call.replay_of = entry.trace_id
        current = await self._refresh_outcome(outcome)
        if current is not outcome and current.ok and current.data is not None:
            # An approval's outcome is stored with its view, and this call makes its own.
            current.text, current.handle = "", None
        call.caveats.insert(0, replayed(current, self._clock.now() - entry.ran, why))
        if outcome.tool not in (None, call.tool.name) and all(each.kind != "fallback" for each in current.caveats):
            call.caveats.append(Caveat("fallback", f"It came from the fallback {outcome.tool}."))
        return current


class _RepeatPoll(BoundedPoll):
    """Waits for an earlier identical call to end.

    A call that could be given a task waits in the rejoin stage instead, since the earlier call may become a task.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._call = call

    async def wait(self) -> None:
        if may_rejoin(self._call):
            raise UnderWay
        await super().wait()


def overtaken(seconds: float) -> str:
    """Returns the reason for holding the repeat of an undelivered write that another write has followed."""
    return f"an identical call was made {ago(seconds)}, before your latest write, and this would run it a second time"


def _answers_for(call: Call, entry: Entry) -> bool:
    """Says whether the entry's outcome may answer the call.

    A tool that is safe to repeat runs afresh, unless the earlier call was approved: its outcome saves a second
    approval.
    """
    return call.tool.idempotency != "safe" or entry.trace_id.endswith(".approval")


def key_reused() -> CallError:
    """Returns the error for an idempotency key that was first used with another tool or other arguments."""
    return CallError("conflict", "This idempotency key was used for a different call. Use a new key.")


def _unknown_outcome() -> Outcome:
    message = "Reach stopped while this call was under way. It may have taken effect: check before trying again."
    return Outcome.failure(CallError("outcome_unknown", message, executed="unknown"))
