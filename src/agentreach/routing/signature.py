"""Writes a tool's arguments on one line, with enough detail that a model can call the tool without its schema."""

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.routing.cards import needed, shorten
from agentreach.util.schema_outline import plain

_DEEPEST = 3
_MOST_OPTIONAL = 12
_MOST_VALUES = 12
_MOST_CHOICES = 4
_NOTE_LENGTH = 80
_LONGEST = 1200
"""Characters. Past this, nested objects are named but not opened."""


def signature(schema: JsonObject) -> str:
    """Returns a schema's arguments as in `path: string, edits: [{old: string}], dryRun?: boolean`.

    Args:
        schema: The tool's input schema. An ellipsis marks each place where part of it is left out.
    """
    root = plain(schema, schema)
    for depth in range(_DEEPEST, 0, -1):
        sets = [_members(each, schema, depth, noted=True) for each in _choices(root, schema)]
        text = ", ".join(filter(None, [_members(root, schema, depth, noted=True), " | ".join(filter(None, sets))]))
        if len(text) <= _LONGEST:
            return text
    return f"{text[:_LONGEST]}…"


def _choices(node: JsonObject, root: JsonObject) -> list[JsonObject]:
    return [plain(choice, root) for choice in (node.get("anyOf") or node.get("oneOf") or ())[:_MOST_CHOICES]]


def _members(node: JsonObject, root: JsonObject, depth: int, *, noted: bool = False) -> str:
    """Lists an object's members, the required ones first. With `noted`, those have their descriptions."""
    shapes = {name: plain(shape, root) for name, shape in node.get("properties", {}).items()}
    required = [name for name in needed(node) if "default" not in shapes.get(name, {})]
    optional = [name for name in shapes if name not in required]
    parts = []
    for name in required:
        shape = shapes.get(name, {})
        note = shorten(str(shape.get("description", "")), _NOTE_LENGTH) if noted else ""
        parts.append(f"{name}: {_kind(shape, root, depth - 1)}" + (f" ({note})" if note else ""))
    parts += [f"{name}?: {_kind(shapes[name], root, depth - 1)}" for name in optional[:_MOST_OPTIONAL]]
    return ", ".join(parts + ["…"] * (len(optional) > _MOST_OPTIONAL))


def _kind(node: JsonObject, root: JsonObject, depth: int) -> str:
    values: list[Json] = [node["const"]] if "const" in node else node.get("enum", [])
    if values:
        return "|".join([*map(codec.as_json, values[:_MOST_VALUES]), *["…"] * (len(values) > _MOST_VALUES)])
    if node.get("properties"):
        return f"{{{_members(node, root, depth) if depth > 0 else '…'}}}"
    if node.get("type") == "array":
        items = plain(node.get("items"), root)
        # A list of objects counts as one level, which the object takes.
        return f"[{_kind(items, root, depth - ('properties' not in items)) if depth >= 0 else '…'}]"
    if choices := _choices(node, root):
        return "|".join(dict.fromkeys(_kind(choice, root, depth - 1) for choice in choices)) if depth >= 0 else "…"
    return str(node.get("type", "any")) + (f" as {node['format']}" if "format" in node else "")
