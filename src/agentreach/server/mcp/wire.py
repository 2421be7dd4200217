"""MCP's messages, decoded with msgspec: the SDK's models would halve the call rate and round long numbers."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from agentreach.core import limits
from agentreach.core.codec import JsonObject, RepeatedKey, exact_number, refuse_repeated_keys
from agentreach.core.questions import Answer as Answer

T = TypeVar("T")
RequestId = int | str

MODERN = "2026-07-28"
LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""The revisions that open with `initialize`, oldest first."""
TASKS = "io.modelcontextprotocol/tasks"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
CANCELLED = -32800


class RpcError(Exception):
    """Ends a request with a JSON-RPC error. `status` is for HTTP."""

    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 200) -> None:
        super().__init__(message)
        self.status = status
        self._error = {"code": code, "message": message} | ({} if data is None else {"data": data})

    def reply(self, id: RequestId | UnsetType | None) -> JsonObject:
        return {"jsonrpc": "2.0", "id": None if id is UNSET else id, "error": self._error}


class Message(Struct, omit_defaults=True):
    """A request; with no `id`, a notification; with no `method`, the client's answer to a question."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType = UNSET
    method: str = ""
    params: JsonObject | None = None
    result: JsonObject | None = None
    error: JsonObject | None = None


class Capabilities(Struct):
    elicitation: JsonObject | None = None
    extensions: JsonObject | None = None

    def modes(self) -> tuple[str, ...]:
        """The kinds of question that the client can put to its user. Naming none means forms."""
        if self.elicitation is None:
            return ()
        return tuple(mode for mode in ("form", "url") if mode in self.elicitation) or ("form",)


class Implementation(Struct):
    name: str
    version: str


class Meta(Struct):
    version: str | None = field(default=None, name="io.modelcontextprotocol/protocolVersion")
    capabilities: Capabilities | None = field(default=None, name="io.modelcontextprotocol/clientCapabilities")
    client: Implementation | None = field(default=None, name="io.modelcontextprotocol/clientInfo")
    progress_token: RequestId | None = field(default=None, name="progressToken")
    traceparent: Any = None
    intent: str | None = field(default=None, name="agentreach/intent")
    budget: Annotated[int, msgspec.Meta(ge=1, le=2**31)] | None = field(default=None, name="agentreach/budget")
    save_as: str | None = field(default=None, name="agentreach/saveAs")
    decision_id: str | None = field(default=None, name="agentreach/decisionId")
    idempotency_key: str | None = field(default=None, name="agentreach/idempotencyKey")
    forwarded_key: str | None = field(default=None, name="agentreach/idempotency-key")
    """The idempotency key that another Reach sends when this one is its MCP source."""


class CallParams(Struct):
    name: str
    arguments: JsonObject | None = None


@dataclass(frozen=True, slots=True)
class Client:
    version: str
    modes: tuple[str, ...] = ()
    tasks: bool = False


class _Identified(Struct):
    id: RequestId | None = None


_decode = msgspec.json.Decoder(Message, float_hook=exact_number).decode
_identify = msgspec.json.Decoder(_Identified).decode


def parse(raw: bytes) -> Message:
    try:
        message = _decode(raw)
        refuse_repeated_keys(raw, message)
    except RepeatedKey as error:
        raise RpcError(INVALID_PARAMS, f"Nothing ran: {error}. Give each key once.", status=400) from None
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"Send one JSON-RPC 2.0 message: {error}", status=400) from None
    except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"The message cannot be read as JSON: {error}", status=400) from None
    if not message.method and message.result is None and message.error is None:
        raise RpcError(INVALID_REQUEST, "The message has no method, result or error.", status=400)
    return message


def id_in(raw: bytes) -> RequestId | None:
    """The id of a message that is otherwise unusable, so that its sender does not wait for ever."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return _identify(raw).id
    with suppress(msgspec.DecodeError, ValueError, RecursionError, LookupError, TypeError):
        # Clients' own encoders write NaN and half an emoji, which only this reader takes.
        return _identify(json.dumps({"id": json.loads(raw[: limits.REQUEST_BYTES])["id"]})).id
    return None


def read(value: Any, shape: type[T], where: str = "params", status: int = 200) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_PARAMS, f"Invalid {where}: {error}", status=status) from None


def notification(method: str, params: JsonObject) -> JsonObject:
    return {"jsonrpc": "2.0", "method": method, "params": params}
