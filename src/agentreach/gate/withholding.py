"""What a delegate's approved call gave is for the delegate: an agent above it may have no grant to read that."""

from msgspec.structs import replace

from agentreach.core.caller import Caller
from agentreach.core.caveats import Caveat, merged, messages, unquoted
from agentreach.core.outcome import Outcome


def recipient(outcome: Outcome, caller: Caller) -> str | None:
    """The agent whose call this outcome answers: `caller`, or one above it, as when a plan goes on."""
    trace_id = outcome.trace_id or ""
    return next((link.agent for link in caller.above if not trace_id.startswith(f"{link.trace_id}.")), caller.agent)


def shown_to(agent: str | None, outcome: Outcome, caller: Caller) -> Outcome:
    """`caller` made the held call. Any agent but the recipient learns only how it ended, and what is still held."""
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
