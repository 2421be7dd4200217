"""Decides which credentials each operation carries, and to which server it is sent.

A description may name any host, but only the operator decides which host gets a secret.

Under `security`, an `apiKey` scheme takes the key, and `http` basic takes `user:password`. `http` bearer, `oauth2` and
`openIdConnect` take a token. The `oauth2` client credentials flow takes `{client_id, client_secret}`, which is used at
the description's `tokenUrl` for the operation's scopes. Any scheme, including `mutualTLS`, takes `{credential: NAME}`.
An operation uses the first of its alternatives that these satisfy, or all of them if the description requires none.

Credentials, `headers` and `arguments` go only to `base_url`. Without it they go to a file's first server, or to the
origin that served the description. An operation on any other server is refused unless the credential's `hosts` names
it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from pydantic import ValidationError

from agentreach.adapters.credentials import Authenticator, authenticator
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.http.hosts import ContextHost, context_origin
from agentreach.adapters.openapi import operations
from agentreach.adapters.openapi.document import Documents
from agentreach.adapters.openapi.keywords import as_object
from agentreach.adapters.openapi.request import PATH_VARIABLE
from agentreach.adapters.openapi.settings import OpenApiSettings, SchemeSecret
from agentreach.adapters.transport.urls import origin_of
from agentreach.adapters.values import as_list
from agentreach.config.credentials import Credential
from agentreach.core import codec
from agentreach.core.adapter import Environment
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.model import mistakes, suggest


class Security:
    """Joins the description's security schemes with the operator's secrets."""

    def __init__(
        self, settings: OpenApiSettings, documents: Documents, environment: Environment, place: Callable[[str], str]
    ) -> None:
        """Reads the schemes. `place` returns the whole URL of a token endpoint, or raises ConfigError to refuse it."""
        root = documents.root
        self._schemes = as_object(
            root.get("securityDefinitions") or as_object(root.get("components")).get("securitySchemes")
        )
        # Many descriptions define a scheme and forget to require it.
        self._default = root.get("security") or [{name: [] for name in settings.security}]
        self._secrets = settings.security
        self._documents = documents
        self._environment = environment
        self._place = place
        self._general = [authenticator(environment, settings.credential, None)] if settings.credential else []
        for name in settings.security:
            if name not in self._schemes:
                raise ConfigError(f"the description has no security scheme '{name}'. {suggest(name, self._schemes)}")

    def credentials(self, operation: JsonObject) -> tuple[Authenticator, ...]:
        """Returns an operation's credentials.

        They are those of the first alternative that the operator's secrets satisfy, followed by the source's own
        credential.
        """
        if operation.get("security") == []:
            return tuple(one for one in self._general if one.tls)
        alternatives = map(as_object, as_list(operation.get("security", self._default)))
        met = next((names for names in alternatives if names and names.keys() <= self._secrets.keys()), {})
        return (*(self._satisfying(name, as_list(scopes)) for name, scopes in met.items()), *self._general)

    def _satisfying(self, name: str, scopes: list[str]) -> Authenticator:
        secret = self._secrets[name]
        if isinstance(secret, SchemeSecret) and secret.credential:
            return authenticator(self._environment, secret.credential, None)
        written = _credential(self._documents.resolve(self._schemes[name]), secret, scopes, self._place)
        try:
            credential = Credential.model_validate(written)
        except ValidationError as error:
            where, message = mistakes(error)[0]
            raise ConfigError(f"security.{name}: {where[-1] if where else 'secret'}: {message}") from None
        return self._environment.shared(
            codec.digest(written), lambda: Authenticator(name, credential, self._environment)
        )


def supplied_by(credentials: tuple[Authenticator, ...]) -> Iterator[tuple[str, str]]:
    """Yields the place and the lower-case name of each parameter that these credentials set."""
    for settings in (credential.settings for credential in credentials):
        if settings.per_user:
            yield "header", settings.user_header
        if settings.query:
            yield "query", settings.query.name.lower()
        if header := settings.header:
            yield "header", header.name.lower()
            if header.name.lower() == "cookie":
                yield "cookie", header.value.partition("=")[0].lower()


def _credential(
    scheme: JsonObject, secret: str | SchemeSecret, scopes: list[str], place: Callable[[str], str]
) -> JsonObject:
    if isinstance(secret, SchemeSecret):
        flow = as_object(as_object(scheme.get("flows")).get("clientCredentials")) or scheme
        token_url = place(str(flow["tokenUrl"])) if "tokenUrl" in flow else None
        client = secret.model_dump(include={"client_id", "client_secret"})
        return {"oauth2": {"token_url": token_url, "scope": sorted(scopes), **client}}
    kind = str(scheme.get("scheme") or scheme.get("type")).lower()
    if scheme.get("type") == "apiKey":
        if scheme.get("in") == "cookie":
            return {"header": {"name": "cookie", "value": f"{scheme.get('name')}={secret}"}}
        return {"query" if scheme.get("in") == "query" else "header": {"name": scheme.get("name"), "value": secret}}
    if kind == "basic":
        username, _, password = secret.partition(":")
        return {"basic": {"username": username, "password": password}}
    if kind in ("bearer", "oauth2", "openidconnect"):
        return {"bearer": secret}
    raise ConfigError(f"a security scheme of type {kind} needs a named credential, as in {{credential: NAME}}")


class Server(NamedTuple):
    """An operation's base URL, and the client that sends to it."""

    base_url: str
    client: OriginClient | ContextHost


