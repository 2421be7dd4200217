"""The MCP client: connections, transports and sign-in. Only these modules of the adapter import the MCP SDK."""
