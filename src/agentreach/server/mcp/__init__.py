"""The MCP interface, over HTTP and stdio, for the 2026-07-28 revision ("modern") and the earlier ones ("legacy")."""

from agentreach.server.mcp.http import McpEndpoint
from agentreach.server.mcp.stdio import serve_stdio

__all__ = ["McpEndpoint", "serve_stdio"]
