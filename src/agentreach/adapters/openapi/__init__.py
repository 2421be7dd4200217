"""Swagger 2.0 and OpenAPI 3 descriptions as sources of tools."""

from agentreach.adapters.openapi.adapter import OpenApiAdapter

__all__ = ["OpenApiAdapter"]
