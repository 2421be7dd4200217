"""What the model reads about how a call ended, apart from its result."""

from math import ceil

from agentreach.core import cards
from agentreach.core.caveats import messages
from agentreach.core.outcome import Error, Outcome
from agentreach.results.budget import Budget

_LEAST_FOR_A_CAVEAT = 100
"""Tokens. Only a back end's own words, such as a command's stderr, are longer than this."""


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


def warnings_within(outcome: Outcome, room: Budget) -> str:
    """Shortens the warnings to fit `room`, except that every caveat is shown even if that takes more."""
    if room.holds(whole := warnings(outcome)):
        return whole
    caveats = messages(outcome.caveats)
    share = room.of(max(room.tokens / (len(caveats) or 1), _LEAST_FOR_A_CAVEAT))
    shown = "\n".join(share.clip(f"Warning: {message}") for message in caveats)
    others = "\n".join(f"Warning: {warning}" for warning in outcome.warnings if warning not in caveats)
    return "\n".join(filter(None, (shown, room.after(shown).clip(others))))


def with_caveats(outcome: Outcome) -> str:
    """Gives the outcome's text, followed by each caveat that the text does not show yet, whole or shortened."""
    lacking = [message for message in messages(outcome.caveats) if message[:_LEAST_FOR_A_CAVEAT] not in outcome.text]
    return "\n".join([outcome.text, *(f"Warning: {message}" for message in lacking)])


def _error(error: Error) -> str:
    # Before the message, which a small budget may cut.
    doubt = ", and the call may have taken effect" if error.executed == "unknown" else ""
    wait = f", retry after {ceil(error.retry_after)} s" if error.retry_after else ""
    return f"Error ({error.code}{doubt}{wait}): {error.message}"
