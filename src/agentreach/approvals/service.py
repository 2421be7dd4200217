"""Deciding on a held call, and running an approved call exactly once.

On approval the call meets the grants and context as they are then, and runs in the process that held it, if that
process still lives. A second decision gets `conflict`, whose `executed` says whether the held call ran.

The audit says who decided, through what, when and why, for rejections too. Over REST, a host's `by` names the person
that it decides for, and the audit has that as `on_behalf_of`. On a config file, `reach approvals approve ID --as NAME`
decides as an operator. An `on_approval` callback returns `True`, `False`, or `None` to leave the call held.

When the decision comes from elsewhere, the caller gets the outcome from `session.task(id)`, from `GET /v1/tasks/{id}`,
or from its next identical call within ten minutes.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentreach.approvals.approver import Approver
from agentreach.approvals.outcomes import current_outcome, expired, refresh_outcome, store_down
from agentreach.core.call import Call, Decision, Proceed
from agentreach.core.caveats import Caveat
from agentreach.core.codec import storable
from agentreach.core.errors import REJECTED, CallError, StoreError
from agentreach.core.outcome import Outcome, Task
from agentreach.idempotency.table import JournalTable
from agentreach.results.replays import announce, replayed
from agentreach.storage.approvals import TOPIC, ApprovalTable, HeldCall, StoredApproval
from agentreach.storage.sessions import SessionTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

_POLL_SECONDS = 0.05


class ApprovalService:
    """Lists held calls, records decisions on them, and runs the approved calls."""

    def __init__(self, store: Store, run: Proceed, refuse: Callable[[Call, CallError], Awaitable[Outcome]]) -> None:
        self._store = store
        self._run = run
        self._refuse = refuse
        self._table = ApprovalTable(store)
        self._sessions = SessionTable(store)
        self._journal = JournalTable(store)
        self._background = Background()
        store.signals.listen(TOPIC, self._take_over_approved)

    async def pending(self) -> list[StoredApproval]:
        """Returns the approvals that await a decision."""
        return await self._table.pending()

    async def decide(self, id: str, approve: bool, decider: Approver, reason: str = "") -> Outcome:
        """Approves or rejects a held call, and returns the call's outcome.

        Once approved, the call runs to its end even if the approver leaves.

        Args:
            id: The approval's id.
            approve: True approves the call, and False rejects it.
            decider: Who decides.
            reason: Why, for the audit. The caller is also told the reason for a rejection.
        """
        try:
            outcome = await self._answer(id, approve, replace(decider, is_caller=False), reason)
        except StoreError as error:
            # The decision may have been committed, and another process may have acted on it.
            return store_down(error, "unknown" if approve else "no")
        if decider.is_caller:
            with suppress(StoreError):
                await self._received(outcome)
                if outcome.trace_id and _has_run(outcome):
                    await self._table.deliver(id)
        return outcome

    async def status(self, id: str, asker: Approver) -> Outcome:
        """Says what has become of a held call. An outcome that its caller has had before is marked as replayed."""
        outcome = await self._status(id, asker)
        is_again = asker.is_caller and _has_run(outcome) and not await self._table.deliver(id)
        if is_again and (hold := await self._table.get(id)) and hold.decision:
            seconds = self._store.clock.now() - hold.decision.at
            announce(outcome, replayed(outcome, seconds, "You have been given this outcome before."))
        return outcome

    async def _status(self, id: str, asker: Approver) -> Outcome:
        hold = await self._table.get(id)
        if hold is None or not asker.sees(hold):
            return _not_found(id)
        if hold.outcome:
            if asker.is_caller:
                await self._received(hold.outcome)
            return await self.refresh_outcome(hold.outcome)
        under_way = hold.state in ("approved", "running")
        return (await self._orphaned(hold) if under_way else None) or current_outcome(hold)

    def refresh_outcome(self, outcome: Outcome) -> Awaitable[Outcome]:
        """Replaces a stored outcome that asks for an approval with what became of that approval."""
        return refresh_outcome(self._table, outcome)

    async def close(self) -> None:
        """Waits for the approved calls that are running."""
        await self._background.drain()

    async def _answer(self, id: str, approve: bool, decider: Approver, reason: str) -> Outcome:
        try:
            await self._store.database.recheck()
            hold = await self._table.get(id)
        except StoreError as error:
            return store_down(error, "no")
        if hold is None or not decider.sees(hold):
            return _not_found(id)
        if not decider.may(hold, approve):
            role = hold.call.approver or "approver"
            return Outcome.refusal(
                CallError("forbidden", f"Only an operator with the role '{role}' may decide on this call.")
            )
        decision = Decision(id, approve, decider.name, decider.via, self._store.clock.now(), reason)
        if decider.on_behalf_of:
            decision.on_behalf_of = decider.on_behalf_of
        return await asyncio.shield(self._background.spawn(self._decide(hold, decision, decider)))

    async def _decide(self, hold: StoredApproval, decision: Decision, decider: Approver) -> Outcome:
        database = self._store.database
        # The process that held the call runs it while it lives: it may have tools or state that others lack.
        runner = hold.process if await database.alive(hold.process) else database.process
        if not await self._table.decide(decision, "approved" if decision.approved else "rejected", runner):
            current = await self._table.get(hold.id)
            if current is None or current.state == "expired":
                return expired()
            return _already_decided(current)
        hold.decision = decision
        if not decision.approved:
            because = f": {decision.reason}" if decision.reason else ""
            error = CallError("forbidden", f"{REJECTED}{because}. It did not run. Do not try it again unasked.")
            outcome = await self._refuse(await self._resumed(hold), error)
            await self._table.finish(hold.id, outcome, "rejected")
            return outcome
        if runner == database.process and await self._table.take(hold.id):
            return await self._execute(hold, decider)
        return await self._wait_for(hold.id, decider)

    async def _wait_for(self, id: str, waiter: Approver) -> Outcome:
        while (outcome := await self.status(id, waiter)).task == Task(id, "working"):  # noqa: ASYNC110 (another process)
            await asyncio.sleep(_POLL_SECONDS)
        return outcome

    async def _orphaned(self, hold: StoredApproval) -> Outcome | None:
        """Handles an approved call whose process has died: runs the call if it never started, or reports it unknown."""
        if await self._store.database.alive(hold.process):
            return None
        if await self._table.take(hold.id):
            return await asyncio.shield(self._background.spawn(self._execute(hold)))
        current = await self._table.get(hold.id)
        if current and (current.outcome or current.process != hold.process):
            return None
        message = "Reach stopped while the approved call ran. It may have taken effect: check before trying again."
        return Outcome.refusal(CallError("outcome_unknown", message, executed="unknown"))

    async def _take_over_approved(self) -> None:
        for hold in await self._table.approved_here():
            if await self._table.take(hold.id):
                self._background.spawn(self._execute(hold))

    async def _execute(self, hold: StoredApproval, decider: Approver | None = None) -> Outcome:
        try:
            call = await self._resumed(hold)
        except StoreError:
            # Unfinished, the hold would look to be running for as long as this process lives.
            message = "Reach could not use its store, so the approved call did not run. Make the call again."
            await self._table.finish(hold.id, outcome := Outcome.refusal(CallError("internal", message)))
            return outcome
        if decider:
            # Progress may hold data, which is a delegate's as its result is.
            call.on_progress, call.ask_user = None if hold.call.above else decider.on_progress, decider.ask_user
        outcome = await self._run(call)
        await self._table.finish(hold.id, outcome)
        return outcome

    async def _received(self, outcome: Outcome) -> None:
        """Records that the caller has the outcome, so that the caller's next identical call is a new call.

        A task's id does not count as the outcome.
        """
        failed = outcome.error and outcome.error.code == "internal"
        if outcome.trace_id and outcome.status != "pending" and not failed:
            await self._journal.collect(outcome.trace_id, only_if_undelivered=True)

    async def _resumed(self, hold: StoredApproval) -> Call:
        """Rebuilds the held call from its snapshot, with the session's current context."""
        return resumed_call(hold.call, hold.decision, await self._sessions.context(hold.call.callers()[0]))


