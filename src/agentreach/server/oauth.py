"""What tells an MCP client how to sign in."""

from agentreach.server.http import Request
from agentreach.server.routes import Routes

routes = Routes()


def challenge(request: Request) -> str:
    return "Bearer"
