"""Rewrites input schemas into the forms that model vendors accept. Calls are still checked against the original.

The portable form uses only the part of JSON Schema that every vendor takes. The strict form is for OpenAI's strict
mode, in which every argument is required and null stands for an argument that is left out.

An argument named like `filter[x]`, `DateSent<` or `订单号` is shown as an identifier such as `filter_x_…`,
described with its real name, and renamed back in calls. `$ref` and `allOf` are written out, and a recursive
part is written out twice and then left open. A union at the root becomes one object, with a sentence that
lists the choices. `not`, `if` and other conditions are left out. Past 128 tools, or 512 for Anthropic and
Gemini, the rest are reached through `call_tool`.

OpenAI's strict mode is on for a tool unless it would forbid a valid call or the schema is past its limits. Open
objects, unions of objects, quotes in an enum, conditions, recursion and optional fields for which null differs from
absence turn it off. A strict model's null for an optional argument is read as leaving it out. It cannot add `_intent`
or `_budget`, and uses `read_result` instead. Anthropic's strict mode is not used.
"""

import hashlib
import json
import re

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.util.schema_outline import flatten

BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"})

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_ACCEPTED_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_COMBINING = frozenset({"oneOf", "anyOf", "allOf"})
_KEPT = BOUNDS | {"type", "description", "enum", "default", "format", "pattern", "minLength", "maxLength", "examples"}
_DROPPED = frozenset(
    {"not", "if", "contains", "patternProperties", "propertyNames", "prefixItems", "minProperties", "maxProperties"}
    | {"dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "$dynamicRef"}
)
_MOST_REFERENCES = 200
"""Definitions that each use the next twice double in size at every level when written out."""


class Portable:
    """A schema with an object at its root, no references, no `allOf`, and only identifiers as argument names."""

    def __init__(self, root: JsonObject) -> None:
        self.originals: dict[str, str] = {}
        """The real name of each renamed argument."""
        self.whole = True
        """Whether `schema` still has the original's whole structure."""
        self._root = root
        self._references = 0
        # Through JSON, since a vendor's client cannot encode a Decimal, and may change what it is given.
        self.schema: JsonObject = json.loads(codec.encode(self._top(self._convert(root, ("#",)))))

    def restored(self, value: Json) -> Json:
        """Gives arguments their real names. An argument given under both names is left for validation to refuse."""
        if isinstance(value, list):
            return [self.restored(item) for item in value]
        if not isinstance(value, dict):
            return value
        names = {alias: name for alias, name in self.originals.items() if name not in value}
        return {names.get(key, key): self.restored(item) for key, item in value.items()}

    def _top(self, node: JsonObject) -> JsonObject:
        """Builds the root. Vendors refuse a union there, so its choices become one object and a sentence."""
        top: JsonObject = {"type": "object", "properties": dict(node.get("properties", {}))}
        top |= {key: node[key] for key in ("description", "required", "additionalProperties") if key in node}
        choices = [self._top(choice) for choice in node.get("anyOf", ()) if choice.get("type") != "null"]
        if not choices:
            self.whole &= "properties" in node or node.get("additionalProperties") is False
            return top
        self.whole = False
        shapes: dict[str, list[JsonObject]] = {}
        for choice in choices:
            for name, shape in choice["properties"].items():
                if shape not in shapes.setdefault(name, []):
                    shapes[name].append(shape)
        properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in shapes.items()}
        properties |= node.get("properties", {})
        always = [name for name in properties if all(name in choice.get("required", ()) for choice in choices)]
        top |= {"properties": properties, "required": list(dict.fromkeys([*node.get("required", ()), *always]))}
        return noted(top, f"Give one of these sets of arguments: {' or '.join(map(_signature, choices))}.")

    def _convert(self, given: Json, within: tuple[str, ...]) -> JsonObject:
        node = flatten(given, self._root)
        if references := _references(given):
            self._references += 1
            if self._references > _MOST_REFERENCES or any(within.count(each) > 1 for each in references):
                self.whole = False
                stub: JsonObject = {key: node[key] for key in ("type", "description") if key in node}
                stub |= {"items": {}} if node.get("type") == "array" else {}
                return noted(stub, "Shaped like the same part elsewhere in this schema.")
            within = (*within, *references)
        self.whole &= _DROPPED.isdisjoint(node)
        # Old drafts make a bound exclusive with a boolean, which today's refuse.
        shown = {key: node[key] for key in node if key in _KEPT and not (key in BOUNDS and type(node[key]) is bool)}
        if "const" in node:
            shown["enum"] = [node["const"]]
        if choices := node.get("anyOf") or node.get("oneOf"):
            shown["anyOf"] = [self._convert(choice, within) for choice in choices]
        return shown | self._items(node, within) | self._members(node, within)

    def _items(self, node: JsonObject, within: tuple[str, ...]) -> JsonObject:
        items = node.get("prefixItems", node.get("items"))
        if isinstance(items, list) and items:
            return {"items": {"anyOf": [self._convert(item, within) for item in items]}}
        # OpenAI refuses an array that does not say what it holds.
        return {"items": self._convert(items, within)} if items or "array" in kinds(node) else {}

    def _members(self, node: JsonObject, within: tuple[str, ...]) -> JsonObject:
        shown: JsonObject = {}
        if "properties" in node:
            shown["properties"] = {}
            for name, inner in node["properties"].items():
                if inner is not False:
                    alias, shape = self._alias(name), self._convert(inner, within)
                    shown["properties"][alias] = shape if alias == name else noted(shape, f"Stands for {name}.")
        if isinstance(node.get("required"), list):
            shown["required"] = [self._alias(name) for name in node["required"]]
        others = True if "patternProperties" in node else node.get("additionalProperties")
        if others is not None:
            shown["additionalProperties"] = others if isinstance(others, bool) else self._convert(others, within)
        return shown

    def _alias(self, name: str) -> str:
        """Returns an identifier that depends on the name alone, and so is the same in every process and version."""
        if _NAME.fullmatch(name):
            return name
        readable = "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", name))[:55] or "arg"
        alias = f"{readable}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        self.originals[alias] = name
        return alias


