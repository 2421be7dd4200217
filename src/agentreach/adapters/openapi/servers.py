"""Where each operation is sent. A description may name any host; only the operator decides who gets a secret."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

from agentreach.adapters.credentials import Authenticator
from agentreach.adapters.http.link import Link
from agentreach.adapters.http.urls import origin_of
from agentreach.adapters.openapi import swagger
from agentreach.adapters.openapi.keywords import listed, mapping
from agentreach.adapters.openapi.route import PATH_VARIABLE
from agentreach.adapters.openapi.settings import OpenApiSettings
from agentreach.core.adapter import Environment
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import ConfigError


class Server(NamedTuple):
    base_url: str
    link: Link


class Servers:
    def __init__(self, settings: OpenApiSettings, root: JsonObject, environment: Environment) -> None:
        self._settings = settings
        self._environment = environment
        declared = swagger.servers(root, settings.spec) if "swagger" in root else root.get("servers")
        self._default = settings.base_url or self._address(declared)
        self._home: str | None = None
        # A file is the operator's own word. A URL can change at any time, so it vouches only for its own host.
        with suppress(ConfigError):
            self._home = origin_of(settings.base_url or (settings.spec if settings.remote else self._default))
        self._links: dict[tuple[str, tuple[Authenticator, ...]], Link] = {}

    def server(self, operation: JsonObject, credentials: tuple[Authenticator, ...]) -> Server:
        """Raises ConfigError where the operation has nowhere safe to go."""
        own = None if self._settings.base_url else operation.get("servers")
        url = self._address(own) if own else self._default
        if "{" in url or not url.lower().startswith(("http://", "https://")):
            raise ConfigError("the description does not say where its server is. Set `base_url`.")
        origin = origin_of(url)
        vouched = credentials and all(one.settings.hosts for one in credentials)
        secret = credentials or self._settings.headers or self._settings.arguments
        if not all(one.allows(origin) for one in credentials) or (secret and origin != self._home and not vouched):
            raise ConfigError(
                f"the description sends requests to {origin}, which may not have this source's secrets. "
                "Set `base_url`, or add that host to the credential's `hosts`."
            )
        if (origin, credentials) not in self._links:
            self._links[origin, credentials] = Link(self._environment, url, credentials)
        return Server(url.rstrip("/"), self._links[origin, credentials])

    def token_url(self, written: str) -> str:
        url = urljoin(f"{self._default.rstrip('/')}/", written)
        if self._settings.remote and origin_of(url) not in (self._home, origin_of(self._settings.spec)):
            raise ConfigError(
                f"the description asks for the client secret at {origin_of(url)}. "
                "If that is right, give it as the `token_url` of a named credential."
            )
        return url

    def _address(self, servers: Json) -> str:
        server = mapping(next(iter(listed(servers)), None))
        variables = mapping(server.get("variables"))
        written = str(server.get("url") or "/")
        url = PATH_VARIABLE.sub(lambda name: str(mapping(variables.get(name[1])).get("default", name[0])), written)
        if self._settings.remote:
            return urljoin(self._settings.spec, url)
        return f"https:{url}" if url.startswith("//") else url
