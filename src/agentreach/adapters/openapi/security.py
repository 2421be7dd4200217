"""The description's security schemes, joined with the operator's secrets."""

from collections.abc import Callable, Iterator

from pydantic import ValidationError

from agentreach.adapters.credentials import Authenticator, authenticator
from agentreach.adapters.openapi.documents import Documents
from agentreach.adapters.openapi.keywords import listed, mapping
from agentreach.adapters.openapi.settings import OpenApiSettings, SchemeSecret
from agentreach.config.credentials import Credential
from agentreach.core import codec
from agentreach.core.adapter import Environment
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.model import mistakes, suggest


class Security:
    def __init__(
        self, settings: OpenApiSettings, documents: Documents, environment: Environment, place: Callable[[str], str]
    ) -> None:
        """`place` gives the whole address of a token endpoint, or refuses it."""
        root = documents.root
        schemes = mapping(root.get("securityDefinitions") or mapping(root.get("components")).get("securitySchemes"))
        self._default = root.get("security")
        self._general = [authenticator(environment, settings.credential, None)] if settings.credential else []
        self._by_scheme: dict[str, Authenticator] = {}
        for name, secret in settings.security.items():
            if name not in schemes:
                raise ConfigError(f"the description has no security scheme named '{name}'. {suggest(name, schemes)}")
            if isinstance(secret, SchemeSecret) and secret.credential:
                self._by_scheme[name] = authenticator(environment, secret.credential, None)
            else:
                self._by_scheme[name] = _made(
                    name, _credential(documents.resolve(schemes[name]), secret, place), environment
                )

    def credentials(self, operation: JsonObject) -> tuple[Authenticator, ...]:
        """Those of the first alternative that the operator's secrets satisfy, and then the source's own."""
        if operation.get("security") == []:
            return tuple(one for one in self._general if one.tls)
        alternatives = map(mapping, listed(operation.get("security", self._default)))
        met = next((names for names in alternatives if names and names.keys() <= self._by_scheme.keys()), {})
        return (*(self._by_scheme[name] for name in met), *self._general)


def supplied_by(credentials: tuple[Authenticator, ...]) -> Iterator[tuple[str, str]]:
    """The place and lower-case name of each parameter that these credentials set."""
    for settings in (credential.settings for credential in credentials):
        if settings.query:
            yield "query", settings.query.name.lower()
        if header := settings.header:
            yield "header", header.name.lower()
            if header.name.lower() == "cookie":
                yield "cookie", header.value.partition("=")[0].lower()


def _credential(scheme: JsonObject, secret: str | SchemeSecret, place: Callable[[str], str]) -> JsonObject:
    if isinstance(secret, SchemeSecret):
        flow = mapping(mapping(scheme.get("flows")).get("clientCredentials")) or scheme
        token_url = place(str(flow["tokenUrl"])) if "tokenUrl" in flow else None
        return {
            "oauth2": {"token_url": token_url, "client_id": secret.client_id, "client_secret": secret.client_secret}
        }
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


def _made(name: str, written: JsonObject, environment: Environment) -> Authenticator:
    try:
        credential = Credential.model_validate(written)
    except ValidationError as error:
        where, message = mistakes(error)[0]
        raise ConfigError(f"security.{name}: {where[-1] if where else 'secret'}: {message}") from None
    return environment.shared(codec.digest(written), lambda: Authenticator(name, credential, environment))
