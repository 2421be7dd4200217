"""Scores how relevant each field and each record of a result is to the question."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator

from agentreach.core.codec import Json
from agentreach.results.digest.question import Question, Term, rarity
from agentreach.results.digest.tree import Node
from agentreach.text import paths
from agentreach.text.numbers import NUMBER_TYPES, number
from agentreach.text.paths import Step

Record = tuple[Node, int]
"""One item of a list or map, or the root: a node, and a position among its values."""


def ancestors(record: Record) -> Iterator[Record]:
    """Yields the records that enclose a record, innermost first."""
    table, row = record
    while container := table.parent:
        table, row = container.table, container.rows[table.up[row]]
        yield table, row


def address(record: Record) -> list[Step]:
    """Returns the path from the root of the result to a record."""
    node, position = record
    steps: list[Step] = []
    while node.parent and node.step is not None:
        container = node.up[position]
        if node.step != paths.EVERY:
            steps.append(node.step)
        else:
            steps.append(node.keys[position] if node.keys else position - bisect_left(node.up, container))
        node, position = node.parent, container
    return steps[::-1]


def positions_under(node: Node, container: int) -> range:
    """Returns the positions of a node's values that belong to its parent's value at position `container`."""
    return range(bisect_left(node.up, container), bisect_right(node.up, container))


_BEST_RECORDS = 40
_FROM_ABOVE, _FROM_BELOW = 0.85, 0.5


class Relevance:
    """The fields, values and records of a result that match a question.

    Args:
        root: The result's tree.
        question: The question.
        required: The fields that the tool's output schema requires.
    """

    def __init__(self, root: Node, question: Question, required: frozenset[str]) -> None:
        self.question = question
        self.nodes = list(root)
        self.named: dict[Node, float] = {}
        """Fields that the question or the output schema names, from 0 to 1."""
        self.values: dict[Node, dict[Json, float]] = defaultdict(dict)
        """Each field's values that hold a term, and how well."""
        self.holders = Counter[tuple[Node, str]]()
        """How many of a field's values hold a word."""
        self.required: list[Record] = []
        """Entries of a map that the output schema requires."""
        self._in_names: dict[Node, dict[str, float]] = {}
        self._hits: dict[Record, dict[Term, float]] = defaultdict(dict)
        self._score_names(required)
        self.field_words = {word for words in self._in_names.values() for word, fit in words.items() if fit > 0.8}
        """The words of the question that name a field."""
        for node in self.nodes:
            self._match(node)
            if node.keys:
                self._match_keys(node, node.keys, required)
        self.records = self._rank()
        """The best records, best first, each from 0 to 1."""

    def _score_names(self, required: frozenset[str]) -> None:
        for node in self.nodes:
            own = self.question.in_name(node.step) if isinstance(node.step, str) else {}
            above = self._in_names.get(node.parent, {}) if node.parent else {}
            # What a list is called says less of each field in it than an enclosing object's name does.
            fading = 0.4 if node.table is node and node.fields else 0.85 if isinstance(node.step, str) else 1
            if own or above:
                self._in_names[node] = {word: fit * fading for word, fit in above.items()} | own
        holders = Counter(word for words in self._in_names.values() for word in words)
        weights = {word: 1 + rarity(count, len(self.nodes)) for word, count in holders.items()}
        scores = {
            node: sum(fit * weights[word] for word, fit in words.items()) * (0.6 if node.is_noise else 1)
            for node, words in self._in_names.items()
        }
        # Measured against no less than a fair match, so that the best of several poor ones stays poor.
        best = max([1 + rarity(1, len(self.nodes)) * 0.7, *scores.values()])
        self.named = {node: score / best for node, score in scores.items()}
        self.named |= {node: max(self.named.get(node, 0), 0.9) for node in self.nodes if str(node.step) in required}

    def _match(self, node: Node) -> None:
        if not (self.question.terms and node.plain.values):
            return
        for term, fits in self._fits(node):
            if self.question.may_be_a_count(term.word, node.name) and len(node.counts) < len(node.plain.values):
                fits.update({value: 0.2 for value in fits if str(value).lstrip("-").removesuffix(".0") == term.word})
            self.holders[node, term.word] = sum(node.counts[value] for value, fit in fits.items() if fit > 0.4)
            for value, fit in fits.items():
                self.values[node][value] = max(fit, self.values[node].get(value, 0))
            if fits and not node.is_constant:
                strengths = {
                    value: _strength(node, value, fit, term.word in self.field_words) for value, fit in fits.items()
                }
                for position, value in zip(*node.plain, strict=True):
                    if value in strengths:
                        self._hit((node.table, node.rows[position]), term, strengths[value])

    def _fits(self, node: Node) -> Iterator[tuple[Term, dict[Json, float]]]:
        if str in node.types:
            texts = [value for value in node.counts if type(value) is str]
            # A word that every value has picks out none of them.
            sample = [text.lower() for text in texts[:: len(texts) // 50 + 1]] if len(texts) > 20 else [""]
            telling = [term for term in self.question.terms if not all(term.word in text for text in sample)]
            for term, places in self.question.find(texts, telling).items():
                yield term, {texts[at]: fit for at, fit in places.items()}
        if not node.types.isdisjoint(NUMBER_TYPES):
            for term in self.question.terms:
                if (exact := number(term.word)) is not None:
                    candidates = (exact, float(exact), -exact, -float(exact))
                    yield term, {value: 1 for value in candidates if value in node.counts}

    def _match_keys(self, table: Node, keys: list[str], required: frozenset[str]) -> None:
        for term, places in self.question.find(keys).items():
            for row, fit in places.items():
                self._hit((table, row), term, fit * 1.5 if table.fields else fit)
        if required and not table.is_nested:
            self.required += [(table, row) for row, key in enumerate(keys) if key in required]

    def _hit(self, record: Record, term: Term, fit: float) -> None:
        hits = self._hits[record]
        hits[term] = max(fit, hits.get(term, 0))

    def _rank(self) -> list[tuple[Record, float]]:
        hits = self._hits
        holders = Counter(term for terms in hits.values() for term in terms)
        among = sum(len(node.values) for node in self.nodes if node.table is node)
        weights = {term: term.weight * rarity(count, among + 5) for term, count in holders.items()}
        below: dict[Record, dict[Term, float]] = defaultdict(dict)
        nested = [record for record in hits if record[0].is_nested]
        for record in nested:
            for outer in list(ancestors(record))[:-1]:
                _merge(below[outer], hits[record], _FROM_BELOW)
        answers: dict[Node, float] = {}
        for node, named in self.named.items():
            answers[node.table] = max(named, answers.get(node.table, 0))

        def score(record: Record) -> float:
            fits = hits.get(record, {})
            if below:
                fits = dict(fits)
                _merge(fits, below.get(record, {}), 1)
                for outer in list(ancestors(record))[:-1]:
                    _merge(fits, hits.get(outer, {}), _FROM_ABOVE)
            return sum(fit * weights[term] for term, fit in fits.items()) * (1 + 0.4 * answers.get(record[0], 0))

        scored = ((record, score(record)) for record in hits | below)
        best = heapq.nlargest(_BEST_RECORDS, scored, key=lambda entry: entry[1])
        top = max([rarity(1, among + 5) * 0.5, *(value for _, value in best)])
        return [(record, value / top) for record, value in best]


def _strength(node: Node, value: Json, fit: float, names_a_field: bool) -> float:
    """Scores a match. A whole value that only one record has scores most, since people name a record that way."""
    if fit == 1 and node.counts[value] == 1 and isinstance(value, str):
        return 1 if names_a_field else 1.5
    doubt = (0.6 if fit == 1 else 0.4) if names_a_field else 1
    return fit * doubt * (0.5 if node.is_noise else 1)


def _merge(into: dict[Term, float], fits: dict[Term, float], factor: float) -> None:
    for term, fit in fits.items():
        into[term] = max(fit * factor, into.get(term, 0))
