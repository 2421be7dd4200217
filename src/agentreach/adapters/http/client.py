"""The HTTP client: connection pools, credentials for one origin, and the rules for following redirects."""

import asyncio
import math
import socket
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import timedelta
from urllib.request import getproxies, proxy_bypass

from pyreqwest import client
from pyreqwest.exceptions import BuilderError, RequestError
from pyreqwest.http import Url

from agentreach.adapters.common import labels, still_unsent
from agentreach.adapters.credentials.auth import Authenticator, Request, Tls, authenticator
from agentreach.adapters.http.response import Reply
from agentreach.adapters.http.streaming import Stream
from agentreach.adapters.http.urls import origin_of
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.errors import CallError, ConfigError, Declined, Interrupted, Unreachable
from agentreach.core.secrets import Secrets
from agentreach.util.http import (
    Address,
    address_of,
    body_reader,
    client_builder,
    heeding,
    is_loopback,
    is_own,
    parse_address,
    read_body,
)
from agentreach.util.threads import run_in_thread

# This is shorter than a read's timeout, so that a host that never accepts is known not to have been reached.
_CONNECT_TIMEOUT = timedelta(seconds=4)
# Many servers close an idle connection after 5 s, and a write that is sent at that moment has an unknown outcome.
_IDLE_TIMEOUT = timedelta(seconds=4)


class Client:
    """A connection pool that sends each request exactly once, keeps no cookies and follows no redirects.

    Args:
        tls: The certificates of an `mtls` credential.
        direct: Whether to ignore the proxy that the environment names.
        secrets: The secrets to remove from quoted responses.
        pin: A host name, and the only IP address at which to reach that host.
    """

    def __init__(self, tls: Tls | None, direct: bool, secrets: Secrets, pin: tuple[str, str] | None = None) -> None:
        """Creates the client. Its connections are opened on first use."""
        self._pin = pin
        self._secrets = secrets
        self._tls = tls
        self._direct = direct
        self._pools: dict[int, client.Client] = {}
        self._opening = asyncio.Lock()

    async def send(self, request: Request, timeout: float, stream: Stream | None = None) -> Reply:
        """Sends a request and returns the response, whatever its status.

        Args:
            request: The request to send.
            timeout: The caller's timeout in seconds, which the caller enforces by cancelling. The library goes on
                waiting for a cancelled request, so each timeout has its own pool, which drops connections that stay
                silent for longer.
            stream: Reads the response frame by frame, if the response is a stream.

        Raises:
            Unreachable: No connection could be made, so nothing was sent.
            Interrupted: The connection broke, so the request may have run.
        """
        patience = math.ceil(timeout) + 1
        pool = self._pools.get(patience) or await self._open(patience)
        try:
            # With a larger buffer, the library would hold back the first frames of a stream.
            builder = pool.request(request.method, request.url).streamed_read_buffer_limit(1)
            if request.headers:
                builder = builder.headers(request.headers)
            if request.body:
                builder = builder.body_bytes(request.body)
            elif request.method in ("POST", "PUT", "PATCH"):
                builder = builder.header("content-length", "0")
            sending = builder.build_streamed()
        except ValueError as error:
            raise _invalid(getattr(error, "message", error)) from None
        heed = heeding()
        try:
            async with sending as response:
                heed()
                reply = Reply(request, response, self._secrets)
                if stream and (splitter := stream.splitter(reply)):
                    reply.frames = await stream.gather(body_reader(response), splitter)
                else:
                    reply.body = await read_body(response, heed)
                return reply
        except BuilderError:
            # The library finds this fault only on sending, but before any byte has left.
            raise _invalid("its URL is malformed, or longer than 65,534 bytes") from None
        except RequestError as error:
            heed()
            raise _failure(error, origin_of(request.url)) from None

    async def close(self) -> None:
        """Closes every connection."""
        while self._pools:
            await self._pools.popitem()[1].close()

    async def _open(self, patience: int) -> client.Client:
        async with self._opening:
            if patience not in self._pools:
                self._pools[patience] = await run_in_thread(self._build, patience)
            return self._pools[patience]

    def _build(self, patience: int) -> client.Client:
        tls = self._tls
        builder = client_builder(direct=self._direct, ca=tls.ca if tls else None)
        builder = builder.connect_timeout(_CONNECT_TIMEOUT).pool_idle_timeout(_IDLE_TIMEOUT)
        builder = builder.read_timeout(timedelta(seconds=patience))
        if self._pin:
            builder = builder.resolve(*self._pin, 0)
        if tls and tls.cert and tls.key:
            builder = builder.identity_pem(tls.cert if tls.key == tls.cert else tls.key + b"\n" + tls.cert)
        return builder.build()


