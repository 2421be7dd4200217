"""Calls a gRPC method with JSON, and converts each status to an error that says whether the request ran.

Arguments and results follow protobuf's JSON mapping, under the field names of the .proto file. Zero and false are
included. A 64-bit integer is taken as a number or as digits, and comes back as digits in a string. One that a double
would round, as in a `Struct`, is refused. A request that is a bare well-known type, such as `StringValue`, is the
argument `value`.

With no connection or a failed TLS handshake, the call did not execute and is retried. It also did not execute after
`INVALID_ARGUMENT`, `NOT_FOUND`, `ALREADY_EXISTS`, `PERMISSION_DENIED`, `UNAUTHENTICATED`, `FAILED_PRECONDITION`,
`OUT_OF_RANGE`, `ABORTED` or `UNIMPLEMENTED`, unless a stream had begun. After any other status, including
`UNAVAILABLE`, that is unknown, so a write is not retried.
"""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

import grpc
from google.protobuf import json_format
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode as Status

from agentreach.adapters.common import Unauthenticated
from agentreach.adapters.grpc.schemas import bare_value
from agentreach.core import codec, limits
from agentreach.core.call import Call, Progress
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Declined, Failed, Interrupted, Oversize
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
                call.received(len(message := await rpc))
                return await self._read(message)
            size = values = 0
            async for message in rpc:
                frames.append(frame := await self._read(message))
                values = within_limit(values + values_in(encoded := codec.encode(frame)))
                if (size := size + len(encoded)) > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                call.received(size)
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
