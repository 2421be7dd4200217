"""What MCP asks of a request's HTTP headers. The usual ones pass at a glance, and the SDK judges any others."""

from functools import lru_cache

from starlette.datastructures import Headers

from agentreach.core import codec
from agentreach.core.tool import Tool
from agentreach.server.http import Request
from agentreach.server.mcp import sdk, tasks, tools
from agentreach.server.mcp.exchange import Exchange
from agentreach.server.mcp.wire import (
    HEADER_MISMATCH,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    CallParams,
    Message,
    RpcError,
    read,
)

_MODERN = MODERN.encode()
LEGACY_VERSIONS = {None: LEGACY[1]} | {version.encode(): version for version in LEGACY}
"""By the version header, which clients of 2025-03-26 do not send."""
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(tasks.METHODS, "taskId")


@lru_cache(64)
def takes_stream(accept: bytes, content_type: bytes) -> bool:
    """Whether the sender of a POST accepts events as well as JSON."""
    if _media_types(content_type) != {b"application/json"}:
        raise RpcError(INVALID_REQUEST, "Send Content-Type: application/json.", status=415)
    if not _media_types(accept) & {b"application/json", b"application/*", b"*/*"}:
        raise RpcError(INVALID_REQUEST, "Send Accept: application/json, text/event-stream.", status=406)
    return accepts_events(accept)


def accepts_events(accept: bytes) -> bool:
    return bool(_media_types(accept) & {b"text/event-stream", b"text/*", b"*/*"})


def plainly_match(request: Request, message: Message) -> bool:
    """Whether a modern request's headers repeat its body byte for byte, and each appears once."""
    headers = request.headers
    if headers.get(b"mcp-protocol-version") != _MODERN or headers.get(b"mcp-method") != message.method.encode():
        return False
    if key := _NAMED_BY.get(message.method):
        name = (message.params or {}).get(key)
        if not (isinstance(name, str) and name.isascii() and name[:2] != "=?"):
            return False
        if headers.get(b"mcp-name") != name.encode():
            return False
    return len(headers) == len(request.scope["headers"])


def check_task_named(request: Request, message: Message) -> None:
    """The SDK does not know the tasks extension."""
    if message.method in tasks.METHODS and request.header(b"mcp-name") != (message.params or {}).get("taskId"):
        raise RpcError(HEADER_MISMATCH, "The Mcp-Name header must repeat taskId.", status=400)


def mirrors_arguments(tool: Tool) -> bool:
    return b'"x-mcp-header"' in codec.encode(tool.spec.input)


async def check_mirrored(request: Request, exchange: Exchange) -> None:
    """A client can mirror arguments only by a schema that it was shown."""
    call = read(exchange.params, CallParams)
    for tool in await tools.listing(exchange.session):
        if tool["name"] == call.name:
            await sdk.check_mirrored(tool["inputSchema"], call.arguments or {}, Headers(scope=request.scope))


def _media_types(header: bytes) -> set[bytes]:
    return {part.partition(b";")[0].strip().lower() for part in header.split(b",")}
