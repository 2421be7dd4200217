"""The OpenAPI document, made from the route table."""

import inspect
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.server.http import Request, Response
from agentreach.server.routes import Audience, Route

_PLAIN = (None, type(None), Response)


def document_route(routes: Sequence[Route]) -> Route:
    """Returns the route that serves the OpenAPI document of `routes`."""

    async def openapi(request: Request) -> JsonObject:
        return document(routes)

    return Route("GET", "/openapi.json", Audience("any key", lambda _: True), openapi)


def document(routes: Sequence[Route]) -> JsonObject:
    """Builds an OpenAPI 3.1 document from the handlers' annotations and docstrings."""
    types = [
        Outcome,
        *(kind for route in routes for kind in (route.body, route.query, route.answer) if kind not in _PLAIN),
    ]
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(types, references, strict=True)).get
    paths: JsonObject = {}
    for route in routes:
        paths.setdefault(route.template, {})[route.method.lower()] = _operation(route, schema_of, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Agent-Reach", "version": version("agent-reach-gateway")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: Route, schema_of: Callable[[Any], JsonObject | None], components: JsonObject) -> JsonObject:
    def content(kind: Any) -> JsonObject:
        return {"content": {"application/json": {"schema": schema_of(kind)}}} if schema_of(kind) else {}

    operation: JsonObject = {
        "operationId": route.handler.__name__,
        "summary": inspect.getdoc(route.handler) or "",
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in route.pattern.groupindex
        ],
        "responses": {
            "200": {"description": "Done", **content(route.answer)},
            "default": {"description": "Held, still running, refused or failed", **content(Outcome)},
        },
    }
    if route.audience:
        operation |= {"description": f"Needs {route.audience.description}.", "security": [{"key": []}]}
    if route.body:
        operation["requestBody"] = {"required": True, **content(route.body)}
    if reference := schema_of(route.query):
        fields = components[reference["$ref"].rpartition("/")[2]]["properties"]
        operation["parameters"] += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    return operation
