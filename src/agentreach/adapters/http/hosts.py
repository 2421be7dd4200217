"""Back ends whose host comes from the session's context, as in `https://{context.shop}.example.com`."""

import re
from collections.abc import Sequence

from cachetools import LRUCache

from agentreach.adapters.credentials.auth import Authenticator, authenticator
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.response import Reply
from agentreach.adapters.transport.streaming import Stream
from agentreach.config.origin import Misplaced
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.errors import CallError, ConfigError

_ORIGIN = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{context\.([\w-]+)\}")
_HOST_PART = re.compile(r"[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*(?::[0-9]{1,5})?")
# The domain is reserved, so a request that somehow kept this origin would reach nobody.
_STAND_IN = "https://context.invalid"


def context_origin(url: str) -> str | None:
    """Returns the start of a URL, up to its path, if its host depends on the context. Otherwise it returns None."""
    origin = _ORIGIN.match(url)
    return origin[0] if origin and _PLACEHOLDER.search(origin[0]) else None


class ContextHost:
    """Sends each request to the host that the caller's context names, if the credentials' `hosts` allow that host.

    Args:
        environment: The adapter's environment.
        url: The configured URL, with placeholders in its origin.
        credential: The name of a credential, or the authenticators to apply in order.
    """

    def __init__(self, environment: Environment, url: str, credential: str | Sequence[Authenticator] | None) -> None:
        if isinstance(credential, str):
            credential = [authenticator(environment, credential, None)]
        if not (credential and all(one.settings.hosts for one in credential)):
            raise Misplaced("a host that depends on the context needs a `credential` that lists its `hosts`")
        self.origin = context_origin(url) or url
        if "{" in _PLACEHOLDER.sub("", self.origin):
            raise Misplaced("an argument cannot be part of the host. Put it in the path or the query.")
        self.stand_in = _STAND_IN + url.removeprefix(self.origin)
        """The URL to build requests from. `send` gives them their real origin."""
        self.user_credentials = [one.name for one in credential if one.settings.per_user]
        self._credentials = credential
        self._environment = environment
        self._clients: LRUCache[str, OriginClient] = LRUCache(1000)
        environment.secrets.add_url(self.stand_in)

    async def send(self, request: Request, call: Call, stream: Stream | None = None) -> Reply:
        """Sends a request that was built from `stand_in`, as `OriginClient.send` does."""
        origin = _PLACEHOLDER.sub(lambda placeholder: _host_part(call, placeholder[1]), self.origin)
        if (client := self._clients.get(origin)) is None:
            client = self._clients[origin] = self._client(origin)
        request.url = origin + request.url.removeprefix(_STAND_IN)
        return await client.send(request, call, stream)

    def _client(self, origin: str) -> OriginClient:
        try:
            if all(one.allows(origin) for one in self._credentials):
                return OriginClient(self._environment, origin, self._credentials)
        except (ValueError, ConfigError):
            raise _refusal("does not make a valid host") from None
        raise _refusal("names a host that is not among the credential's `hosts`")


def _host_part(call: Call, key: str) -> str:
    value = call.caller.context.get(key)
    if value is None:
        raise _refusal(f"has no '{key}', which chooses this tool's host")
    if type(value) not in (str, int) or not _HOST_PART.fullmatch(str(value)):
        raise _refusal(f"has a '{key}' that cannot be part of a host name")
    return str(value).lower()


def _refusal(problem: str) -> CallError:
    return CallError("forbidden", f"Nothing was sent: the session's context {problem}. Tell the operator.")
