"""What an operator can do."""

from typing import Annotated

from msgspec import Meta, Struct, field

from agentreach.audit.reading import Ended, Mark, StoredAudit
from agentreach.core.codec import JsonObject
from agentreach.gate.identity import KeyKind
from agentreach.server.http import Request
from agentreach.server.routes import Routes, operators
from agentreach.storage.audit import AuditPage, AuditQuery

routes = Routes()


class Holder(Struct, forbid_unknown_fields=True):
    kind: KeyKind
    name: str


class Rotation(Holder):
    grace: Annotated[float, Meta(ge=0)] = 0
    """Seconds for which the old key still works."""


class Following(Struct, forbid_unknown_fields=True):
    query: AuditQuery = field(default_factory=AuditQuery)
    """Only its filters count."""
    after: Mark | None = None


class NewKey(Struct):
    key: str


@routes.add("GET", "/healthz", None)
async def health(request: Request) -> JsonObject:
    """Check that the process answers."""
    return {"status": "ok"}


@routes.add("GET", "/v1/admin/audit", operators("auditor"))
async def audit(request: Request, query: AuditQuery) -> AuditPage:
    """Read the audit, newest first."""
    return await request.reach.audit.query(query)


@routes.add("POST", "/v1/admin/audit/follow", operators("auditor"))
async def follow_audit(request: Request, body: Following) -> Ended:
    """Read the calls that have ended after a mark, and get the next mark. With none, get the mark of the present."""
    return await StoredAudit(request.reach.store).ended(body.query, body.after)


@routes.add("POST", "/v1/admin/keys/rotate", operators())
async def rotate_key(request: Request, body: Rotation) -> NewKey:
    """Replace a key. The new one is shown only in this answer."""
    key = await request.reach.identity.rotate(body.kind, body.name, grace=body.grace, by=request.principal.name)
    return NewKey(key)


@routes.add("POST", "/v1/admin/keys/revoke", operators())
async def revoke_key(request: Request, body: Holder) -> Holder:
    """End every key of one holder, and the session tokens that they asked for."""
    await request.reach.identity.revoke(body.kind, body.name, by=request.principal.name)
    return body
