"""Reads a JSON Schema as a tree of named arguments, with its references and `allOf` parts resolved."""

from collections.abc import Iterator

from agentreach.core.codec import Json, JsonObject
from agentreach.core.json_schema import referenced

_LONGEST_CHAIN = 8
"""References that lead only to each other would never end."""


def flatten(node: Json, root: JsonObject, hops: int = _LONGEST_CHAIN) -> JsonObject:
    """Merges a schema with the schemas that its `$ref` and `allOf` name. The result is too loose for validation."""
    if not isinstance(node, dict) or not hops:
        return {}
    if "$ref" not in node and "allOf" not in node:
        return node
    parts = [referenced(node["$ref"], root)] if "$ref" in node else []
    own = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
    merged: JsonObject = {}
    for part in (*(flatten(part, root, hops - 1) for part in (*parts, *node.get("allOf", ()))), own):
        joined: JsonObject = {}
        if "properties" in merged:
            joined["properties"] = merged["properties"] | part.get("properties", {})
        if "required" in merged:
            joined["required"] = list(dict.fromkeys([*merged["required"], *part.get("required", ())]))
        merged |= part | joined
    return merged


def plain(node: Json, root: JsonObject) -> JsonObject:
    """Flattens a schema, and removes the null that an optional value may also be."""
    flat = flatten(node, root)
    choices = [flatten(choice, root) for choice in flat.get("anyOf") or flat.get("oneOf") or ()]
    choices = [choice for choice in choices if choice.get("type") != "null"]
    if len(choices) == 1:
        flat = choices[0] | {key: value for key, value in flat.items() if key not in ("anyOf", "oneOf")}
    elif choices and all("const" in choice for choice in choices):
        flat = flat | {"enum": [choice["const"] for choice in choices]}
    if isinstance(kinds := flat.get("type"), list):
        flat = flat | {"type": next((kind for kind in kinds if kind != "null"), "null")}
    return flat


def members(node: Json, root: JsonObject) -> Iterator[tuple[str, Json]]:
    """Yields the name and schema of each argument one level down, through objects, lists, maps and unions."""
    queue, seen = [node], set()
    for part in queue:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            flat = flatten(part, root)
            yield from flat.get("properties", {}).items()
            queue += [
                flat.get("items"),
                flat.get("additionalProperties"),
                *flat.get("anyOf", ()),
                *flat.get("oneOf", ()),
            ]
