"""The REST interface. Each handler's docstring is the summary of its route in /openapi.json."""

from agentreach.server.rest import (
    admin,
    agents,
    calls,
    connections,
    fates,
    monitoring,
    playground,
    registry,
    sessions,
    users,
)
from agentreach.server.rest.openapi import document_route
from agentreach.server.routes import Route

_MODULES = (calls, sessions, connections, fates, admin, agents, users, registry, monitoring, playground)


def rest_routes() -> list[Route]:
    """Returns every REST route, and the route of the OpenAPI document that describes them."""
    routes = [route for module in _MODULES for route in module.routes]
    return [*routes, document_route(routes)]
