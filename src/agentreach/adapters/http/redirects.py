"""Decides which redirects are followed, and what the next request may carry.

A read within its origin is followed up to 10 times, with its credential.

A read to another origin is followed without its headers, its credential or any secret in the query. It is refused if it
has a body, leaves HTTPS, leads to a link-local address, or leads from outside to loopback or a private network. A name
is checked by its addresses, and the request goes to one of those.

A write is never followed. A 303 is a success with `{status, location}`, a 307 or 308 did not run, and after a 301 or
302 the outcome is unknown.
"""

import asyncio
import socket
from urllib.request import getproxies, proxy_bypass

from pyreqwest.http import Url

from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.response import Reply
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.errors import CallError, ConfigError, Declined, Interrupted
from agentreach.core.secrets import Secrets
from agentreach.util.http import (
    Address,
    address_of,
    is_loopback,
    is_own,
    parse_address,
)

REDIRECTS = frozenset({301, 302, 303, 307, 308})

_IF_MOVED = "If the tool has moved, the operator should change its URL."


def redirected(request: Request, reply: Reply, secrets: Secrets) -> Request:
    """Returns the request that follows the redirect of a read.

    Another origin gets no header except Accept, no body and no secret.
    """
    if not (location := reply.header("location")):
        raise Declined(f"{origin_of(request.url)} answered HTTP {reply.status} with no address to follow.")
    try:
        url = str(Url(request.url).join(location).with_fragment(None))
        origin = origin_of(url)
    except (ValueError, ConfigError):
        raise Declined(f"{origin_of(request.url)} redirected to something that is not an HTTP URL.") from None
    following = Request(request.method, url, request.headers.copy(), request.body)
    if reply.status == 303 and request.method != "HEAD":
        following.method, following.body = "GET", b""
        following.headers.pop("content-type", None)
    if origin != origin_of(request.url):
        following.headers = {name: value for name, value in request.headers.items() if name == "accept"}
        # Servers often copy the query, key and all, into the new address.
        following.drop_query(lambda _, value: secrets.scrub(value) != value)
        if objection := _objection(request.url, following, secrets):
            raise _not_followed(url, objection)
    return following


class RedirectGuard:
    """Checks the other origins to which one read is redirected.

    A redirect may lead into a private network only if the read has not yet left a private network.
    """

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._went_outside = False

    async def pin_for(self, source: str, url: str) -> tuple[str, str] | None:
        """Checks the addresses of the redirect from `source` to `url`, and returns the host name with one address.

        The request must use that address, because DNS can give another answer next time. The result is None if the host
        is already an IP address, or if its name is left to the proxy.
        """
        parsed, addresses = Url(url), await _addresses(url)
        name = parsed.host_str or ""
        if not (addresses or (getproxies().keys() & {parsed.scheme, "all"} and not proxy_bypass(name))):
            raise Interrupted(f"{origin_of(source)} redirected to {origin_of(url)}, whose name is unknown.")
        if any(_leads_inwards(source, address) for address in addresses):
            raise _not_followed(url, "it leads to an address private to this machine")
        if not all(address.is_global for address in addresses) and not await self._is_inside():
            raise _not_followed(url, "it leads from outside into a private network")
        self._went_outside |= not addresses or addresses[0].is_global
        return (name, str(addresses[0])) if addresses and not address_of(url) else None

    async def _is_inside(self) -> bool:
        home = [] if self._went_outside else await _addresses(self._origin)
        return bool(home) and not any(address.is_global for address in home)


def refuse_redirected_write(reply: Reply) -> None:
    """Raises an error for a redirected write, unless the status is 303, which says that the write was carried out.

    A write is sent only once, to the address that the operator gave.
    """
    if reply.status == 303:
        return
    target = (reply.header("location") or "").partition("?")[0]
    message = (
        f"{origin_of(reply.url)} redirected to {target} (HTTP {reply.status}), and a write is never sent twice. "
        f"{_IF_MOVED}"
    )
    # 301 and 302 are also how older servers answer a form that they have processed.
    raise CallError("upstream_error", message, executed="no" if reply.status in (307, 308) else "unknown")


async def _addresses(url: str) -> list[Address]:
    """Returns the IP addresses of a URL's host. The list is empty if the name cannot be resolved here."""
    if address := address_of(url):
        return [address]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(Url(url).host_str, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [parse_address(str(entry[4][0]).partition("%")[0]) for entry in found]


def _leads_inwards(source: str, address: Address) -> bool:
    return address.is_link_local or (is_own(address) and not is_loopback(source))


def _not_followed(url: str, reason: str) -> Declined:
    return Declined(f"The redirect to {origin_of(url)} was not followed, since {reason}. {_IF_MOVED}")


def _objection(source: str, following: Request, secrets: Secrets) -> str | None:
    if Url(source).scheme == "https" and not following.url.startswith("https:"):
        return "it leaves HTTPS"
    if following.body:
        return "it would hand the request's body to another host"
    if secrets.scrub(path := Url(following.url).path) != path:
        return "it would hand a secret to another host"
    return None
