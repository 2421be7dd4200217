"""Host and Origin checks, which keep a web page from reaching a server on its visitor's own machine or network."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from agentreach.config.settings import ServerSettings
from agentreach.core.errors import CallError
from agentreach.server.http import Request


class Origins:
    def __init__(self, settings: ServerSettings) -> None:
        self._hosts = {_hostname(f"//{host}") for host in settings.hosts}
        self._origins = {origin.rstrip("/").lower() for origin in settings.origins}
        self._refusal = lru_cache(256)(self._judge)

    def check(self, request: Request) -> None:
        headers = request.headers
        if refusal := self._refusal(
            headers.get(b"host", b""), headers.get(b"origin"), (request.scope.get("server") or "?")[0]
        ):
            raise CallError("forbidden", refusal)

    def _judge(self, host_header: bytes, origin_header: bytes | None, local_address: str) -> str | None:
        host = host_header.decode("latin-1").lower()
        name = _hostname(f"//{host}")
        # Rebinding needs a name. Off loopback, a server has names of its own that it knows only if it is told them.
        guarded = self._hosts or _is_loopback(local_address)
        if guarded and not (name == "localhost" or name in self._hosts or _is_address(name)):
            return f"This server does not answer to the host '{name}'. Add it to server.hosts."
        if origin_header is None:
            return None
        origin = origin_header.decode("latin-1").lower()
        neighbours = _is_loopback(name) and _is_loopback(_hostname(origin))
        if origin in self._origins or origin.partition("://")[2] == host or neighbours:
            return None
        return f"The origin '{origin}' may not call this server. Add it to server.origins."


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_address(name) and ip_address(name).is_loopback)
