"""Keeps the channel to a gRPC server, and replaces the channel when it fails."""

import os
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import grpc
from grpc import ChannelConnectivity as State

from agentreach.adapters.common import still_unsent
from agentreach.adapters.transport.request import Tls
from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.errors import Unreachable
from agentreach.util.http import is_loopback


class Channel:
    """A channel to one server, which is connected before a request is sent on it.

    gRPC answers UNAVAILABLE both before and after sending, so only connecting first can prove that a request was not
    sent.

    Args:
        target: The server's `host:port`.
        secure: Whether to use TLS.
        files: The certificates of an `mtls` credential.
    """

    def __init__(self, target: str, secure: bool, files: Tls | None) -> None:
        self._target = target
        self._secure = secure
        self._files = files
        self._roots = ((files and files.ca) or _roots_from_environment()) if secure else None
        self._current: grpc.aio.Channel | None = None
        self._users: Counter[grpc.aio.Channel] = Counter()

    @asynccontextmanager
    async def connected(self, call: Call | None = None) -> AsyncIterator[grpc.aio.Channel]:
        """Yields a channel that is ready. Raises Unreachable if the server cannot be reached."""
        if not self._current or self._current.get_state() is State.TRANSIENT_FAILURE:
            # A failed channel would wait out a backoff of up to two minutes, though the server may be back.
            self._current = self._open()
        channel = self._current
        self._users[channel] += 1
        try:
            with still_unsent(call) if call else nullcontext():
                await self._ready(channel)
            yield channel
        finally:
            self._users[channel] -= 1
            # Closing a channel cancels its calls, so a replaced channel stays open until its last call ends.
            for unused in [old for old, users in self._users.items() if not users and old is not self._current]:
                del self._users[unused]
                await unused.close()

    async def close(self) -> None:
        """Closes every open channel, which cancels its calls."""
        for channel in list(self._users):
            await channel.close()

    async def _ready(self, channel: grpc.aio.Channel) -> None:
        while (state := channel.get_state(try_to_connect=True)) is not State.READY:
            if state is State.TRANSIENT_FAILURE:
                raise Unreachable(f"Cannot connect to {self._target}: {await _cause(channel)}")
            await channel.wait_for_state_change(state)

    def _open(self) -> grpc.aio.Channel:
        options = [
            ("grpc.max_receive_message_length", limits.RESULT_BYTES),
            # A service config from DNS could retry or hedge a write.
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", int(not is_loopback(f"http://{self._target}"))),
        ]
        if not self._secure:
            return grpc.aio.insecure_channel(self._target, options)
        files = self._files
        credentials = grpc.ssl_channel_credentials(self._roots, *((files.key, files.cert) if files else ()))
        return grpc.aio.secure_channel(self._target, credentials, options)


def _roots_from_environment() -> bytes | None:
    """Returns the CAs in `SSL_CERT_FILE`, which gRPC itself ignores. gRPC's own variable takes precedence."""
    file = Path(os.environ.get("SSL_CERT_FILE", ""))
    return file.read_bytes() if file.is_file() and not os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH") else None


async def _cause(channel: grpc.aio.Channel) -> str:
    """Returns why a channel failed to connect. gRPC reports that only to a call, so this makes a health check."""
    try:
        await channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=1)
    except grpc.aio.AioRpcError as error:
        return str(error.details())
    return "it was not ready"