def resumed_call(held: HeldCall, decision: Decision | None, context: Mapping[str, Any] | None) -> Call:
    """Builds the call that runs or is refused after a decision, with its arguments frozen."""
    call = held.thaw(
        held.tool,
        held.arguments,
        context,
        decision=decision,
        version=held.version,
        charges=held.charges,
        position=held.plan_position(),
        # A task would belong to the delegate's session, which has ended.
        patient=bool(held.above),
        trace_id=f"{held.trace_id}.approval",
    )
    # Its outcome is owed until the caller has it, since the decider may leave at any moment.
    call.record.facts["approval"], call.abandoned = decision, True
    if held.fallback_of:
        call.stands_for, call.record.facts["fallback_of"] = held.stands_for, held.fallback_of
        call.caveats.append(Caveat("fallback", f"{held.tool} is the fallback of {held.fallback_of}, which failed."))
    if held.above and decision and decision.approved:
        outer = held.above[0].tool
        message = (
            f"This is the outcome of {held.tool}, and not of {outer}, which approval does not resume. "
            f"If {outer} had more to do after it, ask for only that part."
        )
        call.caveats.append(Caveat("truncated", message))
    return call


def _has_run(outcome: Outcome) -> bool:
    return outcome.status in ("ok", "error") and outcome.executed != "no"


def _not_found(id: str) -> Outcome:
    return Outcome.refusal(
        CallError("not_found", f"There is no approval '{storable(id[:100])}'. Make the call again for a new one.")
    )


def _already_decided(hold: StoredApproval) -> Outcome:
    """Returns the refusal of a second decision.

    Its `executed` describes the held call, so that an approver who lost the first answer does not think that nothing
    ran.
    """
    executed = hold.outcome.executed if hold.outcome else "no" if hold.state == "rejected" else "unknown"
    verdict = "rejected" if hold.state == "rejected" else "approved"
    message = f"This approval was already decided ({verdict}), and counts only once. Its task has the outcome."
    return Outcome.refusal(CallError("conflict", message, executed=executed))
