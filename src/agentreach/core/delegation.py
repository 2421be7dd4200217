"""What an agent that is called as a tool is given, and how adapters come by it."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from msgspec import Struct

from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.nesting import Frame
from agentreach.core.outcome import Outcome

_INPUT = {
    "type": "object",
    "properties": {
        "goal": {"type": "string", "minLength": 1, "description": "What the agent is to do, in a few sentences"},
        "constraints": {"type": "array", "items": {"type": "string"}},
        "expected_output": {"type": "string"},
        "data": {
            "type": "object",
            "additionalProperties": True,
            "description": 'What it may read, of any size, by name: {"logs": {"$from": "search_logs_1"}}',
        },
    },
    "required": ["goal"],
}

AGENT_DEFAULTS: JsonObject = {"input": _INPUT, "timeout": 120, "task": {"wait": 10}}
"""An agent is a task, so that any caller can answer its questions and cancel it."""


class Brief(Struct, frozen=True):
    """All that a delegate is told. A function with a parameter of this type is an agent."""

    goal: str
    constraints: list[str] = []
    expected_output: str = ""
    data: dict[str, str] = {}
    """The shape of each value that it may read, by the name of its variable in the delegate's session."""
    sender: str | None = None
    """The calling agent."""
    request: str = ""
    """What the caller's own user last asked for."""

    @property
    def text(self) -> str:
        """For the delegate's model."""
        sections = {
            "Goal": self.goal,
            "Constraints": "".join(f"\n- {constraint}" for constraint in self.constraints),
            "Expected output": self.expected_output,
            "Data": "".join(f"\n- {name}: {shape}" for name, shape in self.data.items()),
            "From": self.sender,
            "The user's request": self.request,
        }
        return "\n".join(
            f"{title}:{'' if said[0] == chr(10) else ' '}{said}" for title, said in sections.items() if said
        )


class Delegator(Protocol):
    """What an adapter needs of the engine to run an agent, or a tool that calls other tools."""

    async def brief(self, call: Call, *, remote: bool = False) -> Brief:
        """Assembles the call's brief, and files it in the audit row and the caller's variables.

        Args:
            call: The call to the agent.
            remote: Whether another party runs the agent. It is then not told of the user's earlier requests.
        """

    async def scoped_session(self, frame: Frame, data: JsonObject, work: Callable[[Any], Awaitable[Json]]) -> Outcome:
        """Runs `work` with a session that lasts only as long as the tool's call.

        Args:
            frame: The tool's call, and the record of the calls that it makes.
            data: The variables that the session starts with.
            work: Takes the session, and returns the tool's result.
        """
