"""The REST interface. Each handler's docstring is the summary of its route in /openapi.json."""

from agentreach.server.rest import admin, calls, monitoring, playground, registry, sessions
from agentreach.server.rest.openapi import document_route
from agentreach.server.routes import Route

_PARTS = (
    calls,
    calls,
    sessions,
    sessions,
    admin,
    registry,
    monitoring,
    monitoring,
    monitoring,
    admin,
    admin,
    playground,
)


def rest_routes() -> list[Route]:
    """Returns every REST route, and the route of the OpenAPI document that describes them."""
    routes = [route for part in _PARTS for route in part.routes]
    return [*routes, document_route(routes)]
