"""What is searched of a tool."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from agentreach.core.cards import summary
from agentreach.core.tool import Tool
from agentreach.routing.search.postings import Bag, bag
from agentreach.routing.terms import LONGEST_TEXT, is_chinese, searchable, spaced, terms

_MOST_PARAMETER_PHRASES = 120
_MOST_EXAMPLES = 50


class Document(NamedTuple):
    words: Bag
    pairs: Bag
    fragments: Bag
    name: Bag
    passage: str
    """The text that is embedded."""
    examples: list[str]
    is_chinese: bool


def counted(weighted: Iterable[tuple[float, Iterable[str]]]) -> Bag:
    counts: dict[str, float] = defaultdict(float)
    for weight, found in weighted:
        for term in found:
            counts[term] += weight
    return bag(counts)


def document(tool: Tool, written: Iterable[str] = ()) -> Document:
    """`written` are example requests besides the tool's own."""
    spec = tool.spec
    description = " ".join(searchable(spec.description).split())
    parameters = "; ".join(islice(_parameter_phrases(spec.input), _MOST_PARAMETER_PHRASES))
    examples = [searchable(example) for example in [*spec.examples, *written] if example.strip()][:_MOST_EXAMPLES]
    name = terms(tool.name)
    prose = terms(" ".join([description, spec.category or "", *spec.tags, *examples]))
    fields = [(2.0, name), (1.0, prose), (0.5, terms(parameters))]
    return Document(
        words=counted((weight, found.words) for weight, found in fields),
        pairs=counted((weight, found.pairs) for weight, found in fields),
        fragments=counted([(1.0, name.fragments), (0.5, terms(summary(tool)).fragments)]),
        name=bag(dict.fromkeys(terms(spaced(tool.name)).words, 1)),
        # Worded as a request, since that is what it is compared with.
        passage=f"Can you help me with {spaced(tool.name).lower()}? {description[:600]} {parameters[:400]}".strip(),
        examples=examples,
        is_chinese=is_chinese(description),
    )


def _parameter_phrases(schema: Any, depth: int = 0) -> Iterator[str]:
    """The names, descriptions and allowed values of a schema's arguments."""
    if not isinstance(schema, dict) or depth > 4:
        return
    if depth and isinstance(description := schema.get("description"), str):
        yield description[:200]
    if isinstance(values := schema.get("enum"), list):
        yield " ".join(value for value in values[:30] if isinstance(value, str))[:LONGEST_TEXT]
    if isinstance(properties := schema.get("properties"), dict):
        for name, inner in properties.items():
            yield spaced(name)
            yield from _parameter_phrases(inner, depth + 1)
    yield from _parameter_phrases(schema.get("items"), depth + 1)
