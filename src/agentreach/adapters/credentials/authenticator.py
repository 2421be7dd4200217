"""One named credential, shared by every tool that uses it."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agentreach.adapters.credentials.request import Request
from agentreach.adapters.credentials.signer import Signer
from agentreach.adapters.credentials.tls import Tls
from agentreach.config.credentials import Credential
from agentreach.config.origin import Misplaced
from agentreach.core.adapter import Environment
from agentreach.core.model import suggest

if TYPE_CHECKING:
    from agentreach.adapters.credentials.oauth2 import Tokens

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


class Authenticator:
    def __init__(self, name: str, settings: Credential, environment: Environment) -> None:
        self.settings = settings
        for secret in settings.secrets():
            environment.secrets.add(secret)
        self.tls = Tls.read(settings.mtls) if settings.mtls else None
        self._headers: dict[str, str] = {}
        if settings.bearer:
            self._headers["authorization"] = f"Bearer {settings.bearer}"
        if settings.basic:
            self._headers["authorization"] = f"Basic {settings.basic.encoded}"
        if settings.header:
            self._headers[settings.header.name.lower()] = settings.header.value
        self._signer = Signer(name, settings.python, environment) if settings.python else None
        self._tokens: Tokens | None = None
        if settings.oauth2:
            from agentreach.adapters.credentials import oauth2  # It loads the HTTP client, which imports this package.

            self._tokens = oauth2.Tokens(name, settings.oauth2, self.tls, environment)

    def allows(self, url: str) -> bool:
        """Whether `hosts`, if given, names the host of a URL or of a bare `host:port`."""
        parts = urlsplit(url if "://" in url else f"//{url}")
        names = (parts.hostname or "", f"{parts.hostname}:{parts.port or _PORTS.get(parts.scheme)}")
        hosts = self.settings.hosts
        return not hosts or any(fnmatchcase(name, host.lower()) for host in hosts for name in names)

    async def apply(self, request: Request, context: Mapping[str, Any]) -> None:
        """Adds the credential to one attempt's request. A CallError from here means that nothing was sent."""
        for name, value in self._headers.items():
            others = request.headers.get(name) if name == "cookie" else None
            request.headers[name] = f"{value}; {others}" if others else value
        if query := self.settings.query:
            request.set_query(query.name, query.value)
        if self._tokens:
            request.headers["authorization"] = f"Bearer {await self._tokens.current()}"
        if self._signer:
            await self._signer.sign(request, context)

    def rejected(self, request: Request) -> bool:
        """Tells of a 401 to a request that `apply` prepared. True if a new attempt would carry a new token."""
        if self._tokens:
            self._tokens.discard(request.headers.get("authorization", "").removeprefix("Bearer "))
        return self._tokens is not None

    async def close(self) -> None:
        if self._tokens:
            await self._tokens.close()


def authenticator(environment: Environment, name: str, url: str | None) -> Authenticator:
    """The credential `name`, for requests to `url` alone. Raises ConfigError if it is unknown or not for that host.

    Where the address is not known yet, ask `allows` before using it.
    """
    known = environment.credentials
    if name not in known:
        raise Misplaced(f"no credential is named '{name}'. {suggest(name, known)}", "credential")
    # By identity, so that a credential that a reload has changed gets a new one.
    found = environment.shared(
        (Authenticator, name, id(known[name])), lambda: Authenticator(name, known[name], environment)
    )
    if url and not found.allows(url):
        hosts = ", ".join(found.settings.hosts)
        raise Misplaced(f"the credential '{name}' goes only to {hosts}. Add this host to its `hosts`.", "credential")
    return found
