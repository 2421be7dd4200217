"""The `openapi` source, which offers the operations of a Swagger 2.0 or OpenAPI 3 description."""

from agentreach.adapters.openapi.adapter import OpenApiAdapter

__all__ = ["OpenApiAdapter"]
