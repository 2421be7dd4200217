"""The HTTP client and its connection pools.

Tools share pooled HTTP/1.1 connections, which close after 4 idle seconds. No cookie is kept. `HTTP_PROXY`,
`HTTPS_PROXY` and `NO_PROXY` apply, except that loopback is always direct. A request that is cancelled before its answer
begins keeps its connection until that answer comes, or until at most 2 s after the tool's timeout.
"""

import asyncio
import math
from datetime import timedelta

from pyreqwest import client
from pyreqwest.exceptions import BuilderError, RequestError

from agentreach.adapters.transport.request import Request, Tls
from agentreach.adapters.transport.response import Reply
from agentreach.adapters.transport.streaming import Stream
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.adapter import Environment
from agentreach.core.errors import CallError, Interrupted, Unreachable
from agentreach.core.secrets import Secrets
from agentreach.util.http import (
    body_reader,
    cancellation_check,
    client_builder,
    is_loopback,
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
        read_seconds = math.ceil(timeout) + 1
        pool = self._pools.get(read_seconds) or await self._open(read_seconds)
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
        raise_if_cancelled = cancellation_check()
        try:
            async with sending as response:
                raise_if_cancelled()
                reply = Reply(request, response, self._secrets)
                if stream and (splitter := stream.splitter(reply)):
                    reply.frames = await stream.gather(body_reader(response), splitter)
                else:
                    reply.body = await read_body(response, raise_if_cancelled, stream.received if stream else None)
                return reply
        except BuilderError:
            # The library finds this fault only on sending, but before any byte has left.
            raise _invalid("its URL is malformed, or longer than 65,534 bytes") from None
        except RequestError as error:
            raise_if_cancelled()
            raise _failure(error, origin_of(request.url)) from None

    async def close(self) -> None:
        """Closes every connection."""
        while self._pools:
            await self._pools.popitem()[1].close()

    async def _open(self, read_seconds: int) -> client.Client:
        async with self._opening:
            if read_seconds not in self._pools:
                self._pools[read_seconds] = await run_in_thread(self._build, read_seconds)
            return self._pools[read_seconds]

    def _build(self, read_seconds: int) -> client.Client:
        tls = self._tls
        builder = client_builder(direct=self._direct, ca=tls.ca if tls else None)
        builder = builder.connect_timeout(_CONNECT_TIMEOUT).pool_idle_timeout(_IDLE_TIMEOUT)
        builder = builder.read_timeout(timedelta(seconds=read_seconds))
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
