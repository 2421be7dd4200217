"""The REST door."""

from agentreach.server.rest import (
    admin,
    agents,
    calls,
    doubts,
    figures,
    hosting,
    metrics,
    plans,
    playground,
    readiness,
    registry,
    session,
)
from agentreach.server.rest.document import document_route
from agentreach.server.routes import Route

_PARTS = (calls, plans, session, hosting, admin, registry, readiness, metrics, figures, agents, doubts, playground)


def rest_routes() -> list[Route]:
    routes = [route for part in _PARTS for route in part.routes]
    return [*routes, document_route(routes)]
