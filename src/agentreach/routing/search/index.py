"""The search index of one version of the catalogue, in which each tool is a row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentreach.core.codec import Json, JsonObject
from agentreach.core.tool import Tool
from agentreach.routing.cards import summary
from agentreach.routing.search.names import Names
from agentreach.routing.search.operation_scores import WEIGHTS, OperationScorer
from agentreach.routing.search.operations import Operations
from agentreach.routing.search.postings import Bag, Floats, Postings, bag
from agentreach.routing.search.vectors import unit
from agentreach.text.words import LONGEST_TEXT, is_chinese, searchable, spaced, terms
from agentreach.util.schema_outline import flatten

_MOST_PARAMETER_PHRASES = 120
_MOST_EXAMPLES = 50


class Document(NamedTuple):
    """The searchable terms and texts of one tool."""

    words: Bag
    pairs: Bag
    fragments: Bag
    name: Bag
    passage: str
    """The text that is embedded."""
    examples: list[str]
    is_chinese: bool


def counted(weighted: Iterable[tuple[float, Iterable[str]]]) -> Bag:
    """Counts the terms of several fields into one bag. Each occurrence counts for its field's weight."""
    counts: dict[str, float] = defaultdict(float)
    for weight, found in weighted:
        for term in found:
            counts[term] += weight
    return bag(counts)


def document(tool: Tool, written: Iterable[str] = ()) -> Document:
    """Extracts the searchable terms of a tool. `written` are example requests to add to the tool's own."""
    spec = tool.spec
    description = " ".join(searchable(spec.description).split())
    parameters = "; ".join(islice(_parameter_phrases(spec.input, spec.input, set()), _MOST_PARAMETER_PHRASES))
    examples = [searchable(example) for example in [*spec.examples, *written] if example.strip()][:_MOST_EXAMPLES]
    name = terms(tool.name)
    prose = terms(" ".join([description, spec.category or "", *spec.tags, *examples]))
    fields = [(2.0, name), (1.0, prose), (0.5, terms(parameters))]
    return Document(
        words=counted((weight, found.words) for weight, found in fields),
        pairs=counted((weight, found.pairs) for weight, found in fields),
        fragments=counted([(1.0, name.fragments), (0.5, terms(summary(tool)).fragments)]),
        name=bag(dict.fromkeys(terms(spaced(tool.name)).words, 1)),
        # The passage is worded as a request, since it is compared with requests.
        passage=f"Can you help me with {spaced(tool.name).lower()}? {description[:600]} {parameters[:400]}".strip(),
        examples=examples,
        is_chinese=is_chinese(description),
    )


def _parameter_phrases(node: Json, root: JsonObject, seen: set[str], depth: int = 0) -> Iterator[str]:
    """Yields the names, descriptions and allowed values of a schema's arguments, through references and unions.

    `seen` holds the references that have been followed, so that a shared or recursive schema is read once.
    """
    if not isinstance(node, dict) or depth > 4:
        return
    if isinstance(reference := node.get("$ref"), str):
        if reference in seen:
            return
        seen.add(reference)
    schema = flatten(node, root)
    if depth and isinstance(description := schema.get("description"), str):
        yield description[:200]
    if isinstance(values := schema.get("enum"), list):
        yield " ".join(value for value in values[:30] if isinstance(value, str))[:LONGEST_TEXT]
    if isinstance(properties := schema.get("properties"), dict):
        for name, inner in properties.items():
            yield spaced(name)
            yield from _parameter_phrases(inner, root, seen, depth + 1)
    for inner in (schema.get("items"), *schema.get("oneOf", ()), *schema.get("anyOf", ())):
        yield from _parameter_phrases(inner, root, seen, depth + 1)


_PAIRS, _FRAGMENTS = 0.5, 0.2
_LEAST_FRAGMENTS = 0.15
_AMPLE_WORDS = 40
_TOP_PRIORITY = 1000


