"""Calls a gRPC method with JSON, and converts each status to an error that says whether the request ran."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import grpc
from google.protobuf import json_format
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc import ChannelConnectivity as State
from grpc import StatusCode as Status

from agentreach.adapters.common import Unauthenticated, still_unsent
from agentreach.adapters.credentials import Tls
from agentreach.adapters.grpc.schemas import bare_value
from agentreach.core import codec, limits
from agentreach.core.call import Call, Progress
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Declined, Failed, Interrupted, Oversize, Unreachable
from agentreach.util.http import is_loopback
from agentreach.util.large_json import values_in, within_limit
from agentreach.util.threads import run_in_thread

_REFUSALS = frozenset(
    {
        Status.ABORTED,
        Status.ALREADY_EXISTS,
        Status.FAILED_PRECONDITION,
        Status.INVALID_ARGUMENT,
        Status.NOT_FOUND,
        Status.OUT_OF_RANGE,
        Status.PERMISSION_DENIED,
        Status.UNIMPLEMENTED,
    }
)
_TIMER_SLACK = 0.05
_ON_THE_LOOP = 16 * 1024
_WIDE_INTEGER = re.compile(r"(?<![^:,\[])-?(\d{16,20})(?![^,\]}])")


def metadata(headers: Mapping[str, str]) -> list[tuple[str, str | bytes]]:
    """Converts headers to gRPC metadata, in which the value of a name that ends in `-bin` must be bytes."""
    return [(name, value.encode() if name.endswith("-bin") else value) for name, value in headers.items()]


class Rpc:
    """One method of a service, which takes and returns JSON.

    Args:
        method: The method's descriptor.
        pool: The descriptor pool that holds the method's types.
    """

    def __init__(self, method: Any, pool: Any) -> None:
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self._pool = pool
        self._streams = method.server_streaming
        self._request = GetMessageClass(method.input_type)
        self._response = GetMessageClass(method.output_type)
        bare = bare_value(method.input_type)
        self._wrapped = bare is not None and bare.get("type") != "object"

    def encode(self, arguments: JsonObject) -> bytes:
        """Serialises arguments as the request message. Raises CallError if they do not fit or would be rounded."""
        text = codec.as_json(arguments["value"] if self._wrapped else arguments)
        try:
            message = json_format.Parse(text, self._request(), descriptor_pool=self._pool)
            if wide := {digits for digits in _WIDE_INTEGER.findall(text) if float(digits) != int(digits)}:
                kept = re.findall(r"\d+", json_format.MessageToJson(message, descriptor_pool=self._pool))
                if rounded := wide.difference(kept):
                    raise ValueError(f"{min(rounded)} would be rounded, since its field holds a double.")
            return bytes(message.SerializeToString())
        except (json_format.Error, EncodeError, ValueError) as error:
            raise CallError("invalid_params", str(error)) from None

    async def invoke(self, channel: grpc.aio.Channel, request: bytes, headers: Mapping[str, str], call: Call) -> Json:
        """Sends a serialised request and returns the response. A streaming method returns the list of its messages."""
        start = channel.unary_stream if self._streams else channel.unary_unary
        rpc = start(self.path)(request, metadata=metadata(headers), timeout=call.deadline.remaining())
        frames: list[Json] = []
        try:
            if not self._streams:
                return await self._read(await rpc)
            size = values = 0
            async for message in rpc:
                frames.append(frame := await self._read(message))
                values = within_limit(values + values_in(encoded := codec.encode(frame)))
                if (size := size + len(encoded)) > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                call.progress(Progress(frame=frame))
            return frames
        except grpc.aio.AioRpcError as error:
            if error.code() is Status.DEADLINE_EXCEEDED:
                # The pipeline has the same deadline. Its timer should end the call, so that this counts like any
                # timeout.
                await asyncio.sleep(_TIMER_SLACK)
            raise _failure(error, len(frames)) from None
        except asyncio.CancelledError:
            # gRPC raises this too when the channel is closed beneath a call that nobody has cancelled.
            if (task := asyncio.current_task()) and not task.cancelling():
                raise Failed("Reach closed before the answer came.") from None
            raise
        finally:
            rpc.cancel()

    async def _read(self, answer: bytes) -> Json:
        return self._decode(answer) if len(answer) < _ON_THE_LOOP else await run_in_thread(self._decode, answer)

    def _decode(self, answer: bytes) -> Json:
        try:
            message = self._response.FromString(answer)
            if len(answer) >= _ON_THE_LOOP:
                _count(message)
            return json_format.MessageToDict(
                message,
                preserving_proto_field_name=True,
                always_print_fields_with_no_presence=True,
                descriptor_pool=self._pool,
            )
        except (DecodeError, json_format.Error, TypeError, ValueError, RecursionError) as error:
            raise Failed(f"The answer does not fit the service's description: {error}") from None


def _count(root: Any) -> None:
    """Raises an error if a message holds more values than a result may.

    The size in bytes is no guide, because an empty message takes two bytes and is written out with all its fields.
    """
    values = 0
    waiting: list[Any] = [[root]]
    while waiting:
        for message in waiting.pop():
            for field, value in message.ListFields():
                items = (value.values() if isinstance(value, Mapping) else value) if field.is_repeated else [value]
                first = next(iter(items))
                each = limits.CONTAINER_VALUES + len(first.DESCRIPTOR.fields) if isinstance(first, Message) else 1
                values = within_limit(values + each * len(items))
                if each > 1:
                    waiting.append(items)


def _failure(error: grpc.aio.AioRpcError, frames: int) -> CallError:
    code, details = error.code(), error.details() or ""
    message = f"The call ended with {code.name}{f' after {frames:,} frames' if frames else ''}: {details}"
    if code is Status.RESOURCE_EXHAUSTED and f"vs. {limits.RESULT_BYTES})" in details:
        return Oversize(limits.RESULT_BYTES)
    if code is Status.DEADLINE_EXCEEDED:
        return CallError("timeout", f"{message}. The operator can raise the tool's `timeout`.", executed="unknown")
    if code is Status.UNAUTHENTICATED and not frames:
        return Unauthenticated(message)
    if code in _REFUSALS:
        return Failed(message) if frames else Declined(message)
    return Interrupted(message)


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
        credentials = grpc.ssl_channel_credentials(*((files.ca, files.key, files.cert) if files else ()))
        return grpc.aio.secure_channel(self._target, credentials, options)


async def _cause(channel: grpc.aio.Channel) -> str:
    """Returns why a channel failed to connect. gRPC reports that only to a call, so this makes a health check."""
    try:
        await channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=1)
    except grpc.aio.AioRpcError as error:
        return str(error.details())
    return "it was not ready"
