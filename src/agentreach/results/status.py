"""What the model reads about how a call ended, apart from its result."""

from math import ceil

from agentreach.core import cards
from agentreach.core.outcome import Error, Outcome


def describe(outcome: Outcome) -> str:
    """For every status but `ok`. A stage's own text stands, unless an error must be told first."""
    if outcome.text and not outcome.error:
        return outcome.text
    lines = [_error(outcome.error)] if outcome.error else []
    if outcome.text and outcome.text not in lines[0]:
        lines.append(outcome.text)
    if outcome.missing:
        lines.append(f"Ask the user for: {', '.join(outcome.missing)}.")
    if outcome.candidates:
        lines += ["Tools that may fit:", cards.lines(outcome.candidates)]
    if outcome.task:
        lines.append(f"Task {outcome.task.id} is {outcome.task.state}. Ask for its result with get_task.")
    if outcome.approval:
        lines.append(f"Not run: waiting for approval {outcome.approval.id}. Tell the user.")
    return "\n".join(lines) or f"The call ended as {outcome.status}."


def warnings(outcome: Outcome) -> str:
    return "\n".join(f"Warning: {warning}" for warning in outcome.warnings)


def _error(error: Error) -> str:
    # Before the message, which a small budget may cut.
    doubt = ", and the call may have taken effect" if error.executed == "unknown" else ""
    wait = f", retry after {ceil(error.retry_after)} s" if error.retry_after else ""
    return f"Error ({error.code}{doubt}{wait}): {error.message}"
