"""A connection pool that sends each request exactly once, keeps no cookies and follows no redirects."""

import asyncio
import math
from datetime import timedelta

from pyreqwest import client
from pyreqwest.exceptions import BuilderError, RequestError

from agentreach.adapters.credentials.request import Request
from agentreach.adapters.credentials.tls import Tls
from agentreach.adapters.http.frames import Stream
from agentreach.adapters.http.reply import Reply
from agentreach.adapters.http.urls import origin_of
from agentreach.core.adapter import Environment
from agentreach.core.bodies import body_reader, client_builder, heeding, read_body
from agentreach.core.errors import CallError, Interrupted, Unreachable
from agentreach.core.loopback import is_loopback
from agentreach.core.secrets import Secrets

# Under a read's timeout, so that a host that never accepts is known not to have been reached.
_CONNECT_TIMEOUT = timedelta(seconds=4)
# Many servers close an idle connection at 5 s, and a write that crosses the closing ends in doubt.
_IDLE_TIMEOUT = timedelta(seconds=4)


class Client:
    def __init__(self, tls: Tls | None, direct: bool, secrets: Secrets, pin: tuple[str, str] | None = None) -> None:
        """`pin` is a name and the one address at which to reach it."""
        self._pin = pin
        self._secrets = secrets
        self._tls = tls
        self._direct = direct
        self._pools: dict[int, client.Client] = {}
        self._opening = asyncio.Lock()

    async def send(self, request: Request, timeout: float, stream: Stream | None = None) -> Reply:
        """The answer, whatever its status. With `stream`, one that comes in frames is read frame by frame.

        The caller keeps to `timeout` by cancelling. The library goes on waiting for a cancelled request's answer, so
        a pool for each timeout drops the connections that stay silent for longer.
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
            # Found only now, though before anything is sent.
            raise _invalid("its URL is malformed, or longer than 65,534 bytes") from None
        except RequestError as error:
            heed()
            raise _failure(error, origin_of(request.url)) from None

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()

    async def _open(self, patience: int) -> client.Client:
        async with self._opening:
            if patience not in self._pools:
                self._pools[patience] = await asyncio.to_thread(self._build, patience)
            return self._pools[patience]

    def _build(self, patience: int) -> client.Client:
        builder = client_builder().user_agent("agent-reach")
        builder = builder.connect_timeout(_CONNECT_TIMEOUT).pool_idle_timeout(_IDLE_TIMEOUT)
        builder = builder.read_timeout(timedelta(seconds=patience))
        if self._direct:
            builder = builder.no_proxy()
        if self._pin:
            builder = builder.resolve(*self._pin, 0)
        if (tls := self._tls) and tls.ca:
            builder = builder.add_root_certificate_pem(tls.ca)
        if tls and tls.cert and tls.key:
            builder = builder.identity_pem(tls.cert if tls.key == tls.cert else tls.key + b"\n" + tls.cert)
        return builder.build()


def client_for(environment: Environment, url: str, tls: Tls | None = None) -> Client:
    """Loopback is never reached through the proxy that the environment names."""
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