class Index:
    """The BM25 postings and the vectors of every tool in a catalogue.

    Args:
        catalogue: The tools, by name.
        written: The example requests that the LLM wrote for each tool.
    """

    def __init__(self, catalogue: Mapping[str, Tool], written: Mapping[Tool, Sequence[str]]) -> None:
        self.catalogue = catalogue
        self.written = written
        self.tools = list(catalogue.values())
        self.tool_names = np.array(list(catalogue), object)
        self.rows = {name: row for row, name in enumerate(catalogue)}
        self.documents = documents = [
            document(tool, written[tool]) if tool in written else tool.derived(document) for tool in self.tools
        ]
        self.words = Postings([each.words for each in documents]).weigh_by_bm25()
        self.full_scores = np.bincount(self.words.rows, self.words.weights, len(documents))
        """What each tool would score for a request that had all its words."""
        pairs = Postings([each.pairs for each in documents]).weigh_by_bm25()
        fragments = Postings([each.fragments for each in documents]).weigh_by_bm25()
        # Only a pair has a space, so the two kinds of term cannot be confused.
        self.partial = Postings.joined(
            (pairs, np.full(len(documents), _PAIRS)), (fragments, np.full(len(documents), _FRAGMENTS))
        )
        """Scores the pairs of words and the fragments of words that a request shares with a tool."""
        ample = np.fromiter((min(len(each.words), _AMPLE_WORDS) + 1 for each in documents), np.float32)
        self.breadth = np.log(ample / (_AMPLE_WORDS + 1))
        """A penalty for tools with short descriptions, whose vectors are nearer than others to every request."""
        self.operations = Operations(self.tools)
        self.operation_scorer = (
            OperationScorer(self.operations, self.breadth, WEIGHTS) if self.operations.details else None
        )
        # An operation's resource is scored instead of its name, since a verb such as `add` says little.
        by_name = 1 - self.operations.strength
        self.names = Postings([each.name if share else bag({}) for each, share in zip(documents, by_name, strict=True)])
        """Scores the share of a tool's name that a request contains, giving rare words more weight."""
        telling = self.names.rarity(self.words) ** 2
        self.names.weights = telling / self.names.totals(telling) * by_name[self.names.rows]
        self.exact_names = Names(self.tools)
        self.example_counts = np.fromiter((len(each.examples) for each in documents), np.float32)
        self.chinese = np.fromiter((each.is_chinese for each in documents), np.bool_)
        priorities = (max(-_TOP_PRIORITY, min(tool.spec.priority, _TOP_PRIORITY)) for tool in self.tools)
        self.priorities = np.arcsinh(np.fromiter(priorities, np.float32))
        self.groups: dict[str, list[int]] = defaultdict(list)
        """The rows of the tools in each category, tag and source."""
        for row, tool in enumerate(self.tools):
            for label in filter(None, {tool.spec.category, tool.source, *tool.spec.tags}):
                self.groups[label.casefold()].append(row)
        self.vectors: Floats | None = None
        """Each tool's unit vector, or None until every tool has been embedded."""
        self._masks: dict[str | None, tuple[Mapping[str, Tool], NDArray[np.bool_]]] = {}

    def resembles(self, fragments: list[str]) -> NDArray[np.bool_]:
        """Returns which tools have a fair share of these fragments of words, as they would of a misspelt name."""
        return self.partial.scores(fragments) > _LEAST_FRAGMENTS * _FRAGMENTS * self.partial.worth(fragments)

    def texts(self) -> list[str]:
        """Returns the texts that must be embedded before `place` is called."""
        texts = [text for each in self.documents for text in (each.passage, *each.examples)]
        return texts + [text for each in self.operations.details.values() for text in each.passages]

    def place(self, vectors: Mapping[str, Floats]) -> None:
        """Sets each tool's vector to the mean of the vectors of its own text and its examples.

        An operation's own vector is in turn the mean of several passages.
        """
        if not self.documents:
            return
        own = [vectors[each.passage] for each in self.documents]
        for row, each in self.operations.details.items():
            own[row] = unit(own[row] + self.operations.strength[row] * sum(vectors[text] for text in each.passages))
        with_examples = zip(self.documents, own, strict=True)
        sums = [sum((vectors[text] for text in each.examples), vector) for each, vector in with_examples]
        self.vectors = unit(np.array(sums))

    def mask(self, agent: str | None, visible: Mapping[str, Tool]) -> NDArray[np.bool_]:
        """Returns which rows an agent may see. The answer is cached until `visible` is a different object."""
        known = self._masks.get(agent)
        if known is None or known[0] is not visible:
            known = self._masks[agent] = visible, np.fromiter((name in visible for name in self.rows), np.bool_)
        return known[1]
