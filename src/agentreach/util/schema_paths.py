"""Finds what a tool's input or output schema says about the value at a path."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from agentreach.core import json_schema
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.util.schema_outline import flatten, plain

_CONTAINERS = ("object", "array")
_OPENINGS = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "if")


def shape_at(root: JsonObject, path: Sequence[str | int | slice]) -> JsonObject:
    """Returns the schema of a part of a result, or an empty schema if the output schema does not describe the part.

    Raises:
        CallError: The output schema shows that there is nothing at the path.
    """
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
    """Returns whether a result is a list or an object where the argument needs a scalar, which no repair can mend."""
    if isinstance(flatten(wanted, root).get("type"), list):
        return False
    needed = plain(wanted, root).get("type")
    return output.get("type") in _CONTAINERS and needed in ("string", "integer", "number", "boolean")


def schemas_at(root: JsonObject, path: Iterable[str | int]) -> list[JsonObject]:
    """Gives every schema that describes the value at `path`, through references and unions.

    A number in the path steps into a list. The result is empty where the schema does not declare the path.
    """
    found = list(json_schema.parts(root, root))
    for step in path:
        inner = (part.get("items") if isinstance(step, int) else part.get("properties", {}).get(step) for part in found)
        described: Iterable[object] = ({} if each is True else each for each in inner)
        found = [part for each in described if isinstance(each, dict) for part in json_schema.parts(each, root)]
    return found


def examples_at(root: JsonObject, path: Iterable[str | int]) -> list[str]:
    """Gives the texts that the schema shows as examples of the value at `path`. A default is an example too."""
    steps = list(path)
    parts = schemas_at(root, steps)
    # The items of a list often have their examples on the list.
    if steps and isinstance(steps[-1], int):
        parts += schemas_at(root, steps[:-1])
    return [text for part in parts for key in ("examples", "example", "default") for text in _texts(part.get(key))]


def declared_paths(root: JsonObject) -> Iterator[tuple[str, ...]]:
    """Yields the path of every property at any depth, shallowest first. Paths step through lists without an index."""
    waiting: deque[tuple[tuple[str, ...], JsonObject]] = deque([((), root)])
    seen = set()
    while waiting:
        path, outer = waiting.popleft()
        for part in json_schema.parts(outer, root):
            if id(part) in seen:
                continue
            seen.add(id(part))
            if isinstance(items := part.get("items"), dict):
                waiting.append((path, items))
            for name, inner in part.get("properties", {}).items():
                yield (*path, name)
                waiting.append(((*path, name), inner))


def _texts(value: object) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) and value else []
