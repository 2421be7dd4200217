"""The little that formats and frameworks need of a session, and deciding on a held call through it."""

from collections.abc import Sequence
from typing import Protocol, Unpack

from agentreach.core.codec import Json, JsonObject
from agentreach.core.options import CallOptions
from agentreach.core.outcome import Outcome
from agentreach.core.spec import Effect


class Offered(Protocol):
    name: str
    description: str
    input: JsonObject
    effect: Effect


class Host(Protocol):
    async def tools(self) -> Sequence[Offered]: ...

    async def is_read(self, name: str) -> bool: ...

    async def use(self, name: str, arguments: Json, **options: Unpack[CallOptions]) -> Outcome: ...

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome: ...

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome: ...


async def decide(session: Host, approval_id: str, approved: bool, reason: str = "") -> Outcome:
    """What has become of the held call, even if someone else decided first. So it is safe to repeat."""
    outcome = await (session.approve if approved is True else session.reject)(approval_id, reason=reason)
    if not (outcome.error and outcome.error.code in ("conflict", "forbidden")) or outcome.trace_id:
        return outcome
    current = await session.use("get_task", {"id": approval_id})
    may_not_decide = current.approval and current.approval.id == approval_id and not current.approval.approver
    return outcome if may_not_decide else current
