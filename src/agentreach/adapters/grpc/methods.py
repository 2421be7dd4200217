"""From descriptors to tools."""

from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, MethodOptions
from google.protobuf.descriptor_pool import DescriptorPool

from agentreach.adapters.grpc.descriptors import Described
from agentreach.adapters.grpc.rpc import Rpc
from agentreach.adapters.grpc.schemas import Schemas
from agentreach.core.adapter import Listing, Offer
from agentreach.core.codec import JsonObject
from agentreach.core.model import suggest


def listing(described: Described, wanted: Sequence[str]) -> Listing:
    files, found = described.files, Listing([])
    # A pool of its own, since two servers can define one name differently.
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
    """By full name. A comment's path is pairs of a field's number and an index, from the file down."""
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
