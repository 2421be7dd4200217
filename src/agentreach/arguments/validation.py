"""Where a value departs from its schema."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any

from jsonschema_rs import ValidationError

from agentreach.core import codec, json_schema
from agentreach.core.codec import Json, JsonObject
from agentreach.core.model import Location

MOST_FAULTS = 5000
"""Arguments with more are refused without an attempt at repair."""

_MOST_VALUES = 20_000


@dataclass(slots=True)
class Fault:
    path: Location
    keyword: str
    limit: Any
    """What the keyword asks for: types, options, a bound, a missing name, or the names that are too many."""
    value: Json
    schema: JsonObject = field(default_factory=dict)
    """The schema that has the keyword."""
    is_property: bool = False
    """Whether a schema names this value, as opposed to an item of a list or an entry of a map."""
    branches: list[list["Fault"]] = field(default_factory=list)
    """For a union, why each member does not fit."""


def find_faults(
    validator: json_schema.Validator, root: JsonObject, value: Json, excused: Callable[[Fault], bool]
) -> list[Fault]:
    if codec.encode(value).count(b",") > _MOST_VALUES:
        # The validator builds all of its errors at once, which for this many values could take seconds.
        try:
            validator.validate(value)
        except ValidationError as error:
            if first := _faults([error], root, excused):
                return first
    return _faults(validator.iter_errors(value), root, excused)


def _faults(errors: Iterable[ValidationError], root: JsonObject, excused: Callable[[Fault], bool]) -> list[Fault]:
    found = []
    for error in islice(errors, MOST_FAULTS):
        path, kind = tuple(error.instance_path), error.kind
        owner = json_schema.subschema(root, error.schema_path[:-1])
        named = bool(path) and ("properties", path[-1]) in pairwise(error.evaluation_path)
        fault = Fault(path, kind.name, None, error.instance, owner, named)
        if members := getattr(kind, "context", None):
            if all(members):
                fault.branches = [_faults(member, root, excused) for member in members]
        else:
            fault.limit = kind.value
        if all(fault.branches) and not excused(fault):
            found.append(fault)
    return found


def names_in(part: JsonObject, root: JsonObject) -> list[str]:
    """The properties that a schema for an object speaks of."""
    named = (
        name
        for each in json_schema.parts(part, root)
        for key in ("properties", "required")
        for name in each.get(key, ())
    )
    return list(dict.fromkeys(named))


def is_closed(root: JsonObject, part: JsonObject | None = None) -> bool:
    """A tool that lists its arguments and says nothing of others takes no others. `part` is an object within it."""
    parts = list(json_schema.parts(root if part is None else part, root))
    others = ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames")
    return any("properties" in each for each in parts) and all(
        each.get(keyword, False) is False for each in parts for keyword in others
    )
