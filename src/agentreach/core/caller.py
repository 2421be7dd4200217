"""Who is calling. Only the host decides this, and no part of it comes from the model."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.tool import Tool

if TYPE_CHECKING:
    from agentreach.core.grant import Grant
    from agentreach.core.nesting import Frame


MCP_SESSION = "mcp-session:"
"""Begins the id of a session that stands for one MCP connection of a shared key, such as an editor's window."""
SESSION_MARK = "s"
"""Comes before the part of a fingerprint that tells one key's MCP sessions apart. It is no hexadecimal digit."""


class Link(NamedTuple):
    """One running tool through which a call came, and who had called that tool."""

    tool: str
    trace_id: str
    agent: str | None
    session: str | None
    hosted: bool


@dataclass(slots=True, weakref_slot=True)
class Caller:
    """The agent, session and user on whose behalf a call is made."""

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
    user: str | None = None
    """The end user, as the host or a verified JWT named them. The same id in two tenants names two people."""
    tenant: str | None = None
    """The customer that the user belongs to, as the host or a verified JWT named it."""
    scope: str = field(init=False)
    """Owns this caller's handles, variables and held calls.

    It includes the user and the tenant, so nothing passes to another person who is later given the same session id.
    """
    key_scope: str = field(init=False)
    """Owns its limits and idempotency keys. It is `scope`, except that the MCP sessions of one key share it."""
    shares: tuple[str, ...] = field(init=False)
    """The shares that this caller's work counts against, widest first. Each has a name that no other share has.

    Queues, thread pools and breakers all take their levels from here. A call that a tool makes counts against whoever
    made the outermost call, so that delegating buys nobody a larger share.
    """

    def __post_init__(self) -> None:
        # The id of a JWT's session already names its user.
        if self.tenant is None and (self.user is None or not self.hosted):
            self.scope = self.session_key
        else:
            # Quotas are kept by a scope's first item, so each of an agent's tenants has its own.
            payer = self.agent if self.tenant is None else [self.agent, self.tenant]
            self.scope = codec.as_json([payer, self.session, self.hosted, self.tenant, self.user])
        is_connection = not self.hosted and (self.session or "").startswith(MCP_SESSION)
        self.key_scope = codec.as_json([self.agent, None, True]) if is_connection else self.scope
        if self.above:
            self.shares = self.origin.shares
        elif self.tenant is None:
            self.shares = self.agent or "(owner)", self.scope
        else:
            self.shares = self.agent or "(owner)", codec.as_json([self.agent, self.tenant]), self.scope

    @property
    def agent_in_tenant(self) -> str | None:
        """Names the agent, or one tenant's part of it. Each part has its own lessons and its own limit on holds."""
        return self.agent if self.tenant is None else codec.as_json([self.agent, self.tenant])

    @property
    def session_key(self) -> str:
        """Identifies the session before its user and tenant are known."""
        return codec.as_json([self.agent, self.session, self.hosted or self.session is None])

    def in_own_session(self, session: str) -> "Caller":
        """Returns this caller in a session that no host opened."""
        return Caller(
            self.agent, session, False, self.context, self.above, self.frame, self.holder, self.user, self.tenant
        )

    def fingerprint(self, tool: str, arguments: object) -> str:
        """Returns a hash of a call by this caller. The same call in another MCP session of the key begins alike."""
        shared = codec.digest([self.key_scope, tool, arguments])
        return shared if self.key_scope is self.scope else f"{shared}{SESSION_MARK}{codec.digest(self.scope)[:24]}"

    @property
    def origin(self) -> "Caller":
        """Whoever made the outermost call. That is this caller, unless a tool was given this session."""
        if not self.above:
            return self
        link = self.above[0]
        return Caller(link.agent, link.session, link.hosted, user=self.user, tenant=self.tenant)


current_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
"""Whose work is running. It is None for Reach's own work, which never waits behind a caller's."""


class Access(Protocol):
    """What each caller may see. The `access` package implements this for the packages below it."""

    async def prepare(self, caller: Caller) -> None:
        """Fetches what `visible` must know of the caller's own accounts."""

    def visible(self, caller: Caller) -> Mapping[str, Tool]:
        """Returns the granted tools by name, as one object until the catalogue changes, so it can key a cache."""

    def of(self, agent: str | None) -> list["Grant"]:
        """Returns all of an agent's grants."""

    def allows(self, caller: Caller, tool: Tool) -> bool:
        """Returns whether the tool, or passthrough entry, is granted to the caller."""

    def input_for(self, caller: Caller, tool: Tool) -> JsonObject:
        """Returns the input schema that the model is shown, without the arguments that are bound or not allowed."""


def across_sessions(fingerprint: str) -> str:
    """Returns the part of a fingerprint that is the same in every MCP session of one key."""
    return fingerprint.partition(SESSION_MARK)[0]
