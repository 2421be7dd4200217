"""The MCP door."""

from agentreach.reach import Reach
from agentreach.server.routes import Routes


class McpDoor:
    def __init__(self, reach: Reach) -> None:
        self.routes = Routes()

    def end_streams(self) -> None:
        pass

    async def close(self) -> None:
        pass
