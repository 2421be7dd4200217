"""Offers one kind of WebSocket message as a tool."""

from typing import Literal

from pydantic import Field, field_validator

from agentreach.adapters.common import check_key_is_sent
from agentreach.adapters.credentials import authenticator
from agentreach.adapters.http.settings import register_secrets
from agentreach.adapters.http.templates import Value
from agentreach.adapters.transport.response import excerpt
from agentreach.adapters.transport.urls import origin_of
from agentreach.adapters.values import declared
from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Footprint
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject, as_text
from agentreach.core.errors import ConfigError, Failed, needs_extra
from agentreach.core.model import mistake, suggest
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec


class WebSocketSettings(AdapterSettings):
    """The `websocket` key of a tool."""

    url: str
    """A `ws://` or `wss://` address. Redirects are not followed. For a private CA, use an `mtls` credential."""
    message: JsonObject | None = None
    """A template of the request. Default: the arguments.

    A lone `{name}` keeps its argument's type, and is left out when that argument is absent.
    """
    correlate: str | Literal[False] = "id"
    """The field in which Reach numbers a request, and in which the reply repeats that number.

    With false, the next message is taken as the reply.
    """
    result: str = "result"
    """The field of a reply that is the result. A reply without it is given whole."""
    error: str = "error"
    """The field whose value, unless it is empty, zero or false, marks a reply as a failure."""
    headers: dict[str, str] = Field(default_factory=dict)
    """HTTP headers for the handshake."""
    subprotocols: list[str] = Field(default_factory=list)
    """The subprotocols to offer in the handshake."""
    credential: str | None = None
    """The name of an entry in `credentials`."""

    @field_validator("url")
    @classmethod
    def _websocket(cls, url: str) -> str:
        if not url.startswith(("ws://", "wss://")):
            raise mistake("write a whole address, starting with ws:// or wss://")
        return url

    def footprint(self) -> Footprint:
        return Footprint(False, [f"http{self.url[2:]}"], [self.credential] if self.credential else [])


class WebSocketAdapter(Adapter[WebSocketSettings]):
    """Sends each call as a JSON message. Tools with the same endpoint share their connections."""

    Settings = WebSocketSettings

    def __init__(self, settings: WebSocketSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        if settings.credential:
            authenticator(environment, settings.credential, None).refuse_per_user("WebSocket")
        with needs_extra("websocket"):
            from agentreach.adapters.websocket.sockets import Endpoint, SocketPool
        self.backend = f"ws{origin_of(f'http{settings.url[2:]}')[4:]}"
        environment.secrets.add_url(settings.url)
        register_secrets(environment, settings.url)
        register_secrets(environment, settings.headers)
        endpoint = Endpoint(
            settings.url,
            tuple((name.lower(), value) for name, value in settings.headers.items()),
            tuple(settings.subprotocols),
            authenticator(environment, settings.credential, settings.url) if settings.credential else None,
            settings.correlate or None,
        )
        self._sockets = environment.shared(endpoint, lambda: SocketPool(endpoint))
        self._message = None if settings.message is None else Value(settings.message)

    def check(self, spec: ToolSpec) -> None:
        names, field = declared(spec), self.settings.correlate
        check_key_is_sent(spec, self._message.names if self._message else names)
        for name in sorted(self._message.names - names.keys() if self._message else ()):
            raise ConfigError(f"`message` uses {{{name}}}, which `input` does not declare. {suggest(name, names)}")
        if field in (self.settings.message or names):
            raise ConfigError(f"Reach numbers requests in '{field}'. Move that field in `message`, or set `correlate`.")

    async def call(self, call: Call) -> Outcome:
        message = self._message.fill(call.arguments) if self._message else call.arguments
        reply = await self._sockets.exchange(call, message)
        if not isinstance(reply, dict):
            return Outcome(data=reply)
        if error := reply.get(self.settings.error):
            detail = self.environment.secrets.scrub(as_text(reply if error is True else error))
            raise Failed(f"The service answered with an error: {excerpt(detail)}")
        return Outcome(data=reply.get(self.settings.result, reply))

    async def close(self) -> None:
        self._sockets.close_idle()
