"""The caveat that keeps an earlier call's outcome from passing for a fresh one, and its place in the text."""

from agentreach.core.caveats import Caveat
from agentreach.core.outcome import Outcome
from agentreach.text.plurals import counted


def replayed(outcome: Outcome, seconds: float, why: str, *, what: str = "call") -> Caveat:
    """Words the caveat for an outcome that is given again.

    Args:
        outcome: The earlier outcome, which says whether the call ran and whether it has ended.
        seconds: How long ago that was.
        why: A sentence that says why the earlier outcome is given.
        what: What to call the thing that was repeated.
    """
    if outcome.status in ("pending", "needs_approval", "needs_auth"):
        return Caveat("replayed", f"This {what} already started {ago(seconds)}, and nothing ran now. {why}")
    ran = "already ran" if outcome.executed == "yes" else "was already made"
    advice = "Repeat it only if it should happen again."
    return Caveat("replayed", f"This {what} {ran} {ago(seconds)}, and nothing ran now. {why} {advice}")


def ago(seconds: float) -> str:
    """Words a time in the past, as in `12 seconds ago`."""
    return f"{counted(max(round(seconds), 0), 'second')} ago"


def notices(outcome: Outcome) -> list[str]:
    """Gives the sentences that an outcome's text must begin with: that it, or one of its steps, was replayed.

    A replayed input is left to the other warnings, since the call that took the input did run.
    """
    replays = [each for each in outcome.caveats if each.kind == "replayed" and (outcome.steps or not each.source)]
    return [each.message for each in sorted(replays, key=lambda each: each.source is not None)]


def announce(outcome: Outcome, caveat: Caveat) -> None:
    """Adds the caveat to an outcome that already has its text, and begins that text with it."""
    outcome.add_caveats([caveat])
    outcome.text = f"{caveat.message}\n{outcome.text}".rstrip("\n")
