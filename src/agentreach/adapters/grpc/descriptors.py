"""Loads the descriptors of a server's messages and services, and turns their methods into tools."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet, MethodOptions
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from agentreach.adapters.grpc.rpc import Rpc, metadata
from agentreach.adapters.grpc.schemas import Schemas
from agentreach.core.adapter import Listing, Offer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError, Unreachable
from agentreach.core.model import suggest


class Described(NamedTuple):
    """The file descriptors by file name, and the full names of the services to consider."""

    files: dict[str, FileDescriptorProto]
    services: list[str]


def compiled(protos: Sequence[Path], import_paths: Sequence[Path]) -> Described:
    """Compiles .proto files into descriptors. This blocks.

    protoc runs in a process of its own, because it writes its errors straight to stderr.
    """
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
    """Asks a server for its descriptors, through either version of the reflection service."""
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


def listing(described: Described, wanted: Sequence[str]) -> Listing:
    """Returns a tool for each method of the `wanted` services, or of all but gRPC's own if none is named."""
    files, found = described.files, Listing([])
    # Each source has its own pool, because two servers can define one name differently.
    pool = DescriptorPool()
    for name in TopologicalSorter({name: file.dependency for name, file in files.items()}).static_order():
        try:
            pool.Add(files[name])
        except (KeyError, TypeError) as error:
            found.problems.append(f"{name} is missing or invalid: {error}")
    comments = dict(comment for file in files.values() for comment in _comments(file))
    short = {name: name.rpartition(".")[2] for name in described.services}
    for name in set(wanted).difference(short, short.values()):
        found.problems.append(f"there is no service '{name}'. {suggest(name, short)}")
    chosen = [name for name in short if (name in wanted or short[name] in wanted if wanted else name[:5] != "grpc.")]
    uses = Counter(short[name] for name in chosen)
    for name in chosen:
        try:
            service = pool.FindServiceByName(name)
        except KeyError:
            found.problems.append(f"{name} is left out: its description is incomplete")
            continue
        prefix = short[name] if uses[short[name]] == 1 else name.replace(".", "_")
        for method in service.methods:
            if method.client_streaming:
                found.problems.append(f"{method.full_name} is left out: it takes a stream of requests")
            else:
                found.offers.append(_offer(f"{prefix}_{method.name}", method, pool, comments))
    return found


def _offer(name: str, method: Any, pool: DescriptorPool, comments: dict[str, str]) -> Offer:
    level = method.GetOptions().idempotency_level
    settings: JsonObject = {
        "description": comments.get(method.full_name)
        or f"{method.name} of the {method.containing_service.name} service",
        "input": Schemas(comments).input(method.input_type),
    }
    if level == MethodOptions.IDEMPOTENT:
        settings["idempotency"] = "safe"
    return Offer(name, settings, "read" if level == MethodOptions.NO_SIDE_EFFECTS else None, Rpc(method, pool))


def _comments(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    """Yields the full name and the comment of each commented definition in a file.

    A comment's path is a series of pairs, from the file down. Each pair is a field's number and an index.
    """
    for location in file.source_code_info.location:
        if (text := location.leading_comments or location.trailing_comments) and len(location.path) % 2 == 0:
            node, names = file, [file.package]
            try:
                for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                    node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                    names.append(node.name)
            except (AttributeError, LookupError, TypeError):
                continue  # It is on an import or an option.
            yield ".".join(filter(None, names)), " ".join(text.split())
