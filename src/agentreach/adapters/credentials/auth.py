"""Applies a named credential to requests: a fixed key, an OAuth2 token, a client certificate or a signing function.

A signing function returns headers to add, or changes `request`: `method`, `url`, `headers` (lower-case names), `body`
(bytes) and `set_query(name, value)`. It cannot change the host. It may be async, and a plain function runs in a thread.
In code, `python` takes the function itself. If the function raises, nothing is sent, and the error names only the
exception's type or a missing key.

What the function adds under a name such as `Authorization`, `token`, `key` or `signature` is redacted. So is any other
value that looks like a token, unless its name marks it as an id or is in `not_secret`.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from agentreach.adapters.python.files import load_file
from agentreach.adapters.transport.request import Request, Tls
from agentreach.config.credentials import Credential
from agentreach.config.origin import Misplaced
from agentreach.core.account import Account
from agentreach.core.adapter import Environment
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.model import suggest
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.adapters.credentials.oauth2 import Tokens


# A function may send a user's token under any name. So a value that looks like a token is redacted, unless its name
# shows that it is something else.
_TOKEN = re.compile(r"(?=.*[A-Za-z])(?=.*\d)(?!\d{8}T)[\w.~+/=-]{20,4096}", re.ASCII)
_NAMES_NO_TOKEN = re.compile(
    r"(?:id|tenant|user|account|version|type|agent|traceparent|sha256|md5|nonce)$", re.IGNORECASE
)

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


class Signer:
    """A `python` credential: the user's `function(request, context)`, which changes the request or returns headers."""

    def __init__(self, name: str, function: str | Callable[..., Any], environment: Environment) -> None:
        self._name = name
        self._function = _load(function, environment) if isinstance(function, str) else function
        self._secrets = environment.secrets

    async def sign(self, request: Request, context: Mapping[str, Any]) -> None:
        """Runs the function on a request, and registers the secrets that it adds so that they are redacted.

        Raises:
            CallError: The function failed, or changed the request's host.
        """
        before = request.copy()
        try:
            added = await self._run(request, MappingProxyType(context))
            headers = {**request.headers, **(added if isinstance(added, Mapping) else {})}
        except CallError:
            raise
        except Exception as error:
            # The error's text is left out, because it may quote a key that only the function knows.
            cause = f"KeyError {error}" if isinstance(error, KeyError) else type(error).__name__
            raise self._refusal(f"failed with {cause}") from None
        if urlsplit(request.url)[:2] != urlsplit(before.url)[:2]:
            raise self._refusal("changed the request's host")
        request.headers = {name.lower(): str(value) for name, value in headers.items()}
        for name, value in _fields(request) - _fields(before):
            is_token = _TOKEN.fullmatch(value) and not _NAMES_NO_TOKEN.search(name)
            self._secrets.add_passing(
                None if is_token and name.casefold() not in self._secrets.not_secret else name, value
            )

    async def _run(self, request: Request, context: Mapping[str, Any]) -> object:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(request, context)
        result = await run_in_thread(self._function, request, context)
        return await result if inspect.isawaitable(result) else result

    def _refusal(self, what: str) -> CallError:
        return CallError("internal", f"Nothing was sent: the credential '{self._name}' {what}. Tell the operator.")


def _fields(request: Request) -> set[tuple[str, str]]:
    return {*request.headers.items(), *parse_qsl(urlsplit(request.url).query)}


def _load(reference: str, environment: Environment) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    functions: dict[str, Callable[..., Any]] = {
        key: value for key, value in load_file(environment.base / file).items() if callable(value)
    }
    if name not in functions:
        raise ConfigError(f"{file} has no function named '{name}'. {suggest(name, functions)}")
    return functions[name]


class Authenticator:
    """One named credential, which is shared by every tool that uses it. Get an instance from `authenticator`.

    Args:
        name: The credential's name, for messages.
        settings: The credential's entry in the config.
        environment: The adapter's environment, with which the credential's secrets are registered.
    """

    def __init__(self, name: str, settings: Credential, environment: Environment) -> None:
        self.name = name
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
            # Imported here, so that a protocol with no HTTP does not load the HTTP client.
            from agentreach.adapters.credentials import oauth2

            self._tokens = oauth2.Tokens(name, settings.oauth2, self.tls, environment)

    def allows(self, url: str) -> bool:
        """Tells whether the credential may be sent to a host. A credential without `hosts` allows every host.

        Args:
            url: A URL, or a bare `host:port`.
        """
        parts = urlsplit(url if "://" in url else f"//{url}")
        names = (parts.hostname or "", f"{parts.hostname}:{parts.port or _PORTS.get(parts.scheme)}")
        hosts = self.settings.hosts
        return not hosts or any(fnmatchcase(name, host.lower()) for host in hosts for name in names)

    async def apply(self, request: Request, context: Mapping[str, Any], account: Account | None = None) -> None:
        """Adds the credential to the request of one attempt.

        Args:
            request: The request, which is changed in place.
            context: The caller's context, which is passed to a `python` credential.
            account: The user's account, if the credential is each user's own. Without it, no user's token is sent.

        Raises:
            CallError: The credential could not be applied, so nothing was sent.
        """
        for name, value in self._headers.items():
            others = request.headers.get(name) if name == "cookie" else None
            request.headers[name] = f"{value}; {others}" if others else value
        if query := self.settings.query:
            request.set_query(query.name, query.value)
        if self._tokens:
            request.headers["authorization"] = f"Bearer {await self._tokens.current()}"
        if account:
            token, user_token = await account.token(), self.settings.user_token
            request.headers[self.settings.user_header] = (
                token if user_token and user_token.header else f"Bearer {token}"
            )
        if self._signer:
            await self._signer.sign(request, context)

    def rejected(self, request: Request) -> bool:
        """Records that the back end answered 401, and discards the OAuth2 token that the request carried.

        Args:
            request: The request that `apply` prepared.

        Returns:
            True if a new attempt would carry a new token.
        """
        if self._tokens:
            self._tokens.discard(request.headers.get("authorization", "").removeprefix("Bearer "))
        return self._tokens is not None

    def refuse_per_user(self, protocol: str) -> None:
        """Raises ConfigError if the credential is each user's own, for a protocol whose connections are shared."""
        if self.settings.per_user:
            raise Misplaced(
                f"'{self.name}' is each user's own account, which {protocol} tools cannot use", "credential"
            )

    async def close(self) -> None:
        """Cancels any request for a token that is in flight."""
        if self._tokens:
            await self._tokens.close()


def authenticator(environment: Environment, name: str, url: str | None) -> Authenticator:
    """Returns the shared `Authenticator` of a named credential.

    Args:
        environment: The adapter's environment.
        name: The name of an entry in `credentials`.
        url: The only address to which the requests will go. If the address is not known yet, pass None, and check
            `Authenticator.allows` before each use.

    Raises:
        ConfigError: The credential is unknown, or may not be sent to that host.
    """
    known = environment.credentials
    if name not in known:
        raise Misplaced(f"no credential is named '{name}'. {suggest(name, known)}", "credential")
    # The key holds the identity of the settings, so that a credential that a reload changed gets a new authenticator.
    found = environment.shared(
        (Authenticator, name, id(known[name])), lambda: Authenticator(name, known[name], environment)
    )
    if url and not found.allows(url):
        hosts = ", ".join(found.settings.hosts)
        raise Misplaced(f"the credential '{name}' goes only to {hosts}. Add this host to its `hosts`.", "credential")
    return found
