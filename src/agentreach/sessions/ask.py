"""From a sentence to a call."""

from typing import TYPE_CHECKING

from agentreach.core.outcome import Outcome

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


async def ask(session: "Session", text: str, *, hint: str | None, budget: int | None) -> Outcome:
    raise NotImplementedError
