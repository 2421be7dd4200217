"""OpenAI's strict mode, in which every argument is required and null stands for one that is left out."""

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.formats.portable import BOUNDS, Portable, kinds, noted

_NATIVE = BOUNDS | {"type", "description", "enum", "properties", "required", "additionalProperties", "items", "anyOf"}
_DEEPEST = 10
_MOST_VALUES = 250
"""In one enum. Past this, OpenAI also limits their length."""
_LARGEST = 15_000
"""Bytes of schema, which keeps it far from the limits on properties and on text."""
_MOST_VALUES_IN_ALL = 1000


class _Unfit(Exception):
    """Strict mode would refuse the schema, or keep the model from a call that the schema allows."""


def strict_schema(portable: Portable) -> JsonObject | None:
    encoded = codec.encode(portable.schema)
    # A folded schema takes arguments that it does not list.
    if not portable.whole or len(encoded) > _LARGEST or b"[folded: " in encoded:
        return None
    values: list[Json] = []
    try:
        # Reach refuses an argument that a tool does not name, unless its schema says otherwise.
        strict = _tightened({"additionalProperties": False} | portable.schema, 1, values)
    except _Unfit:
        return None
    return strict if len(values) <= _MOST_VALUES_IN_ALL else None


def without_nulls(value: Json, node: JsonObject) -> Json:
    """Leaves out what a strict model left out. `node` is the schema as it was before it was made strict."""
    node = next(filter(_nests, node.get("anyOf", ())), node)
    if isinstance(value, list):
        return [without_nulls(item, node.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    shapes = node.get("properties", {})
    optional = shapes.keys() - node.get("required", ())
    given = {name: item for name, item in value.items() if item is not None or name not in optional}
    return {name: without_nulls(item, shapes.get(name, {})) for name, item in given.items()}


def _tightened(node: JsonObject, depth: int, values: list[Json]) -> JsonObject:
    choices, enum = node.get("anyOf", ()), node.get("enum", ())
    # Among several objects, nothing says which one's nulls were meant.
    unclear = sum(map(_nests, choices)) > 1 or bool(choices) == bool(kinds(node))
    if unclear or depth > _DEEPEST or len(enum) > _MOST_VALUES or any(isinstance(each, dict | list) for each in enum):
        raise _Unfit
    values += enum
    strict = {key: value for key, value in node.items() if key in _NATIVE}
    if rest := {key: value for key, value in node.items() if key not in _NATIVE}:
        strict = noted(strict, codec.as_json(rest))
    if choices:
        strict["anyOf"] = [_tightened(choice, depth, values) for choice in choices]
    if "items" in node:
        strict["items"] = _tightened(node["items"], depth + 1, values)
    if "object" in kinds(node):
        shapes, required = node.get("properties", {}), node.get("required", ())
        if node.get("additionalProperties") is not False or set(required) - shapes.keys():
            raise _Unfit
        tight = {name: _tightened(shape, depth + 1, values) for name, shape in shapes.items()}
        strict["properties"] = tight | {
            name: _optional(shapes[name], tight[name]) for name in shapes if name not in required
        }
        strict["required"] = list(shapes)
    return strict


def _optional(node: JsonObject, strict: JsonObject) -> JsonObject:
    if not any("null" in kinds(each) for each in (node, *node.get("anyOf", ()))):
        return {"anyOf": [strict, {"type": "null"}]}
    # To an update, null may mean "clear this field", and the model could no longer say "leave it".
    if node.get("default", ...) is not None:
        raise _Unfit
    return strict


def _nests(node: JsonObject) -> bool:
    return "anyOf" in node or not {"object", "array"}.isdisjoint(kinds(node))
