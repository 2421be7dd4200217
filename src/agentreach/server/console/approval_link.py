"""The routes behind an approval link that needs no sign-in.

The token is in the link's fragment, which browsers do not send, and the page passes it on in a request's body. So it
reaches no access log, and a chat program that fetches the link for a preview learns nothing and decides nothing.
"""

from msgspec import Struct

from agentreach.approvals.links import LINK_HOLDER
from agentreach.core.errors import CallError
from agentreach.core.outcome import Approval
from agentreach.server.http import Request
from agentreach.server.routes import Routes

routes = Routes()


class Link(Struct, forbid_unknown_fields=True):
    """The token of a link."""

    token: str


class LinkDecision(Link):
    """A decision by whoever holds a link."""

    approve: bool
    reason: str = ""


class Decided(Struct):
    """How the call ended. The link's holder is not shown its result."""

    status: str
    executed: str


@routes.add("POST", "/approval-link/show", None)
async def show(request: Request, body: Link) -> Approval:
    """Returns the held call that a link stands for."""
    return (await request.reach.engine.approval_links.held(body.token)).approval()


@routes.add("POST", "/approval-link/decide", None)
async def decide(request: Request, body: LinkDecision) -> Decided:
    """Approves or rejects the held call that a link stands for."""
    engine = request.reach.engine
    hold = await engine.approval_links.held(body.token)
    outcome = await engine.approvals.decide(hold.id, body.approve, LINK_HOLDER, body.reason)
    # With no trace id, it is the decision that was refused.
    if outcome.error and not outcome.trace_id:
        raise CallError(outcome.error.code, outcome.error.message, executed=outcome.executed)
    return Decided(outcome.status, outcome.executed)
