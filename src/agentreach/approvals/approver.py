"""Who may see a held call, and who may decide on it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Progress
from agentreach.storage.approvals import StoredApproval


@dataclass(frozen=True)
class Approver:
    """A host, which decides for its own agent's calls, or an operator, who decides by role."""

    name: str
    via: str
    host_of: Caller | None = None
    whole_agent: bool = False
    """Whether a host decides for all its agent's sessions, rather than for one session."""
    roles: Collection[str] = ()
    tenant: str | None = None
    """The only tenant whose held calls an operator sees."""
    on_behalf_of: str | None = None
    """The person for whom a host says that it decides."""
    is_caller: bool = False
    """Whether an outcome returned to this approver thereby reaches the held call's caller."""
    on_progress: Callable[[Progress], None] | None = None
    ask_user: Callable[[JsonObject], Awaitable[JsonObject]] | None = None

    def sees(self, hold: StoredApproval) -> bool:
        """Says whether this approver may know of a held call. Operators see their tenant's, and hosts their own."""
        if self.tenant is not None and hold.call.tenant != self.tenant:
            return False
        return self.host_of is None or any(map(self._hosts, hold.call.callers()))

    def may(self, hold: StoredApproval, approve: bool) -> bool:
        """Says whether this approver may approve or reject a held call. Only a required role can approve."""
        role = hold.call.approver
        if role and approve:
            return role in self.roles
        return self._hosts(hold.call.callers()[0]) or bool({role, "approver", "admin"} & set(self.roles))

    def _hosts(self, caller: Caller) -> bool:
        host = self.host_of
        return host is not None and (host.agent == caller.agent if self.whole_agent else host.scope == caller.scope)
