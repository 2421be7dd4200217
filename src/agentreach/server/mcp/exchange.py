"""One request, as both transports hand it over."""

from collections.abc import Callable
from dataclasses import dataclass

from agentreach.core.codec import JsonObject
from agentreach.server.mcp.wire import MODERN, TASKS, Client, Meta, RequestId, read
from agentreach.sessions.session import Session

Send = Callable[[JsonObject], None]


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
    return read(params.get("_meta") or {}, Meta, "_meta", status=400)


def modern_client(meta: Meta) -> Client | None:
    """None unless the request names the modern revision and its client's capabilities."""
    if meta.version != MODERN or meta.capabilities is None:
        return None
    if meta.capabilities.elicitation is None and not meta.capabilities.extensions:
        return _SILENT
    return Client(MODERN, meta.capabilities.modes(), TASKS in (meta.capabilities.extensions or ()))


_SILENT = Client(MODERN)
