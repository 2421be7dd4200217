"""The REST door."""

from agentreach.server.rest import (
    admin,
    agents,
    calls,
    doubts,
    figures,
    hosting,
    metrics,
    playground,
    readiness,
    registry,
    session,
    tasks,
)
from agentreach.server.rest.document import document_route
from agentreach.server.routes import Route

_PARTS = (calls, tasks, session, hosting, admin, registry, readiness, metrics, figures, agents, doubts, playground)


def rest_routes() -> list[Route]:
    routes = [route for part in _PARTS for route in part.routes]
    return [*routes, document_route(routes)]
