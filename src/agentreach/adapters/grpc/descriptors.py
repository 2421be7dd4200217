"""A server's own description of its messages and services, or one compiled from files."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from agentreach.adapters.grpc.rpc import metadata
from agentreach.core.errors import ConfigError, Unreachable


class Described(NamedTuple):
    files: dict[str, FileDescriptorProto]
    services: list[str]


def compiled(protos: Sequence[Path], import_paths: Sequence[Path]) -> Described:
    """In a process of its own, since protoc writes its errors straight to stderr."""
    sources = [proto.resolve() for proto in protos]
    folders = dict.fromkeys([*(path.resolve() for path in import_paths), *(source.parent for source in sources)])
    with TemporaryDirectory() as scratch:
        target = Path(scratch, "descriptors")
        options = [f"-o{target}", "--include_imports", "--include_source_info", *(f"-I{path}" for path in folders)]
        done = subprocess.run(
            [sys.executable, "-Pm", "grpc_tools.protoc", *options, *sources], capture_output=True, timeout=100
        )
        if done.returncode:
            raise ConfigError(f"protoc failed: {done.stderr.decode(errors='replace').strip()}")
        files = FileDescriptorSet.FromString(target.read_bytes()).file
    named = [file for file in files if any(folder / file.name in sources for folder in folders)]
    services = [f"{file.package}.{service.name}".lstrip(".") for file in named for service in file.service]
    if not services:
        raise ConfigError("the files in `protos` declare no service. Name the one that does.")
    return Described({file.name: file for file in files}, services)


async def reflected(channel: grpc.aio.Channel, headers: Mapping[str, str]) -> Described:
    # The two versions have the same messages.
    for version in ("v1", "v1alpha"):
        stream = channel.stream_stream(
            f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
            ServerReflectionRequest.SerializeToString,
            ServerReflectionResponse.FromString,
        )
        try:
            return await _reflect(stream, headers)
        except grpc.aio.AioRpcError as error:
            if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                raise Unreachable(f"reflection failed with {error.code().name}: {error.details()}") from None
    raise ConfigError("the server does not offer reflection. Name its .proto files in `protos`.")


async def _reflect(stream: Any, headers: Mapping[str, str]) -> Described:
    async def ask(field: str, values: Sequence[str]) -> list[Any]:
        requests = [ServerReflectionRequest(**{field: value}) for value in values]
        return [answer async for answer in stream(iter(requests), metadata=metadata(headers))]

    listed = await ask("list_services", ["*"])
    services = [service.name for answer in listed for service in answer.list_services_response.service]
    files: dict[str, FileDescriptorProto] = {}
    asked: set[str] = set()
    answers = await ask("file_containing_symbol", services)
    while answers:
        for answer in answers:
            found = map(FileDescriptorProto.FromString, answer.file_descriptor_response.file_descriptor_proto)
            files |= {file.name: file for file in found}
        missing = {name for file in files.values() for name in file.dependency} - files.keys() - asked
        asked |= missing
        answers = await ask("file_by_filename", sorted(missing)) if missing else []
    return Described(files, services)
