"""MCP's messages, and the checks on a request that both transports share.

Messages are decoded with msgspec, because the official SDK's models would halve the call rate and round long numbers.
The SDK validates only the less common requests. It takes most of a second to import, so a plain call never loads it.
"""

import hmac
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType, field
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from agentreach.core import codec, limits
from agentreach.core.codec import Json, JsonObject, RepeatedKey, exact_number, refuse_repeated_keys
from agentreach.core.elicitation import Answer as Answer
from agentreach.core.model import suggest
from agentreach.core.options import NO_OPTIONS, CallOptions
from agentreach.core.outcome import Outcome
from agentreach.sessions.session import Session
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from mcp.shared.inbound import InboundLadderRejection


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
        """Returns the JSON-RPC error message for the request with this id."""
        return {"jsonrpc": "2.0", "id": None if id is UNSET else id, "error": self._error}


class Message(Struct, omit_defaults=True):
    """A JSON-RPC message. It is a notification if it has no `id`, and an answer to a question if it has no `method`."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType = UNSET
    method: str = ""
    params: JsonObject | None = None
    result: JsonObject | None = None
    error: JsonObject | None = None


class Capabilities(Struct):
    """The client capabilities that Reach uses."""

    elicitation: JsonObject | None = None
    extensions: JsonObject | None = None
    roots: JsonObject | None = None

    def modes(self) -> tuple[str, ...]:
        """Returns the kinds of question that the client can ask its user.

        A client that names no kind supports forms.
        """
        if self.elicitation is None:
            return ()
        return tuple(mode for mode in ("form", "url") if mode in self.elicitation) or ("form",)


class Implementation(Struct):
    """A client's name and version."""

    name: str
    version: str


def _option_key(name: str) -> str:
    """Returns an option's key in `_meta`, such as `agentreach/saveAs` for `save_as`."""
    return f"agentreach/{to_camel(name)}"


_MetaOptions: Any = msgspec.defstruct(
    "MetaOptions",
    [(option.name, option.type, option.default) for option in msgspec.structs.fields(CallOptions)],
    bases=(CallOptions,),
    kw_only=True,
    rename=_option_key,
)
"""`CallOptions`, under the keys that `_meta` has for them."""


class Meta(Struct, dict=True):
    """The keys of a request's `_meta` that Reach reads."""

    options = NO_OPTIONS
    """Set by `meta_of`. This is no field, since no single key of `_meta` holds the options."""
    version: str | None = field(default=None, name="io.modelcontextprotocol/protocolVersion")
    capabilities: Capabilities | None = field(default=None, name="io.modelcontextprotocol/clientCapabilities")
    client: Implementation | None = field(default=None, name="io.modelcontextprotocol/clientInfo")
    progress_token: RequestId | None = field(default=None, name="progressToken")
    traceparent: Any = None
    forwarded_key: str | None = field(default=None, name="agentreach/idempotency-key")
    """The idempotency key that another Reach sends when this one is its MCP source."""

    def default_key(self, key: str | None) -> None:
        """Makes `key` the idempotency key, unless `_meta` gave one of its own."""
        self.options = self.options.replace(idempotency_key=self.options.idempotency_key or key)


class CallParams(Struct):
    """The parameters of `tools/call`."""

    name: str
    arguments: JsonObject | None = None


@dataclass(frozen=True, slots=True)
class Client:
    """A client's protocol revision, the kinds of question that it can ask, and whether it supports tasks."""

    version: str
    modes: tuple[str, ...] = ()
    tasks: bool = False
    id: str = ""
    """Tells apart the legacy sessions over HTTP."""


class _Identified(Struct):
    id: RequestId | None = None


_decode = msgspec.json.Decoder(Message, float_hook=exact_number).decode
_identify = msgspec.json.Decoder(_Identified).decode


def parse(raw: bytes) -> Message:
    """Decodes one JSON-RPC message, or raises `RpcError`."""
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
    """Returns the id of an otherwise unusable message, so that its sender gets an error and does not wait for ever."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return _identify(raw).id
    with suppress(msgspec.DecodeError, ValueError, RecursionError, LookupError, TypeError):
        # Clients' own encoders write NaN and half an emoji, which only this reader takes.
        return _identify(json.dumps({"id": json.loads(raw[: limits.REQUEST_BYTES])["id"]})).id
    return None


def read(value: Any, shape: type[T], where: str = "params", status: int = 200) -> T:
    """Converts part of a message to the type `shape`, or raises `RpcError`."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_PARAMS, f"Invalid {where}: {error}", status=status) from None


def notification(method: str, params: JsonObject) -> JsonObject:
    """Returns a JSON-RPC notification."""
    return {"jsonrpc": "2.0", "method": method, "params": params}


Send = Callable[[JsonObject], None]

_OPTION_KEYS = frozenset(_MetaOptions.__struct_encode_fields__)
_META_KEYS = _OPTION_KEYS.union(Meta.__struct_encode_fields__)
_OWN_PREFIXES = ("agentreach/", "agent-reach/")


