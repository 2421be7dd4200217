"""Wording a held call as an `Outcome`, in each of its states.

The result of a delegate's approved call is only for the delegate, since an agent above may have no grant to read it.
"""

import logging

from msgspec.structs import replace

from agentreach.core.caller import Caller
from agentreach.core.caveats import Caveat, merged, messages, unquoted
from agentreach.core.errors import REJECTED, CallError, Executed, StoreError
from agentreach.core.outcome import Outcome, Task
from agentreach.storage.approvals import ApprovalTable, StoredApproval


def recipient(outcome: Outcome, caller: Caller) -> str | None:
    """Returns the agent whose call this outcome answers: `caller`, or an agent above, as when a plan goes on."""
    trace_id = outcome.trace_id or ""
    return next((link.agent for link in caller.above if not trace_id.startswith(f"{link.trace_id}.")), caller.agent)


def shown_to(agent: str | None, outcome: Outcome, caller: Caller) -> Outcome:
    """Returns the outcome of `caller`'s held call as `agent` may see it.

    Any agent but the recipient learns only how the call ended, and what is still held.
    """
    ran = outcome.trace_id and (outcome.executed != "no" or outcome.steps)
    if not (ran and caller.above) or agent in (None, recipient(outcome, caller)):
        return outcome
    notice = f"The result is for the agent that made the call. An operator can read it, under {outcome.trace_id}."
    own = [warning for warning in outcome.warnings if warning not in messages(outcome.caveats)]
    caveats = merged(unquoted(outcome.caveats), [Caveat("hidden", notice)])
    warnings = list(dict.fromkeys([*own, *messages(caveats)]))
    if held := outcome.approval:
        how = f"Work has gone on, and {held.tool} now needs approval {held.id}. You cannot approve it: tell the user."
    else:
        how = f"{outcome.tool} {'failed' if outcome.error else 'ran'}."
    return replace(
        outcome,
        data=None,
        text="\n".join([how, *warnings]),
        media=[],
        handle=None,
        error=outcome.error and replace(outcome.error, message=f"{how} {notice}"),
        steps=[step for step in outcome.steps if step.approval],
        warnings=warnings,
        caveats=caveats,
    )


def current_outcome(hold: StoredApproval) -> Outcome:
    """Returns a held call's stored outcome, or else an outcome that describes the approval's state."""
    if hold.outcome:
        return hold.outcome
    if hold.state == "pending":
        return waiting(hold)
    if hold.state == "expired":
        return expired()
    if hold.state == "rejected":
        return Outcome.refusal(CallError("forbidden", f"{REJECTED}. It did not run."))
    return Outcome(status="pending", task=Task(hold.id, "working"), text="Approved, and running.")


async def refresh_outcome(table: ApprovalTable, outcome: Outcome) -> Outcome:
    """Replaces a stored outcome that asks for an approval with what became of that approval."""
    begun, asked = None, outcome
    while outcome.approval and (hold := await table.get(outcome.approval.id)) and hold.state != "pending":
        begun = begun or (outcome.tool if outcome.executed == "yes" or outcome.steps else None)
        caller = hold.call.caller()
        outcome = shown_to(recipient(asked, caller), current_outcome(hold), caller)
    if begun and outcome.error and outcome.error.executed == "no" and not outcome.steps:
        message = f"{begun} ran in part. Of the call that it left held: {outcome.error.message}"
        return Outcome.refusal(CallError(outcome.error.code, message, executed="yes"))
    return outcome


def waiting(hold: StoredApproval) -> Outcome:
    """Returns the outcome that tells a model that its call needs approval, and who can give approval."""
    role = hold.call.approver
    who = f"an operator with the role '{role}'" if role else "a person"
    outcome = Outcome(
        status="needs_approval",
        approval=hold.approval(),
        text=(
            f"Not run: {hold.call.tool} needs approval from {who}, because {hold.call.reason}. "
            f"You cannot approve it. Tell the user that it is waiting for approval ({hold.id})."
        ),
    )
    outcome.add_caveats(hold.call.caveats)
    return outcome


def expired() -> Outcome:
    """Returns the outcome of a call whose approval expired."""
    return Outcome.refusal(
        CallError("not_found", "The approval expired, and the call did not run. Make the call again.")
    )


def store_down(error: StoreError, executed: Executed) -> Outcome:
    """Logs a failure of the store, and returns the outcome of a request about a held call or a task that met it."""
    logging.getLogger("agentreach").error("%s", error)
    message = "Reach cannot use its store just now. Ask again with the same id, and do not make the call anew."
    return Outcome.refusal(CallError("internal", message, executed=executed, retry_after=1))
