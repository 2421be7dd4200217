"""One request, as both transports hand it over."""

from collections.abc import Callable
from dataclasses import dataclass

from agentreach.core.codec import JsonObject
from agentreach.core.model import suggest
from agentreach.server.mcp.wire import INVALID_PARAMS, MODERN, TASKS, Client, Meta, RequestId, RpcError, read
from agentreach.sessions.session import Session

Send = Callable[[JsonObject], None]

_META_KEYS = frozenset(Meta.__struct_encode_fields__)
_OWN_PREFIXES = ("agentreach/", "agent-reach/")


@dataclass(slots=True, eq=False)
class Exchange:
    session: Session
    client: Client
    id: RequestId
    method: str
    params: JsonObject
    meta: Meta
    send: Send | None = None
    """Sends a message ahead of the reply, if the client takes a stream."""

    @property
    def modern(self) -> bool:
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
    if meta.forwarded_key:
        meta.idempotency_key = meta.idempotency_key or meta.forwarded_key
    return meta


def modern_client(meta: Meta) -> Client | None:
    """None unless the request names the modern revision and its client's capabilities."""
    if meta.version != MODERN or meta.capabilities is None:
        return None
    if meta.capabilities.elicitation is None and not meta.capabilities.extensions:
        return _SILENT
    return Client(MODERN, meta.capabilities.modes(), TASKS in (meta.capabilities.extensions or ()))


_SILENT = Client(MODERN)
