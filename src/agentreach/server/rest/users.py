"""The operators' routes for end users: their connected accounts, and what they have spent under grants' limits."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from agentreach.core.spending import Counter
from agentreach.server.http import Request
from agentreach.server.rest.admin import tenant_of
from agentreach.server.routes import Routes, operators, per_tenant

routes = Routes()


class UserQuery(Struct, forbid_unknown_fields=True):
    """The filters of a listing of counts or accounts."""

    tenant: str | None = None
    user: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Spent(Counter, frozen=True, kw_only=True):
    """One count under a limit. `spent` and `max` are decimal numbers as text, so that no client rounds them."""

    spent: str


class SpentList(Struct):
    """The counts with anything spent in their current period, the latest to be charged first."""

    limits: list[Spent]


class UserConnection(Struct):
    """An account that a user has connected. It never holds a token."""

    tenant: str | None
    user: str
    credential: str
    connected_at: datetime


class ConnectionList(Struct):
    """Connected accounts, the latest first."""

    connections: list[UserConnection]


@routes.add("GET", "/v1/admin/connections", per_tenant(operators("auditor")))
async def connected_accounts(request: Request, query: UserQuery) -> ConnectionList:
    """List the accounts that users have connected."""
    found = await request.reach.engine.accounts.table.latest(tenant_of(request, query.tenant), query.user, query.limit)
    return ConnectionList([UserConnection(user.tenant or None, user.id, **asdict(each)) for user, each in found])


@routes.add("GET", "/v1/admin/limits", per_tenant(operators("auditor")))
async def spent(request: Request, query: UserQuery) -> SpentList:
    """List what each user, tenant, session and agent has spent of its grants' limits."""
    table = request.reach.engine.pipeline.spending.table
    totals = await table.totals(tenant_of(request, query.tenant), query.user, query.limit)
    return SpentList([Spent(**asdict(counter), spent=f"{total:f}") for counter, total in totals])
