"""Putting held calls to the host's callback, for embedded and remote sessions alike."""

import inspect
from collections.abc import Awaitable, Callable

from agentreach.core.outcome import Approval, Outcome

OnApproval = Callable[[Approval], bool | Awaitable[bool | None] | None]
"""Asks a person about a held call: True approves, False rejects, and None leaves it held."""


async def ask_callback(outcome: Outcome, ask: OnApproval, decide: Callable[[str, bool], Awaitable[Outcome]]) -> Outcome:
    """Asks the host's callback about a held call, and returns the outcome that follows from the answer.

    A call that needs an operator's role is left held.

    Args:
        outcome: The outcome, which may ask for approval.
        ask: The host's callback.
        decide: Approves or rejects the approval with an id, and returns the call's outcome.
    """
    # A fallback's own approval can follow the first.
    while outcome.approval and not outcome.approval.approver:
        answer = ask(outcome.approval)
        verdict = await answer if inspect.isawaitable(answer) else answer
        if verdict is None:
            break
        outcome = await decide(outcome.approval.id, verdict is True)
    return outcome
