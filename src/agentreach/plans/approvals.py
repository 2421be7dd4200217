"""Approvals for calls that may be steps of a plan. Every interface then gets the plan's outcome, not the step's."""

from collections.abc import Awaitable, Callable
from functools import partial

from agentreach.approvals.approver import Approver
from agentreach.approvals.outcomes import shown_to
from agentreach.approvals.service import ApprovalService
from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome, Task
from agentreach.plans.service import Plans
from agentreach.storage.store import Store

Refuse = Callable[[Call, CallError], Awaitable[Outcome]]

_ENDED_WITHIN = 3.0
"""A sweep may be ending an expired plan at this very moment."""


class PlanApprovalService(ApprovalService):
    """An approval service that resumes or ends a plan when one of the plan's steps is decided."""

    def __init__(self, plans: Plans, store: Store, run: Proceed, refuse: Refuse) -> None:
        self._paused = plans.paused
        self._refuse_alone = refuse
        super().__init__(store, partial(self._approved, run), self._rejected)

    async def _answer(self, id: str, approve: bool, decider: Approver, reason: str) -> Outcome:
        outcome = await super()._answer(id, approve, decider, reason)
        expired = outcome.error and outcome.error.code == "not_found" and not outcome.trace_id
        return await self._shown(id, decider, await self._of_plan(id, decider, outcome) if expired else outcome)

    async def _status(self, id: str, asker: Approver) -> Outcome:
        return await self._shown(id, asker, await self._of_plan(id, asker, await super()._status(id, asker)))

    async def _shown(self, id: str, asker: Approver, outcome: Outcome) -> Outcome:
        hold = await self._table.get(id) if outcome.trace_id else None
        return shown_to(asker.host_of.agent, outcome, hold.call.caller()) if hold and asker.host_of else outcome

    async def _received(self, outcome: Outcome) -> None:
        await super()._received(outcome)
        if outcome.steps and outcome.trace_id:
            await self._paused.table.set_undelivered(outcome.trace_id, False)

    async def _approved(self, run: Proceed, call: Call) -> Outcome:
        if call.position.steps and (outcome := await self._paused.resume(call, run)):
            return outcome
        if not call.position.is_step:
            return await run(call)
        ended = CallError("conflict", "This call was a step of a plan that has ended, so it did not run.")
        return await self._refuse_alone(call, ended)

    async def _rejected(self, call: Call, error: CallError) -> Outcome:
        def refuse(call: Call) -> Awaitable[Outcome]:
            return self._refuse_alone(call, error)

        return (await self._paused.resume(call, refuse) if call.position.steps else None) or await refuse(call)

    async def _of_plan(self, id: str, asker: Approver, own: Outcome) -> Outcome:
        """Returns the plan's current outcome if the held call is a step, and otherwise the call's own outcome."""
        hold = await self._table.get(id)
        if not (hold and asker.sees(hold) and own.status != "pending" and (within := hold.call.plan_position().steps)):
            return own
        row = await self._paused.wait_until_idle(within[0][0], patience=_ENDED_WITHIN if hold.state == "expired" else 0)
        if row is None:
            return own
        if row.state == "running":
            running = Outcome(status="pending", task=Task(id, "working"), text="The plan is running.")
            return own if hold.state == "pending" else running
        plan = await self._paused.load(row.id)
        awaited = any(approval.id == id for approval in plan.held())
        # An agent's call that was decided while the agent still ran has an outcome of its own.
        if hold.outcome and not (awaited or own.steps or hold.call.plan_position().is_step):
            return own
        if awaited and own.error and not own.steps:
            # The process that had the decision died before it took the plan.
            await self._paused.end(row, own.error)
            return await self._of_plan(id, asker, own)
        if asker.is_caller:
            await self._paused.table.set_undelivered(plan.id, False)
        outcome = self._paused.outcome(plan)
        if plan.view:
            outcome.text, outcome.handle = plan.view
        if hold.state == "pending":
            outcome.approval = hold.approval()
        return outcome
