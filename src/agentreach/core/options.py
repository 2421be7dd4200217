"""The options that a program may give with a call."""

from collections.abc import Awaitable, Callable, Collection
from typing import TypedDict

from agentreach.core.codec import JsonObject
from agentreach.core.model import suggest
from agentreach.core.outcome import Progress


class CallOptions(TypedDict, total=False):
    """The keyword options of a session's `call`, `use`, `run` and `stream`.

    Attributes:
        intent: What the user wants to know. It shapes the view of a large result.
        budget: The most tokens of the result that the model is shown.
        decision_id: The model's own id for the call, for the audit.
        idempotency_key: A repeat with the same key gets the first call's outcome.
        save_as: A name for the result, by which later calls refer to it.
        hold: Holds the call for approval, even if its tool's own rule would let it run.
        on_progress: Receives the back end's progress.
        ask_user: Puts a back end's question (MCP elicitation params) to the user. Only an embedded session takes it.
    """

    intent: str | None
    budget: int | None
    decision_id: str | None
    idempotency_key: str | None
    save_as: str | None
    hold: bool
    on_progress: Callable[[Progress], None] | None
    ask_user: Callable[[JsonObject], Awaitable[JsonObject]] | None


OPTIONS = frozenset(CallOptions.__annotations__)
SENDABLE_OPTIONS = OPTIONS - {"on_progress", "ask_user"}
"""The options that can travel to a server in a request."""


def checked(options: CallOptions, allowed: Collection[str] = OPTIONS) -> CallOptions:
    """Returns the options, or raises TypeError for one that is not allowed.

    A `Call` has further fields, such as its approval, that only Reach may set. So keyword arguments must pass through
    here on their way into one.
    """
    for name in options:
        if name not in allowed:
            raise TypeError(f"'{name}' is not an option of this method. {suggest(name, allowed)}")
    return options
