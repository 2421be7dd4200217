"""The settings of an `mcp` source."""

from functools import cached_property
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from agentreach.core.adapter import AdapterSettings, Footprint
from agentreach.core.clock import MINUTE
from agentreach.core.errors import ConfigError
from agentreach.core.model import LocalPath, Model, Seconds, mistake
from agentreach.util.http import is_loopback

_ONLY_WITH = {
    "command": ("env", "env_file", "inherit_env", "cwd"),
    "url": ("headers", "credential", "list_credential", "share_descriptions", "transport", "oauth"),
}


class OAuth(Model):
    """The settings for `reach login`, which are needed only if the server's own metadata is not enough."""

    scopes: list[str] | None = None
    """The scopes to request. Default: those that the server asks for."""
    issuer: str | None = None
    """The only authorization server to trust."""
    client_id: str | None = None
    """A client registered with `issuer`. Default: Reach registers itself."""
    client_secret: str | None = None
    """That client's secret, if it has one."""
    redirect_uri: str | None = None
    """The loopback address that the client was registered with. Default: any free port."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.client_id and not self.issuer:
            raise mistake("a client_id needs the `issuer` that it is registered with", "client_id")
        if self.client_secret and not self.client_id:
            raise mistake("a client_secret needs its `client_id`", "client_secret")
        if self.redirect_uri and not self.issuer:
            raise mistake("a redirect_uri needs the `issuer` that it is registered with", "redirect_uri")
        return self


class Isolation(Model):
    """The limits on the servers or connections that sessions have to themselves."""

    idle: Seconds = 30 * MINUTE
    """How long an unused session keeps its server."""
    sessions: int = Field(default=20, ge=1)
    """The most sessions that have their own server at one time."""


class McpSettings(AdapterSettings):
    """The `mcp` key of a source, which has either a `command` or a `url`."""

    command: list[str] | None = Field(default=None, min_length=1)
    """The program and arguments of a server that speaks over stdio. No shell is involved."""
    env: dict[str, str] = Field(default_factory=dict)
    """Variables that are added to HOME, LOGNAME, PATH, SHELL, TERM, USER, and the proxy and certificate variables."""
    env_file: LocalPath | None = None
    """A dotenv file of more variables, which is read with the config. Those in `env` win."""
    inherit_env: bool = False
    """Gives the server all of Reach's own environment, as most MCP clients do."""
    cwd: LocalPath | None = None
    """The server's working directory. Default: the config's folder."""

    url: str | None = None
    """The address of a server that speaks HTTP.

    Redirects are followed only within its origin, cookies are not kept, and loopback takes no proxy.
    """
    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with every request. The caller's own key never is."""
    credential: str | None = None
    """The name of an entry in `credentials`."""
    list_credential: str | None = None
    """Where `credential` is each user's own, a shared credential that lists the tools and never makes a call."""
    share_descriptions: bool = False
    """Shows every user the tools, descriptions and schema values that the server listed for one user's account."""
    transport: Literal["http", "sse"] | None = None
    """Streamable HTTP, or the older HTTP+SSE. Default: `sse` only if `http` is refused with 400, 404 or 405."""
    oauth: OAuth = OAuth()

    handshake: bool = False
    """Opens with `initialize`, and so uses revision 2025-11-25 or older, even if the server offers 2026-07-28."""
    isolate: Isolation | bool = False
    """Gives each session a process or connection of its own, for a server that keeps state."""
    lazy: bool = False
    """Lists the last known tools, and starts the server at its first call. With none known, it starts at once."""
    timeout: Seconds | Literal["client"] = 120
    """The default for the server's tools. With `client`, a call runs until its caller cancels it, or for a day."""
    workspace: bool = False
    """Gives the server the MCP client's roots. Under `reach mcp` with no `cwd`, it runs in the client's folder."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise mistake("give either command or url")
        other = "url" if self.command else "command"
        for key in self.model_fields_set.intersection(_ONLY_WITH[other]):
            raise mistake(f"`{key}` applies only to a server with a `{other}`", key)
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise mistake("write a whole address, starting with http:// or https://", "url")
        return self

    @cached_property
    def variables(self) -> dict[str, str]:
        """The variables of `env_file` and `env` together."""
        if self.env_file is None:
            return self.env
        from dotenv import dotenv_values

        try:
            with self.env_file.open(encoding="utf-8-sig") as file:
                found = dotenv_values(stream=file, interpolate=False)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"cannot read its env_file: {error}") from None
        return {name: value for name, value in found.items() if value is not None} | self.env

    @property
    def signs_in(self) -> bool:
        """Whether the server may be one that needs `reach login`."""
        keyed = self.credential or "authorization" in map(str.lower, self.headers) or urlsplit(self.url or "").username
        return bool(self.url) and not keyed

    @property
    def direct(self) -> bool:
        """Whether to ignore the proxy that the environment names, as is always done for loopback."""
        return bool(self.url and is_loopback(self.url))

    def footprint(self) -> Footprint:
        credentials = [name for name in (self.credential, self.list_credential) if name]
        return Footprint(self.url is None, [self.url] if self.url else [], credentials)
