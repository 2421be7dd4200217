"""The REST door."""

from agentreach.server.rest import admin, calls, hosting
from agentreach.server.rest.document import document_route
from agentreach.server.routes import Route


def rest_routes() -> list[Route]:
    routes = [*calls.routes, *hosting.routes, *admin.routes]
    return [*routes, document_route(routes)]
