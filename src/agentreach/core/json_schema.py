"""Compiles JSON Schemas without ever fetching a reference, and finds the way around a schema."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from urllib.parse import unquote

import jsonschema_rs

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.patterns import schema_search

Validator = jsonschema_rs.Validator

_POINTER = re.compile(rb'"\$ref":("#(?:[^"\\]|\\.)++")')
_PATTERN = re.compile(rb'"pattern":("(?:[^"\\]|\\.)++")')
_BACKTRACKS = re.compile(r"\(\?(?:<?[=!]|>)|\\[1-9k]")


class InvalidSchema(ValueError):
    """A schema breaks the rules of JSON Schema. `where` is the path to the fault."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"not a valid JSON Schema: {getattr(error, 'message', error)}")
        self.where: list[str | int] = getattr(error, "instance_path", [])


def validator(schema: JsonObject, formats: dict[str, Callable[[str], bool]] | None = None) -> Validator:
    """Compiles a schema, or raises InvalidSchema.

    Args:
        schema: The schema, of any draft.
        formats: Checks for further formats, by name. If any are given, the standard formats are checked as well.
    """
    try:
        build = partial(
            jsonschema_rs.validator_for, schema, formats, validate_formats=bool(formats) or None, offline=True
        )
        compiled = build()
        if may_backtrack(schema):
            compiled = build(keywords={"pattern": _TimedPattern})
        _check_referenced(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidSchema(error) from None
    return compiled


def may_backtrack(schema: JsonObject) -> bool:
    """Says whether a schema has a `pattern` with lookaround or a backreference. Any other runs in linear time."""
    return any(_BACKTRACKS.search(codec.decode(found)) for found in _PATTERN.findall(codec.encode(schema)))


class _TimedPattern:
    """The `pattern` keyword with a time limit. The validator's own has none, and holds up every other thread."""

    def __init__(self, schema: JsonObject, pattern: str, path: object) -> None:
        self._pattern = pattern
        timed = schema_search(pattern) if _BACKTRACKS.search(pattern) else None
        self._search = timed or jsonschema_rs.validator_for({"pattern": pattern}).is_valid

    def validate(self, value: Json) -> None:
        """Raises ValueError with the pattern, which is what a fault of the usual keyword gives."""
        if isinstance(value, str) and not self._search(value):
            raise ValueError(self._pattern)


def _check_referenced(schema: JsonObject) -> None:
    """Validates the target of each `$ref`, which may lie where the meta-schema has not looked."""
    for pointer in map(codec.decode, set(_POINTER.findall(codec.encode(schema)))):
        draft = {"$schema": schema["$schema"]} if "$schema" in schema else {}
        if draft or pointer.rpartition("/")[0] != "#/$defs":
            jsonschema_rs.meta.validate(draft | {"allOf": [referenced(pointer, schema)]})


def pointer_steps(pointer: str) -> list[str]:
    """Splits a JSON Pointer, as it is written in a URL's fragment, into its steps."""
    return [step.replace("~1", "/").replace("~0", "~") for step in unquote(pointer).split("/")[1:]]


def descend(node: Json, steps: Iterable[str | int]) -> Json:
    """Follows the steps from `node`. Raises LookupError, TypeError or ValueError if they lead nowhere."""
    for step in steps:
        node = node[int(step) if isinstance(node, list) else str(step)]
    return node


def subschema(root: JsonObject, steps: Iterable[str | int]) -> JsonObject:
    """Returns the schema that the steps lead to from `root`, or an empty schema if they lead to none."""
    try:
        node = descend(root, steps)
    except (LookupError, TypeError, ValueError):
        return {}
    return node if isinstance(node, dict) else {}


def referenced(reference: str, root: JsonObject) -> JsonObject:
    """Returns the schema that a `$ref` points to within `root`, or an empty schema if it points elsewhere."""
    return subschema(root, pointer_steps(reference)) if unquote(reference).partition("/")[0] == "#" else {}


def parts(schema: JsonObject, root: JsonObject) -> Iterator[JsonObject]:
    """Yields the schema, and each schema that it applies to the same value by a reference, union or condition."""
    waiting: list[Json] = [schema]
    seen = set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            waiting += [member for key in ("allOf", "anyOf", "oneOf") for member in part.get(key, ())]
            waiting += [part.get(key) for key in ("if", "then", "else")]
            waiting += [member for key in ("dependentSchemas", "dependencies") for member in part.get(key, {}).values()]
            if "$ref" in part:
                # Where a reference cannot be followed here, it may allow anything.
                waiting.append(referenced(part["$ref"], root) or {"additionalProperties": True})


def without_properties(schema: JsonObject, names: Collection[str]) -> JsonObject:
    """Returns a copy of an object's schema that neither lists nor requires the named properties."""
    return {
        **schema,
        "properties": {name: value for name, value in schema.get("properties", {}).items() if name not in names},
        "required": [name for name in schema.get("required", ()) if name not in names],
    }
