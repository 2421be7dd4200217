"""Finds each place where a value does not fit its JSON Schema."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any

from jsonschema_rs import ValidationError

from agentreach.core import codec, json_schema
from agentreach.core.codec import Json, JsonObject
from agentreach.core.model import Location

MOST_FAULTS = 5000
"""The most faults that are collected. Arguments with this many are refused without an attempt at repair."""

_MOST_VALUES = 20_000


@dataclass(slots=True)
class Fault:
    """One way in which the value at `path` fails one keyword of its schema."""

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
    validator: json_schema.Validator, root: JsonObject, value: Json, is_ignored: Callable[[Fault], bool]
) -> list[Fault]:
    """Validates a value and returns its faults. For a very large value, it may return only the first fault.

    Args:
        validator: The compiled form of `root`.
        root: The whole schema.
        value: The value to validate.
        is_ignored: Says whether a fault is to be ignored.
    """
    if codec.encode(value).count(b",") > _MOST_VALUES:
        # The validator builds all of its errors at once, which for this many values could take seconds.
        try:
            validator.validate(value)
        except ValidationError as error:
            if first := _faults([error], root, is_ignored):
                return first
    return _faults(validator.iter_errors(value), root, is_ignored)


def _faults(errors: Iterable[ValidationError], root: JsonObject, is_ignored: Callable[[Fault], bool]) -> list[Fault]:
    found = []
    for error in islice(errors, MOST_FAULTS):
        path, kind = tuple(error.instance_path), error.kind
        owner = json_schema.subschema(root, error.schema_path[:-1])
        named = bool(path) and ("properties", path[-1]) in pairwise(error.evaluation_path)
        fault = Fault(path, kind.name, None, error.instance, owner, named)
        if members := getattr(kind, "context", None):
            if all(members):
                fault.branches = [_faults(member, root, is_ignored) for member in members]
        else:
            fault.limit = kind.value
        if all(fault.branches) and not is_ignored(fault):
            found.append(fault)
    return found


def names_in(part: JsonObject, root: JsonObject) -> list[str]:
    """Returns the property names that the object schema `part` declares or requires. `root` resolves references."""
    named = (
        name
        for each in json_schema.parts(part, root)
        for key in ("properties", "required")
        for name in each.get(key, ())
    )
    return list(dict.fromkeys(named))


def is_closed(root: JsonObject, part: JsonObject | None = None) -> bool:
    """Returns whether a schema lists its properties and does not explicitly allow others.

    Unlike JSON Schema, Reach takes such a schema to refuse other names.

    Args:
        root: The tool's input schema.
        part: The schema of an object inside `root`, to check instead of `root` itself.
    """
    parts = list(json_schema.parts(root if part is None else part, root))
    others = ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames")
    return any("properties" in each for each in parts) and all(
        each.get(keyword, False) is False for each in parts for keyword in others
    )