def is_portable(schema: JsonObject) -> bool:
    """Says whether MCP clients can pass an input schema to their models as it is.

    VS Code drops every tool if one array lacks `items`. Anthropic's API refuses a union at the root, and a name such
    as `page[size]`.
    """
    if not _COMBINING.isdisjoint(schema) or "$ref" in schema:
        return False
    queue: list[Json] = [schema]
    for node in queue:
        if not isinstance(node, dict):
            continue
        items = node.get("items")
        if ("array" in kinds(node) and not isinstance(items, dict)) or not all(
            map(_ACCEPTED_NAME.fullmatch, node.get("properties", ()))
        ):
            return False
        queue += [items, node.get("additionalProperties"), *(part for key in _COMBINING for part in node.get(key, ()))]
        queue += [part for key in ("properties", "$defs", "definitions") for part in node.get(key, {}).values()]
    return True


def kinds(node: JsonObject) -> list[str]:
    """Returns a schema's `type` as a list."""
    kind = node.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def noted(node: JsonObject, note: str) -> JsonObject:
    """Returns a schema with a sentence added to its description."""
    return node | {"description": f"{node.get('description', '')} {note}".lstrip()}


def _references(node: Json) -> list[str]:
    if not isinstance(node, dict):
        return []
    own = [node["$ref"]] if "$ref" in node else []
    return own + [each for part in node.get("allOf", ()) for each in _references(part)]


def _signature(choice: JsonObject) -> str:
    required, shapes = choice.get("required", ()), choice["properties"]
    words = []
    for name in dict.fromkeys([*required, *shapes]):
        values = shapes.get(name, {}).get("enum", ())
        fixed = f"={codec.as_json(values[0])}" if len(values) == 1 else ""
        words.append(f"{name}{'' if name in required else '?'}{fixed}")
    return f"({', '.join(words)})"


_NATIVE = BOUNDS | {"type", "description", "enum", "properties", "required", "additionalProperties", "items", "anyOf"}
_DEEPEST = 10
_MOST_VALUES = 250
"""In one enum. Past this, OpenAI also limits their length."""
_LARGEST = 15_000
"""Bytes of schema, which keeps it far from the limits on properties and on text."""
_MOST_VALUES_IN_ALL = 1000
_ESCAPED = re.compile(r'["\\\x00-\x1f]')
"""The characters that JSON escapes. OpenAI refuses a strict schema with a quote or a line break in an enum."""


class _Unfit(Exception):
    """Strict mode would refuse the schema, or keep the model from a call that the schema allows."""


def strict_schema(portable: Portable) -> JsonObject | None:
    """Returns the schema for strict mode, or None if that mode would refuse it or rule out a valid call."""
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
    """Removes the nulls that stand for omitted arguments. `node` is the schema before it was made strict."""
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
    if any(isinstance(each, str) and _ESCAPED.search(each) for each in enum):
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
