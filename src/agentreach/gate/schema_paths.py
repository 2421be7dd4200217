"""What a tool's schema says about the value at a path."""

from collections import deque
from collections.abc import Iterable, Iterator

from agentreach.core import schema
from agentreach.core.codec import JsonObject


def schemas_at(root: JsonObject, path: Iterable[str | int]) -> list[JsonObject]:
    """Gives every schema that describes the value at `path`, through references and unions.

    A number in the path steps into a list. The result is empty where the schema does not declare the path.
    """
    found = list(schema.parts(root, root))
    for step in path:
        inner = (part.get("items") if isinstance(step, int) else part.get("properties", {}).get(step) for part in found)
        described: Iterable[object] = ({} if each is True else each for each in inner)
        found = [part for each in described if isinstance(each, dict) for part in schema.parts(each, root)]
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
        for part in schema.parts(outer, root):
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
