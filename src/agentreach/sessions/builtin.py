"""A tool that Reach itself offers to the model."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


@dataclass(frozen=True)
class Builtin:
    name: str
    description: str
    input: JsonObject
    read_only: bool
    run: Callable[["Session", Call], Awaitable[Outcome]]
    """Gets the model's call to this tool, with its arguments valid under `input`. It may raise CallError."""
