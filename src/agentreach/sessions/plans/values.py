"""What the references in a step's arguments stand for."""

import asyncio

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.results import paths, references
from agentreach.results.query.options import Query
from agentreach.results.query.select import select
from agentreach.sessions.plans.steps import Step, source

_QUERY_SECONDS = 5.0


def query_of(reference: JsonObject) -> Query:
    """Its `path` leads all the way from the named value."""
    name, path = source(reference)
    query = Query.of({key: value for key, value in reference.items() if key != references.KEY} | {"handle": name})
    query.path = paths.join(path, query.path or "").removeprefix(".") or None
    return query


async def part_of(value: Json, reference: JsonObject) -> Json:
    name, path = source(reference)
    if len(reference) == 1 and not (path and isinstance(value, str)):
        return paths.follow(value, paths.parse(path), f"'{name}'")
    return (await asyncio.to_thread(select, value, query_of(reference), _QUERY_SECONDS)).data


async def filled(value: Json, results: JsonObject, given: JsonObject) -> Json:
    async def fetch(reference: JsonObject) -> Json:
        name, _ = source(reference)
        return await part_of(results[name], reference) if name in results else given[codec.digest(reference)]

    return await references.resolve(value, fetch)


def is_empty(value: Json) -> bool:
    return value is None or value == ""


def about(step: Step, error: CallError) -> CallError:
    return CallError(error.code, f"Nothing was run, because of step '{step.id}': {error.message}")
