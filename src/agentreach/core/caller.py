"""Who is calling. Only the host decides this, and no part of it comes from the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.tool import Tool

if TYPE_CHECKING:
    from agentreach.core.nesting import Frame


class Link(NamedTuple):
    """One running tool through which a call came, and who had called that tool."""

    tool: str
    trace_id: str
    agent: str | None
    session: str | None
    hosted: bool


@dataclass(slots=True, weakref_slot=True)
class Caller:
    """The agent and session on whose behalf a call is made."""

    agent: str | None = None
    """None is the program's owner, who is granted every tool."""
    session: str | None = None
    """None where a bare key is used, which many users may share."""
    hosted: bool = True
    """False for a session that a client named for itself, which is never the host's session of the same id."""
    context: Mapping[str, Any] = field(default_factory=dict)
    above: tuple[Link, ...] = ()
    """For a session that a tool was given, the calls that led to it, outermost first."""
    frame: "Frame | None" = None
    """The running tool that was given this session."""
    holder: Literal["host", "agent", "user"] = "user"
    """Who makes the requests: the host or an operator, whoever has the agent's key, or one user of the agent."""
    scope: str = field(init=False)
    """Owns this caller's handles, variables, held calls and idempotency keys."""

    def __post_init__(self) -> None:
        self.scope = codec.as_json([self.agent, self.session, self.hosted or self.session is None])


class Access(Protocol):
    """What each caller may see. The `access` package implements this for the packages below it."""

    def visible(self, caller: Caller) -> Mapping[str, Tool]:
        """Returns the granted tools by name, as one object until the catalogue changes, so it can key a cache."""

    def allows(self, caller: Caller, tool: Tool) -> bool:
        """Returns whether the tool, or passthrough entry, is granted to the caller."""

    def input_for(self, caller: Caller, tool: Tool) -> JsonObject:
        """Returns the input schema that the model is shown, without the arguments that are bound or not allowed."""
