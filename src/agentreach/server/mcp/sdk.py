"""The official SDK's judgement of requests. It takes most of a second to import, so a plain call never loads it."""

import asyncio
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import ValidationError

from agentreach.core.codec import JsonObject
from agentreach.server.mcp.exchange import Exchange, modern_client
from agentreach.server.mcp.wire import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Client,
    Message,
    Meta,
    RpcError,
)

if TYPE_CHECKING:
    from mcp.shared.inbound import InboundLadderRejection

_loaded: set[str] = set()


async def checked_client(message: Message, meta: Meta, headers: Mapping[str, str] | None = None) -> Client:
    """Checks a modern request's `_meta` and version, and over HTTP the headers that repeat its body."""
    await _load("mcp.shared.inbound")
    from mcp.shared import inbound

    if repeated := headers and inbound.find_duplicated_routing_header(headers.items()):
        raise RpcError(HEADER_MISMATCH, f"The {repeated} header appears more than once.", status=400)
    verdict = inbound.classify_inbound_request({"method": message.method, "params": message.params}, headers=headers)
    if isinstance(verdict, inbound.InboundLadderRejection):
        raise _refusal(verdict)
    if client := modern_client(meta):
        return client
    raise RpcError(INVALID_PARAMS, "The client's capabilities in _meta must be an object.", status=400)


async def check_mirrored(schema: JsonObject, arguments: JsonObject, headers: Mapping[str, str]) -> None:
    """The `Mcp-Param-*` headers, against the arguments that the schema marks with `x-mcp-header`."""
    await _load("mcp.shared.inbound")
    from mcp.shared import inbound

    if rejection := inbound.validate_mcp_param_headers(schema, arguments, headers):
        raise _refusal(rejection)


async def check_params(exchange: Exchange) -> None:
    """That the method is one of the client's revision, and its params fit that revision's schema."""
    await _load("mcp_types.methods")
    from mcp_types.methods import validate_client_request

    try:
        validate_client_request(exchange.method, exchange.client.version, exchange.params)
    except KeyError:
        raise no_method(exchange) from None
    except ValidationError as error:
        first = error.errors()[0]
        raise RpcError(INVALID_PARAMS, f"Invalid {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def no_method(exchange: Exchange) -> RpcError:
    # To a legacy client, 404 means that its session has ended.
    status = 404 if exchange.modern else 200
    return RpcError(METHOD_NOT_FOUND, f"There is no method '{exchange.method[:100]}'.", status=status)


def _refusal(rejection: "InboundLadderRejection") -> RpcError:
    return RpcError(rejection.code, rejection.message, rejection.data, status=400)


async def _load(module: str) -> None:
    if module not in _loaded:
        await asyncio.to_thread(import_module, module)
        _loaded.add(module)
