"""The authenticated sender of a request.

Continuing a session keeps its user and tenant, and naming others is an error. Tokens, sub-agents, plans and approved
calls keep both. Both are fields of approvals and webhook events, and fields and filters of the audit. A tenant's
searches also use the lessons that its agent was taught outside any tenant.

A tenant's operator sees that tenant's audit, sessions, held calls, unknown writes, figures, connected accounts and
spent limits. The overview and the list of agents name only the tools and agents that served the tenant in the last
week, without their grants. The console has no Tools, Sources or Playground page for such an operator. Once
`jwt.tenant_claim` is set, an operator's token without that claim is refused.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

from agentreach.core.caller import Caller
from agentreach.core.errors import CallError

KeyKind = Literal["agent", "host", "operator", "provider"]

SUBJECT = "jwt→"
"""The prefix of the session id of a JWT's subject. A caller with a key may not name such a session."""


class InsufficientScope(CallError):
    """A valid token lacks a scope. A client that is told so asks its user for that scope (RFC 6750)."""


@dataclass(frozen=True, slots=True)
class Principal:
    """The holder of a key or a token: an agent, a host, an operator or a provider."""

    kind: KeyKind | Literal["token"]
    name: str
    caller: Caller | None = None
    """The caller that its calls are made as. An admin calls as the owner, and other operators make no calls."""
    roles: Collection[str] = ()
    key_hash: str | None = None
    tenant: str | None = None
    """The only tenant whose calls an operator may see and decide. None is an operator of the whole gateway."""

    @classmethod
    def operator(
        cls, name: str, roles: Collection[str], key_hash: str | None = None, tenant: str | None = None
    ) -> Self:
        """Returns an operator with these roles. A tenant's admin does not call as the owner, who has every tool."""
        return cls("operator", name, Caller() if "admin" in roles and tenant is None else None, roles, key_hash, tenant)
