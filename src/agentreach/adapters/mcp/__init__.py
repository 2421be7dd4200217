"""The `mcp` source, which offers the tools, resources and prompts of an MCP server.

The MCP SDK is slow to import, so only the modules under `client` use it.
"""

from agentreach.adapters.mcp.adapter import McpAdapter

__all__ = ["McpAdapter"]
