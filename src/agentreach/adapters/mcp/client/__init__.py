"""The parts that use the MCP SDK."""