class Exchange(Struct, eq=False):
    """One MCP request with its session and client, in the same form for both transports."""

    session: Session
    client: Client
    id: RequestId
    method: str
    params: JsonObject
    meta: Meta
    send: Send | None = None
    """Sends a message ahead of the reply, if the client takes a stream."""
    outcome: Outcome | None = None
    """The call's outcome, if the call has been made before anything was known to need the user."""

    @property
    def modern(self) -> bool:
        """Whether the client speaks the 2026-07-28 revision."""
        return self.client.version == MODERN


def meta_of(params: JsonObject) -> Meta:
    """Reads a request's `_meta`. Other parties' keys are ignored, but an unknown one of Reach's own is refused."""
    given = params.get("_meta") or {}
    meta = read(given, Meta, "_meta", status=400)
    if not _META_KEYS.issuperset(given):
        for key in given.keys() - _META_KEYS:
            if key.lower().startswith(_OWN_PREFIXES):
                advice = suggest(key[:100], (known for known in _META_KEYS if known.startswith(_OWN_PREFIXES)))
                raise RpcError(INVALID_PARAMS, f"Invalid _meta: '{key[:100]}' is no option. {advice}", status=400)
    if not _OPTION_KEYS.isdisjoint(given):
        meta.options = read(given, _MetaOptions, "_meta", status=400)
    if meta.forwarded_key:
        meta.default_key(meta.forwarded_key)
    return meta


def modern_client(meta: Meta) -> Client | None:
    """Returns the client that `_meta` describes, or None unless it gives the modern revision and capabilities."""
    if meta.version != MODERN or meta.capabilities is None:
        return None
    if meta.capabilities.elicitation is None and not meta.capabilities.extensions:
        return _SILENT
    return Client(MODERN, meta.capabilities.modes(), TASKS in (meta.capabilities.extensions or ()))


_SILENT = Client(MODERN)


class Seal:
    """Signs state that a client carries, so that any process on the store can serve the client's next request.

    The client can read the state, but cannot change it or use it with another `binding`.
    """

    def __init__(self, store: Store, purpose: str) -> None:
        self._store = store
        self._purpose = purpose

    def close(self, value: Json, binding: Json = None) -> str:
        """Returns `value` as a signed string that is valid only with the same `binding`."""
        body = urlsafe_b64encode(codec.encode(value)).decode()
        return f"{body}.{self._signature(body, binding)}"

    def open(self, sealed: str, binding: Json = None) -> Json | None:
        """Returns the value in a signed string, or None if the signature or the `binding` is wrong."""
        body, _, signature = sealed.partition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(body, binding).encode()):
            return None
        return codec.decode(urlsafe_b64decode(body))

    def _signature(self, body: str, binding: Json) -> str:
        key = self._store.vault.key_for(self._purpose)
        return hmac.new(key, codec.digest([body, binding]).encode(), "sha256").hexdigest()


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
    """Checks the `Mcp-Param-*` headers against the arguments that the schema marks with `x-mcp-header`."""
    await _load("mcp.shared.inbound")
    from mcp.shared import inbound

    if rejection := inbound.validate_mcp_param_headers(schema, arguments, headers):
        raise _refusal(rejection)


async def check_params(exchange: Exchange) -> None:
    """Checks that the client's revision has the method, and that the params fit that revision's schema."""
    if _is_plainly_valid(exchange):
        return
    await _load("mcp_types.methods")
    from mcp_types.methods import validate_client_request

    try:
        validate_client_request(exchange.method, exchange.client.version, exchange.params)
    except KeyError:
        raise no_method(exchange) from None
    except ValidationError as error:
        first = error.errors()[0]
        raise RpcError(INVALID_PARAMS, f"Invalid {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _is_plainly_valid(exchange: Exchange) -> bool:
    """Recognises the usual requests of a client that connects, which then need not wait for the SDK to be imported."""
    params = {key: value for key, value in exchange.params.items() if key != "_meta"}
    match exchange.method, params:
        case "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list", _:
            return not params
        case "server/discover" | "ping", _:
            return not params and exchange.modern == (exchange.method == "server/discover")
        case "initialize", {
            "protocolVersion": str(),
            "capabilities": dict(),
            "clientInfo": {"name": str(), "version": str()},
        }:
            return not exchange.modern
        case "subscriptions/listen", {"notifications": dict(wanted)}:
            return exchange.modern and all(
                key.endswith("ListChanged") and type(on) is bool for key, on in wanted.items()
            )
    return False


def no_method(exchange: Exchange) -> RpcError:
    """Returns the error for an unknown method."""
    # To a legacy client, 404 means that its session has ended.
    status = 404 if exchange.modern else 200
    return RpcError(METHOD_NOT_FOUND, f"There is no method '{exchange.method[:100]}'.", status=status)


def _refusal(rejection: "InboundLadderRejection") -> RpcError:
    return RpcError(rejection.code, rejection.message, rejection.data, status=400)


async def _load(module: str) -> None:
    if module not in _loaded:
        await run_in_thread(import_module, module)
        _loaded.add(module)
