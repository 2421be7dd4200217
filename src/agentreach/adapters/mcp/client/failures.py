"""Failures that say how far a request got."""

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, URL_ELICITATION_REQUIRED

from agentreach.core import codec
from agentreach.core.errors import CallError, Declined, Failed, Interrupted

_RESOURCE_NOT_FOUND = -32002
_REFUSALS = (INVALID_PARAMS, METHOD_NOT_FOUND, URL_ELICITATION_REQUIRED, _RESOURCE_NOT_FOUND)
# A proxy that is built on the SDK gives these for an answer that it could not read.
_IN_DOUBT = (PARSE_ERROR, INVALID_REQUEST)


class Refusal(MCPError):
    """An HTTP 4xx. The SDK's session reads its code, as it does that of any JSON-RPC error."""

    status: int


def lost(source: str) -> Interrupted:
    return Interrupted(f"The connection to {source} was lost before it answered.")


def unreadable(source: str) -> Interrupted:
    return Interrupted(f"What {source} answered is not a JSON-RPC message.")


def classify(source: str, error: MCPError) -> CallError:
    if isinstance(error, Refusal):
        return Declined(error.message)
    details = f" {codec.as_json(error.data)}" if error.data else ""
    message = f"{source} answered with error {error.code}: {error.message}{details}"
    if error.code in _REFUSALS:
        return Declined(message)
    return Interrupted(message) if error.code in _IN_DOUBT else Failed(message)


def cause_of(error: BaseException) -> BaseException:
    """The SDK's task groups wrap whatever passes through them."""
    return cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
