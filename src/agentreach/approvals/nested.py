"""Passes held calls that a tool or an agent made through its scoped session up to a person.

The held call's result is the delegate's, and the agents above may have no grant to read it. They and their hosts learn
only whether it succeeded, with a warning and no `data`. The owner's session gets it whole, and so does an operator, who
can ask `GET /v1/tasks/{id}` with the approval's id.

Approval does not resume the delegate. The outcome has a warning that says so, and tells the caller to ask again for
only the work that remains. In a plan, the last held call's result, or null where it is kept back, becomes the step's,
with that warning, and the plan goes on under its own caller's grants. A write that takes that result, directly or
through other steps, is held too. What a delegate left held is rejected if it is cancelled or times out, or if its
task's process dies.

In the outcome that is passed up, `approval` is the held call, whose `agent` is the delegate and whose `within` names
the tools through which the call came. `steps` has every held call, and `data` has what the delegate answered. Only the
top caller's host or an operator can decide, also after a restart. Approval runs the held call and answers with its
outcome, or with the next held call if there is one. After a rejection or a failure, the others stay held.
"""

from agentreach.approvals.outcomes import waiting
from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.nesting import Frame
from agentreach.core.outcome import Outcome, StepReport
from agentreach.storage.approvals import ApprovalTable, StoredApproval
from agentreach.storage.store import Store


class NestedApprovals:
    """Reports, orders and withdraws the held calls that were made inside another call."""

    def __init__(self, store: Store) -> None:
        self._table = ApprovalTable(store)

    async def outcome(self, frame: Frame, own: Outcome) -> Outcome | None:
        """Returns an outcome that reports the calls that a tool left held, whatever the tool itself answered."""
        if not (holds := await self._pending(frame)):
            return None
        tool = frame.call.tool
        said = f"failed: {own.error.message}" if own.error else f"answered: {codec.as_text(own.data)}"
        lines = [
            f"{tool.name} ran, but its work is not complete. Do not call it again for this: approval runs the held "
            f"call by itself, and does not resume {tool.name}."
        ]
        lines += [*(waiting(hold).text for hold in holds), f"{tool.name} {said}"]
        return Outcome(
            status="needs_approval",
            data=own.data,
            text="\n".join(lines),
            approval=holds[0].approval(),
            steps=_reports(holds),
            tool=tool.name,
            version=tool.version,
            trace_id=frame.call.trace_id,
        )

    async def in_turn(self, run: Proceed, approved: Call) -> Outcome:
        """Runs an approved call. If its agent left others held, the next is put to the person, as in a plan."""
        outcome, links = await run(approved), approved.caller.above
        # A step of the delegate's own plan must give that plan its result.
        if not (links and outcome.ok) or approved.position.is_step:
            return outcome
        others = _hosts_first([hold for hold in await self._table.pending() if hold.call.above[:1] == links[:1]])
        if not others:
            return outcome
        following = waiting(others[0])
        following.text = f"{outcome.tool} ran. {outcome.text}\n{following.text}"
        following.data, following.warnings, following.steps = outcome.data, outcome.warnings, _reports(others)
        following.add_caveats(outcome.caveats)
        following.tool, following.trace_id = links[0].tool, outcome.trace_id
        return following

    async def withdraw(self, frame: Frame) -> None:
        """Withdraws the calls that a cancelled tool left held, so that nobody is asked to approve part of its work."""
        for hold in await self._pending(frame):
            await self._table.withdraw(hold.id, "delegation", f"{frame.call.tool.name} was stopped")

    async def _pending(self, frame: Frame) -> list[StoredApproval]:
        holds = [await self._table.get(id) for id in list(frame.held)]
        return _hosts_first([hold for hold in holds if hold and hold.state == "pending"])


def _hosts_first(holds: list[StoredApproval]) -> list[StoredApproval]:
    """Puts first the approvals that the host may decide, so that an approval for an operator does not hide them."""
    return sorted(holds, key=lambda hold: hold.call.approver is not None)


def _reports(holds: list[StoredApproval]) -> list[StepReport]:
    return [StepReport(hold.id, hold.call.tool, "needs_approval", approval=hold.approval()) for hold in holds]
