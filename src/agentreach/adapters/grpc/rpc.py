"""One method: JSON in, JSON out, and what each status says of the request."""

import asyncio
from collections.abc import Mapping
from typing import Any

import grpc
from google.protobuf import json_format
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode as Status

from agentreach.adapters.grpc.schemas import bare_value
from agentreach.adapters.sending import Unauthenticated
from agentreach.core import codec, limits
from agentreach.core.call import Call, Progress
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Declined, Failed, Interrupted, Oversize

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


def metadata(headers: Mapping[str, str]) -> list[tuple[str, str | bytes]]:
    return [(name, value.encode() if name.endswith("-bin") else value) for name, value in headers.items()]


class Rpc:
    def __init__(self, method: Any, pool: Any) -> None:
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self._pool = pool
        self._streams = method.server_streaming
        self._request = GetMessageClass(method.input_type)
        self._response = GetMessageClass(method.output_type)
        bare = bare_value(method.input_type)
        self._wrapped = bare is not None and bare.get("type") != "object"

    def encode(self, arguments: JsonObject) -> bytes:
        text = codec.encode(arguments["value"] if self._wrapped else arguments)
        try:
            return bytes(json_format.Parse(text, self._request(), descriptor_pool=self._pool).SerializeToString())
        except (json_format.ParseError, EncodeError) as error:
            raise CallError("invalid_params", str(error)) from None

    async def invoke(self, channel: grpc.aio.Channel, request: bytes, headers: Mapping[str, str], call: Call) -> Json:
        start = channel.unary_stream if self._streams else channel.unary_unary
        rpc = start(self.path)(request, metadata=metadata(headers), timeout=call.deadline.remaining())
        frames: list[Json] = []
        try:
            if not self._streams:
                return self._decode(await rpc)
            size = 0
            async for message in rpc:
                frames.append(frame := self._decode(message))
                if (size := size + len(codec.encode(frame))) > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                call.progress(Progress(frame=frame))
            return frames
        except grpc.aio.AioRpcError as error:
            if error.code() is Status.DEADLINE_EXCEEDED:
                # It is the pipeline's deadline too. Let that one end the call, so that it counts as any timeout does.
                await asyncio.sleep(_TIMER_SLACK)
            raise _failure(error, len(frames)) from None
        except asyncio.CancelledError:
            # gRPC raises this too when the channel is closed beneath a call that nobody has cancelled.
            if (task := asyncio.current_task()) and not task.cancelling():
                raise Failed("Reach closed before the answer came.") from None
            raise
        finally:
            rpc.cancel()

    def _decode(self, message: bytes) -> Json:
        try:
            return json_format.MessageToDict(
                self._response.FromString(message),
                preserving_proto_field_name=True,
                always_print_fields_with_no_presence=True,
                descriptor_pool=self._pool,
            )
        except (DecodeError, json_format.Error, TypeError, ValueError) as error:
            raise Failed(f"The answer does not fit the service's description: {error}") from None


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
