"""Finds the list or text that makes up most of a result."""

from itertools import islice

from agentreach.core.codec import Json
from agentreach.text.paths import Step

_SAMPLED_DEPTH = 8


def main_part(value: Json) -> tuple[list[Step], Json]:
    """Finds the list or text that makes up most of an object, such as the `items` of an API's response.

    Returns:
        The path to that part and the part. If there is no such part, an empty path and the value itself.
    """
    steps: list[Step] = []
    part, whole = value, 0.0
    while isinstance(part, dict) and 0 < len(part) <= 100:
        bulks = {key: len(key) + _bulk(child) for key, child in part.items()}
        whole = whole or sum(bulks.values())
        steps.append(key := max(bulks, key=bulks.__getitem__))
        part = part[key] if bulks[key] > whole / 2 else None
    return (steps, part) if isinstance(part, list | str) else ([], value)


def _bulk(value: Json, depth: int = _SAMPLED_DEPTH) -> float:
    """Estimates the length of the value as JSON, from samples."""
    if isinstance(value, str):
        return len(value) + 3
    if not (depth and value and isinstance(value, list | dict)):
        return 5
    if isinstance(value, dict):
        entries = islice(value.items(), 100 if depth == _SAMPLED_DEPTH else 20)
        sample = [len(str(key)) + 4 + _bulk(child, depth - 1) for key, child in entries]
    else:
        sample = [_bulk(item, depth - 1) for item in value[:: len(value) // 5 + 1]]
    return sum(sample) * len(value) / len(sample)
