"""The outcome of a large answer, made without holding up other calls."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentreach.core import pieces
from agentreach.core.aside import aside_for
from agentreach.core.call import Call
from agentreach.core.outcome import Outcome


async def made_aside(call: Call, make: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Also encodes its data, which the pipeline would do on the loop, not knowing how large that is."""

    def made() -> Outcome:
        outcome = make(*arguments)
        # The pipeline meets this again, and reports it.
        with suppress(RecursionError, ValueError):
            outcome.payload(pieces.encode)
        return outcome

    return await aside_for(call, made)