def client_for(environment: Environment, url: str, tls: Tls | None = None) -> Client:
    """Returns the shared client for a URL. Loopback is never reached through the proxy that the environment names."""
    direct = is_loopback(url)
    return environment.shared((Client, tls, direct), lambda: Client(tls, direct, environment.secrets))


def _invalid(cause: object) -> CallError:
    return CallError("invalid_params", f"These arguments make no valid HTTP request: {cause}.")


def _failure(error: RequestError, origin: str) -> CallError:
    # The library's ConnectError also covers a link that closed after sending; only the cause tells them apart.
    causes = [cause["message"] for cause in error.details["causes"] or ()]
    # A cause that quotes the URL may quote a key in its query.
    reason = next((cause for cause in reversed(causes) if "://" not in cause), error.message)
    if "client error (Connect)" in causes:
        return Unreachable(f"Could not connect to {origin}: {reason}.")
    return Interrupted(f"The connection to {origin} broke: {reason}.")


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


class Trail:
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


_MOST_REDIRECTS = 10
_FETCH_TIMEOUT = 30.0


class Link:
    """Sends requests to one origin, with that origin's credentials.

    Args:
        environment: The adapter's environment.
        url: Any URL of the origin.
        credential: The name of a credential, or the authenticators to apply in order.
    """

    def __init__(
        self, environment: Environment, url: str, credential: str | Sequence[Authenticator] | None = None
    ) -> None:
        """Raises ConfigError for a bad URL or an unknown credential."""
        self.origin = origin_of(url)
        environment.secrets.add_url(url)
        if isinstance(credential, str):
            credential = [authenticator(environment, credential, self.origin)]
        self._credentials = credential or ()
        self._environment = environment
        self._client = client_for(environment, url, next((one.tls for one in self._credentials if one.tls), None))

    async def send(self, request: Request, call: Call | None = None, stream: Stream | None = None) -> Reply:
        """Sends a request and returns the response, whatever its status. Only a read follows redirects.

        Args:
            request: A request for a URL of this origin.
            call: Supplies the caller's context, the idempotency key and the trace. Without a call, the request counts
                as a read.
            stream: Reads the response frame by frame, if the response is a stream.
        """
        if call:
            request.headers |= labels(call)
        if self._credentials:
            reply = await self._authenticated(request, call, stream)
        else:
            reply = await self._client.send(request, _timeout(call), stream)
        return await self._follow(request, reply, call, stream) if reply.status in REDIRECTS else reply

    async def _authenticated(
        self, request: Request, call: Call | None, stream: Stream | None, again: bool = True
    ) -> Reply:
        attempt = request.copy()
        with still_unsent(call) if call else nullcontext():
            for credential in self._credentials:
                await credential.apply(attempt, call.caller.context if call else {})
        reply = await self._client.send(attempt, _timeout(call), stream)
        # A 401 proves that nothing ran, so even a write may go again with a new token.
        if reply.status == 401 and any(credential.rejected(attempt) for credential in self._credentials) and again:
            return await self._authenticated(request, call, stream, again=False)
        return reply

    async def _follow(self, request: Request, reply: Reply, call: Call | None, stream: Stream | None) -> Reply:
        if call and call.tool.effect != "read":
            refuse_redirected_write(reply)
            return reply
        at_home, trail = True, Trail(self.origin)
        for _ in range(_MOST_REDIRECTS):
            request = redirected(request, reply, self._environment.secrets)
            # Once another host has chosen the address, the credential is no longer sent, even to this origin.
            at_home = at_home and origin_of(request.url) == self.origin
            if at_home:
                reply = await self._authenticated(request, call, stream)
            elif self._environment.confined:
                raise Declined(f"{self.origin} redirected elsewhere, and what is registered by API may not follow.")
            else:
                pin = await trail.pin_for(reply.url, request.url)
                reply = await self._elsewhere(request, pin, _timeout(call), stream)
            if reply.status not in REDIRECTS:
                return reply
        raise Declined(f"{self.origin} redirected more than {_MOST_REDIRECTS} times.")

    async def _elsewhere(
        self, request: Request, pin: tuple[str, str] | None, timeout: float, stream: Stream | None
    ) -> Reply:
        if not pin:
            return await client_for(self._environment, request.url).send(request, timeout, stream)
        client = Client(None, False, self._environment.secrets, pin)
        try:
            return await client.send(request, timeout, stream)
        finally:
            await client.close()


def _timeout(call: Call | None) -> float:
    return call.tool.timeout if call else _FETCH_TIMEOUT
