"""What is searched of a tool."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from agentreach.core.tool import Tool
from agentreach.routing.terms import spaced, terms

_LONGEST_DESCRIPTION = 2000
_MOST_PARAMETER_PHRASES = 120


def parameter_phrases(schema: Any, depth: int = 0) -> Iterator[str]:
    """The names, descriptions and allowed values of a schema's arguments."""
    if not isinstance(schema, dict) or depth > 4:
        return
    if depth and isinstance(description := schema.get("description"), str):
        yield description[:200]
    if isinstance(values := schema.get("enum"), list):
        yield " ".join(value for value in values[:30] if isinstance(value, str))
    if isinstance(properties := schema.get("properties"), dict):
        for name, inner in properties.items():
            yield spaced(name)
            yield from parameter_phrases(inner, depth + 1)
    yield from parameter_phrases(schema.get("items"), depth + 1)


def term_counts(tool: Tool) -> dict[str, float]:
    spec = tool.spec
    counts: dict[str, float] = defaultdict(float)
    for weight, text in (
        (2.0, tool.name),
        (1.0, " ".join([spec.description[:_LONGEST_DESCRIPTION], spec.category or "", *spec.tags, *spec.examples])),
        (0.5, " ".join(islice(parameter_phrases(spec.input), _MOST_PARAMETER_PHRASES))),
    ):
        for term in terms(text):
            counts[term] += weight
    return counts
