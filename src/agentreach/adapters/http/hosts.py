"""Back ends whose host comes from the session's context, as in `https://{context.shop}.example.com`."""

import re
from typing import Self

from cachetools import LRUCache

from agentreach.adapters.credentials.auth import authenticator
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


class ContextHost:
    """Sends each request to the host that the caller's context names, if the credential's `hosts` allow that host.

    Args:
        url: The configured URL, with placeholders in its origin.
        origin: The start of `url`, up to its path.
        credential: The name of the credential whose `hosts` bound the choice.
        environment: The adapter's environment.
    """

    def __init__(self, url: str, origin: str, credential: str | None, environment: Environment) -> None:
        if not (credential and (found := authenticator(environment, credential, None)).settings.hosts):
            raise Misplaced("a host that depends on the context needs a `credential` that lists its `hosts`")
        if "{" in _PLACEHOLDER.sub("", origin):
            raise Misplaced("an argument cannot be part of the host. Put it in the path or the query.")
        self.origin = origin
        self.stand_in = _STAND_IN + url.removeprefix(origin)
        """The URL to build requests from. `send` gives them their real origin."""
        self._credential = found
        self._environment = environment
        self._clients: LRUCache[str, OriginClient] = LRUCache(1000)
        environment.secrets.add_url(self.stand_in)

    @classmethod
    def of(cls, url: str, credential: str | None, environment: Environment) -> Self | None:
        """Returns the sender for a URL whose host depends on the context, or None for any other URL."""
        origin = _ORIGIN.match(url)
        return cls(url, origin[0], credential, environment) if origin and _PLACEHOLDER.search(origin[0]) else None

    async def send(self, request: Request, call: Call, stream: Stream | None = None) -> Reply:
        """Sends a request that was built from `stand_in`, as `OriginClient.send` does."""
        origin = _PLACEHOLDER.sub(lambda placeholder: _host_part(call, placeholder[1]), self.origin)
        if (client := self._clients.get(origin)) is None:
            client = self._clients[origin] = self._client(origin)
        request.url = origin + request.url.removeprefix(_STAND_IN)
        return await client.send(request, call, stream)

    def _client(self, origin: str) -> OriginClient:
        try:
            if self._credential.allows(origin):
                return OriginClient(self._environment, origin, [self._credential])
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
