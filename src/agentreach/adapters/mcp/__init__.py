"""MCP servers as sources. The SDK is slow to import, so only the modules under `client` use it."""

from agentreach.adapters.mcp.adapter import McpAdapter

__all__ = ["McpAdapter"]