class Servers:
    """Finds each operation's server, and checks that the server may have the source's secrets."""

    def __init__(self, settings: OpenApiSettings, root: JsonObject, environment: Environment) -> None:
        self._settings = settings
        self._environment = environment
        declared = operations.servers(root, settings.spec) if "swagger" in root else root.get("servers")
        self._default = settings.base_url or self._address(declared)
        if settings.keep_base_path and settings.base_url and not urlsplit(settings.base_url).path.strip("/"):
            self._default = f"{settings.base_url.rstrip('/')}/{urlsplit(self._address(declared)).path.lstrip('/')}"
        self._home: str | None = None
        # A local file is trusted, since the operator chose it. A URL's content can change, so only its own host is
        # trusted.
        with suppress(ConfigError):
            self._home = origin_of(settings.base_url or (settings.spec if settings.remote else self._default))
        self._origin_clients: dict[tuple[str, tuple[Authenticator, ...]], OriginClient] = {}

    def server(self, operation: JsonObject, credentials: tuple[Authenticator, ...]) -> Server:
        """Returns an operation's server. Raises ConfigError if it has none, or none that may have its secrets."""
        # Only the operator's own `base_url` may read the context, and never a description.
        if (base_url := self._settings.base_url) and context_origin(base_url):
            host = ContextHost(self._environment, self._default, credentials or self._settings.credential)
            return Server(host.stand_in.rstrip("/"), host)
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
        if (origin, credentials) not in self._origin_clients:
            self._origin_clients[origin, credentials] = OriginClient(self._environment, url, credentials)
        return Server(url.rstrip("/"), self._origin_clients[origin, credentials])

    def token_url(self, written: str) -> str:
        """Resolves a scheme's token URL. Raises ConfigError if a remote description points it at a third host."""
        url = urljoin(f"{self._default.rstrip('/')}/", written)
        if self._settings.remote and origin_of(url) not in (self._home, origin_of(self._settings.spec)):
            raise ConfigError(
                f"the description asks for the client secret at {origin_of(url)}. "
                "If that is right, give it as the `token_url` of a named credential."
            )
        return url

    def _address(self, servers: Json) -> str:
        server = as_object(next(iter(as_list(servers)), None))
        variables = as_object(server.get("variables"))
        written = str(server.get("url") or "/")
        url = PATH_VARIABLE.sub(lambda name: str(as_object(variables.get(name[1])).get("default", name[0])), written)
        if self._settings.remote:
            return urljoin(self._settings.spec, url)
        return f"https:{url}" if url.startswith("//") else url
