"""Putting held calls to the host's callback, for embedded and remote sessions alike."""

import inspect
from collections.abc import Awaitable, Callable

from agentreach.core.outcome import Approval, Outcome

OnApproval = Callable[[Approval], bool | Awaitable[bool | None] | None]
"""Asks a person about a held call: True approves, False rejects, and None leaves it held."""


async def ask_callback(outcome: Outcome, ask: OnApproval, decide: Callable[[str, bool], Awaitable[Outcome]]) -> Outcome:
    # A fallback's own approval can follow the first.
    while outcome.approval and not outcome.approval.approver:
        answer = ask(outcome.approval)
        verdict = await answer if inspect.isawaitable(answer) else answer
        if verdict is None:
            break
        outcome = await decide(outcome.approval.id, verdict is True)
    return outcome
