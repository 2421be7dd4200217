"""What an output schema says of a part of a result, and whether that part could be a given argument."""

from collections.abc import Sequence

from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.core.outline import flatten, plain

_CONTAINERS = ("object", "array")
_OPENINGS = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "if")


def shape_at(root: JsonObject, path: Sequence[str | int | slice]) -> JsonObject:
    """Empty where the schema does not say. Raises if it says that there is nothing there."""
    node, spread = plain(root, root), False
    for step in path:
        is_field = isinstance(step, str) and not step.isdecimal()
        if node.get("type") == "array":
            node, spread = plain(node.get("items"), root), spread or is_field or isinstance(step, slice)
            if not is_field:
                continue
        known = node.get("properties", {})
        if not isinstance(step, slice) and str(step) in known:
            node = plain(known[str(step)], root)
        elif known and is_field and not any(map(node.get, _OPENINGS)):
            raise CallError("invalid_params", f"its output has no '{str(step)[:100]}'. {suggest(str(step), known)}")
        elif node.get("type") in ("integer", "number", "boolean"):
            raise CallError("invalid_params", f"its output has a {node['type']} there, which has no parts.")
        else:
            return {}
    return {"type": "array"} if spread else node


def clashes(output: JsonObject, wanted: Json, root: JsonObject) -> bool:
    """Whether no repair could make the one into the other: a list or object is neither a number nor text."""
    if isinstance(flatten(wanted, root).get("type"), list):
        return False
    needed = plain(wanted, root).get("type")
    return output.get("type") in _CONTAINERS and needed in ("string", "integer", "number", "boolean")
