"""Turns what the SDK raises into failures that say how far the request got."""

from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, URL_ELICITATION_REQUIRED

from agentreach.adapters.mcp.exchange import OVERSIZE, Exchange
from agentreach.core import codec, limits
from agentreach.core.errors import CallError, Declined, Failed, Interrupted, Oversize

_RESOURCE_NOT_FOUND = -32002
_REFUSALS = (INVALID_PARAMS, METHOD_NOT_FOUND, URL_ELICITATION_REQUIRED, _RESOURCE_NOT_FOUND)
# The SDK also uses these for an answer that it could not read.
_UNREADABLE = (PARSE_ERROR, INVALID_REQUEST)


def classify(source: str, error: Exception, exchange: Exchange) -> CallError:
    if exchange.failure:
        return exchange.failure
    if not isinstance(error, MCPError) or isinstance(error, ConnectionClosedError):
        return Interrupted(f"The connection to {source} was lost before it answered.")
    if error.code == OVERSIZE:
        return Oversize(limits.RESULT_BYTES)
    details = f" {codec.as_json(error.data)}" if error.data else ""
    message = f"{source} answered with error {error.code}: {error.message}{details}"
    if error.code in _REFUSALS:
        return Declined(message)
    return Interrupted(message) if error.code in _UNREADABLE else Failed(message)


def cause_of(error: BaseException) -> BaseException:
    """The SDK's task groups wrap whatever passes through them."""
    return cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
