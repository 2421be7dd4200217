"""Replacing the references in a step's arguments with the values that they stand for."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from agentreach.core import codec, limits
from agentreach.core.caveats import Caveat, inherited, merged
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.file import File
from agentreach.core.provenance import Provenance
from agentreach.plans.steps import source
from agentreach.results import references
from agentreach.results.query.options import Query
from agentreach.results.query.select import select
from agentreach.results.service import caveats_of
from agentreach.text import paths
from agentreach.util.large_json import encode_in_chunks

Compute = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs a query in a thread, within the budget of the plan's request."""

Caveats = dict[str, list[Caveat]]
"""The caveats of a plan's values: a result's by its step's id, and a given value's by its reference's digest."""


def query_of(reference: JsonObject) -> Query:
    """Returns a reference as a query, whose `path` leads all the way from the named value."""
    name, path = source(reference)
    query = Query.of({key: value for key, value in reference.items() if key != references.KEY} | {"handle": name})
    query.path = paths.join(path, query.path or "").removeprefix(".") or None
    return query


async def part_of(
    value: Json, reference: JsonObject, compute: Compute, file: File | None = None
) -> tuple[Json, list[Caveat]]:
    """Gives the part of a value that a reference selects, and the caveats of the reference's own query."""
    name, path = source(reference)
    if len(reference) == 1 and not (path and isinstance(value, str)) and path.rpartition(".")[2] != "text":
        if (part := paths.directly(value, path)) is not None:
            return part, []
        notes: list[str] = []
        part = await compute(lambda: paths.follow(value, paths.parse(path), f"'{name}'", notes))
        return part, inherited([Caveat("query", note) for note in notes], references.label(reference))
    selection = await compute(partial(select, value, query_of(reference), Provenance(file=file)))
    return selection.data, inherited(caveats_of(selection), references.label(reference))


async def filled(
    value: Json,
    results: JsonObject,
    given: JsonObject,
    caveats: Caveats,
    compute: Compute,
    *,
    is_large: bool,
    files: Mapping[str, File] | None = None,
) -> tuple[Json, list[Caveat]]:
    """Gives `value` with its references replaced, and the caveats of the data that took their place."""
    taken: list[Caveat] = []
    room = limits.REQUEST_BYTES

    async def fetch(reference: JsonObject) -> Json:
        # Many references to one value share it in memory, but would be written out once for each.
        nonlocal room
        part = await find(reference)
        if isinstance(part, list | dict):
            room -= len(await compute(partial(encode_in_chunks, part)))
        elif isinstance(part, str):
            room -= len(part)
        if room < 0:
            raise CallError("too_large", f"The arguments are larger than {limits.REQUEST_BYTES:,} bytes. Send less.")
        return part

    async def find(reference: JsonObject) -> Json:
        name, _ = source(reference)
        if name not in results:
            digest = codec.digest(reference)
            taken.extend(caveats.get(digest, ()))
            return given[digest]
        part, own = await part_of(results[name], reference, compute, (files or {}).get(name))
        taken.extend([*caveats.get(name, ()), *own])
        return part

    return await references.resolve(value, fetch, is_large=is_large), merged(taken)


def is_empty(value: Json) -> bool:
    """Says whether a value is null or empty text."""
    return value is None or value == ""
