"""A plan's steps as the caller writes them, and the dependencies between the steps."""

import re
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Struct

from agentreach.core import limits
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.results import references

_ID = re.compile(r"[\w-]{1,64}")
_EXAMPLE = '[{"id":"a","tool":"…","arguments":{}},{"id":"b","tool":"…","arguments":{"x":{"$from":"a.field"}}}]'


class Step(Struct, forbid_unknown_fields=True):
    """One tool call in a plan, as the caller wrote it."""

    tool: str
    id: str = ""
    arguments: JsonObject = {}
    after: list[str] = []
    """The steps that must succeed first. `parse` adds those that the arguments refer to."""


def parse(given: Json) -> list[Step]:
    """Reads a plan's steps, gives each an id, and adds the dependencies that the steps' references imply.

    Raises:
        CallError: The steps are malformed, too many, or depend on each other in a cycle.
    """
    if isinstance(given, list) and len(given) > limits.PLAN_STEPS:
        raise CallError("too_large", f"A plan has at most {limits.PLAN_STEPS} steps. Split it.")
    if isinstance(given, list):
        given = [_without_nulls(step) for step in given]
    try:
        steps = msgspec.convert(given, list[Step])
    except msgspec.ValidationError as error:
        raise _invalid(f"The steps are not valid: {str(error)[:300]}. Write them as {_EXAMPLE}.") from None
    if not steps:
        raise _invalid(f"The plan has no steps. Write them as {_EXAMPLE}.")
    ids: set[str] = set()
    for number, step in enumerate(steps, 1):
        step.id = step.id or f"step{number}"
        if not _ID.fullmatch(step.id):
            raise _invalid(f"'{step.id[:100]}' cannot be a step's id. Use up to 64 letters, digits, _ and -.")
        if step.id in ids:
            raise _invalid(f"Two steps have the id '{step.id}'. Give each its own.")
        ids.add(step.id)
    for step in steps:
        if unknown := set(step.after) - ids:
            raise _invalid(f"Step '{step.id}' is to run after '{min(unknown)[:100]}', which is not a step.")
        step.after = list(dict.fromkeys([*step.after, *(name for name in sources(step.arguments) if name in ids)]))
    _refuse_cycles(steps)
    return steps


def _refuse_cycles(steps: list[Step]) -> None:
    """Raises CallError for a cycle, which there cannot be if each step waits only for steps that are listed earlier."""
    earlier: set[str] = set()
    for step in steps:
        if not earlier.issuperset(step.after):
            break
        earlier.add(step.id)
    else:
        return
    try:
        TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except CycleError as error:
        raise _invalid(f"The steps wait for each other in a cycle: {' -> '.join(error.args[1])}. Break it.") from None


def source(reference: JsonObject) -> tuple[str, str]:
    """Returns the name that a reference starts from, and the reference's path from there."""
    return references.split(reference[references.KEY])


def sources(value: Json) -> list[str]:
    """Returns the names that the references in a value start from."""
    return [source(reference)[0] for reference in references.found_in(value)]


def ends(steps: list[Step]) -> list[Step]:
    """Returns the steps whose results no other step takes. These results are what the plan is run for."""
    taken = {name for step in steps if step.after for name in sources(step.arguments)}
    return [step for step in steps if step.id not in taken]


def _without_nulls(step: Json) -> Json:
    """Drops a step's null keys, since models and typed clients write null for a key that they leave out."""
    if isinstance(step, dict) and None in step.values():
        return {key: value for key, value in step.items() if value is not None}
    return step


def _invalid(message: str) -> CallError:
    return CallError("invalid_params", message)


def about(step: Step, error: CallError) -> CallError:
    """Returns an error that blames a step, and says that nothing was run."""
    return CallError(error.code, f"Nothing was run, because of step '{step.id}': {error.message}")
