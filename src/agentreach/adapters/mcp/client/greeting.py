"""Agrees a revision of the protocol with a server."""

from importlib.metadata import version

from mcp import ClientSession
from mcp.shared.exceptions import MCPError
from mcp_types import UNSUPPORTED_PROTOCOL_VERSION, Implementation

from agentreach.adapters.mcp.client.failures import Refusal
from agentreach.adapters.mcp.exchange import WrongEndpoint
from agentreach.core.errors import CallError

CLIENT = Implementation(name="agent-reach", version=version("agent-reach-gateway"))


async def greet(session: ClientSession, *, probe: bool) -> None:
    """With `probe`, tries the stateless revision before the handshake of the older ones."""
    if probe:
        try:
            await session.discover()
            return
        except (MCPError, CallError, RuntimeError, ValueError):
            pass
    try:
        await session.initialize()
    except MCPError as error:
        if error.code == UNSUPPORTED_PROTOCOL_VERSION:
            # A server that was slow to start has by now read the probe, and holds us to it.
            await session.discover()
        elif isinstance(error, Refusal) and error.status in (400, 404, 405):
            raise WrongEndpoint(error.message) from None
        else:
            raise
