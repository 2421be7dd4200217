"""A channel that is known to be connected before a request goes on it.

gRPC answers UNAVAILABLE both before and after sending, so only connecting first can prove a request unsent.
"""

import grpc
from grpc import ChannelConnectivity as State

from agentreach.adapters.credentials import Tls
from agentreach.adapters.http.urls import is_loopback
from agentreach.core import limits
from agentreach.core.errors import Unreachable


class Channel:
    def __init__(self, target: str, secure: bool, files: Tls | None) -> None:
        self._target = target
        self._secure = secure
        self._files = files
        self._channel: grpc.aio.Channel | None = None

    async def connected(self) -> grpc.aio.Channel:
        if self._channel and self._channel.get_state() is State.TRANSIENT_FAILURE:
            # It would wait out a backoff of up to two minutes, though the server may be back.
            failed, self._channel = self._channel, None
            await failed.close()
        channel = self._channel = self._channel or self._open()
        while (state := channel.get_state(try_to_connect=True)) is not State.READY:
            if state is State.TRANSIENT_FAILURE:
                raise Unreachable(f"Cannot connect to {self._target}: {await _cause(channel)}")
            await channel.wait_for_state_change(state)
            if channel is not self._channel:
                raise Unreachable(f"Cannot connect to {self._target}.")
        return channel

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()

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
        credentials = grpc.ssl_channel_credentials(*((files.ca, files.key, files.cert) if files else ()))
        return grpc.aio.secure_channel(self._target, credentials, options)


async def _cause(channel: grpc.aio.Channel) -> str:
    """A channel tells why it failed only to a call, so this makes a harmless one."""
    try:
        await channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=1)
    except grpc.aio.AioRpcError as error:
        return str(error.details())
    return "it was not ready"
