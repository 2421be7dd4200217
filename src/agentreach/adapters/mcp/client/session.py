"""Opens the SDK's session with a server, in whichever transport and revision it speaks."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

from mcp import ClientSession
from mcp.shared._per_request_error import PerRequestError
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp_types import UNSUPPORTED_PROTOCOL_VERSION, Implementation

from agentreach.adapters.mcp.client.body import exact_result
from agentreach.adapters.mcp.exchange import Stale, current

CLIENT = Implementation(name="agent-reach", version=version("agent-reach-gateway"))


class Dispatcher(JSONRPCDispatcher[Any]):
    """Reports the end of the link, and passes values by the SDK's models, which round and reject."""

    def __init__(self, incoming: Any, outgoing: Any, ended: Callable[[], object]) -> None:
        super().__init__(incoming, outgoing)
        self._ended = ended

    async def run(self, *arguments: Any, **options: Any) -> None:
        try:
            await super().run(*arguments, **options)
        finally:
            self._ended()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None, **options: Any
    ) -> dict[str, Any]:
        exchange = current.get()
        exchange.status = exchange.failure = None
        exchange.body.clear()
        if self._closed:
            exchange.failure = Stale("The connection to the server has closed.")
        if params and exchange.call and method == "tools/call" and params["arguments"] != exchange.call.arguments:
            exchange.exact = exchange.call.arguments
            params = {**params, "arguments": exchange.exact}
        result = await super().send_raw_request(method, params, opts, **options)
        exchange.result = exact_result(exchange.body) or result
        return result


async def greet(session: ClientSession, *, probe: bool) -> None:
    """With `probe`, tries the stateless revision before the handshake of the older ones."""
    if probe:
        try:
            await session.discover()
            return
        except ConnectionClosedError:
            raise
        except (MCPError, PerRequestError, RuntimeError, ValueError):
            pass
    try:
        await session.initialize()
    except MCPError as error:
        # A server that was slow to start has by now read the probe, and holds us to it.
        if error.code != UNSUPPORTED_PROTOCOL_VERSION:
            raise
        await session.discover()
