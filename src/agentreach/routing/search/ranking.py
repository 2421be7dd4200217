"""Scores every tool for a request, then orders the best tools and explains the order.

A score is on the scale of log odds: a tool that leads another by 1 is about e times as likely to be the tool meant.

Search adds up these terms, over the first 2,000 characters of the request:

- `lexical` is BM25 over the name, description, examples and arguments. It matches English stems, the words in
  identifiers, misspellings and Chinese character pairs. A built-in glossary of everyday words links the two languages
  and common synonyms. Being the only tool with a word of the request counts extra beside a model.
- `dense` is the similarity of the request's vector to the tool's, where there is a model.
- `operation` is how well the action, resource and fields of an API's operation fit the request's words and grammar.
- `learned` comes from the agent's lessons and calls.
- `standing` comes from the priority, a hinted group, and how fully the tool is described.

A source counts as an API when many of its tools are different actions on one resource, as `getTask` and `updateTask`
are. The tools that have no source count as one source. A question then favours reads, and a request's verb favours the
operations that create, update or delete. Any other change favours the update of the resource that it names, so "mark
the task as done" finds `updateTask`.

A tool's examples and lessons are averaged into its vector. An average is nearer to every request, so its similarity is
lowered to match, and tools that have neither are still found.

A Chinese request shares more words with a tool that is described in Chinese, whether or not it is the one meant. Where
a catalogue has both languages and there is a model, the other tools' `lexical` is raised to make up for that.

The probability grows with the first tool's lead over the next, with how much of the request and of the tool match each
other, and with their similarity. A tie is never confident. Nor is a short request to create, change, delete or send
something, where the tool has only the verb or only the subject: "write a poem" for `write_file`. Nor is a question,
where the tool is an operation that changes something: "who deleted the task" for `deleteTask`.
"""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentreach.routing.explanation import Explanation, Reason
from agentreach.routing.search import confidence, operation_scores
from agentreach.routing.search.actions import Action, requested
from agentreach.routing.search.confidence import Evidence
from agentreach.routing.search.history import History
from agentreach.routing.search.index import Index
from agentreach.routing.search.postings import Floats, Rows
from agentreach.routing.search.request import Request
from agentreach.routing.search.rules import Pin
from agentreach.text.words import changes, is_chinese, synonyms


class _Weights(NamedTuple):
    lexical: float
    name: float
    recalled: float
    breadth: float
    operation: operation_scores.ModeWeights


_LEXICAL = _Weights(lexical=4.0, name=1.3, recalled=2.5, breadth=0, operation=operation_scores.LEXICAL)
_FUSED = _Weights(lexical=1.7, name=1.5, recalled=1.25, breadth=0.5, operation=operation_scores.FUSED)
_DENSE = 17.0
_LEADING, _SLIGHT_MATCH = 1.5, 0.4
_ALONE, _STRAY_MATCH = 3.0, 0.1
_PRIORITY = 0.15
_HINTED, _MENTIONED = 4.0, 4.0
_HEAD_START = 3.0

_SUPERSEDED = 0.85
"""How far a tool's many lessons take the place of its own words."""
_WORST_LOSS = 4.0

_LEAST_SIMILARITY = 0.15
_COMMAND_WORDS = 8


def _leading(matches: Floats, allowed: NDArray[np.bool_]) -> Floats:
    """Returns a bonus that favours the best matches for each text, even where all the matches are weak."""
    scaled: Floats = _LEADING / ((matches * allowed).max(axis=1, keepdims=True) + _SLIGHT_MATCH) * matches
    return scaled


def _match(index: Index, request: Request, weights: _Weights) -> tuple[Floats, Floats, Floats]:
    """Returns three running totals for each text and tool: words, then pairs and fragments, then the tool's name.

    Only the last is weighted.
    """
    words = np.zeros((len(request.texts), len(index.tools)), np.float32)
    for line, found, others in zip(words, request.terms, request.synonyms, strict=True):
        index.words.add_to(line, found.words, others)
    matches = words.copy()
    for line, found in zip(matches, request.terms, strict=True):
        index.partial.add_to(line, [*found.pairs, *found.fragments])
    lexical = weights.lexical * matches
    for line, found in zip(lexical, request.terms, strict=True):
        index.names.add_to(line, found.words, factor=weights.name)
    return words, matches, lexical


@lru_cache(maxsize=16)
def _zeros(texts: int, tools: int) -> Floats:
    """Returns read-only scores of 0, which take no memory, for a term that a search does not have."""
    return np.broadcast_to(np.float32(0), (texts, tools))


class Scores:
    """Every tool's score for a request and for each part of the request.

    Each array has a line for each of the request's texts, and a column for each tool.

    Args:
        index: The index of the tools.
        history: The caller's lessons.
        request: The request, with its vectors if there are any.
        allowed: Which tools may be found. The others score minus infinity.
        favoured: The rows of the tools in the group that the hint names.
    """

    def __init__(
        self, index: Index, history: History, request: Request, *, allowed: NDArray[np.bool_], favoured: list[int]
    ) -> None:
        self.index, self.history, self.request, self._favoured = index, history, request, favoured
        self._allowed = allowed
        weights = _FUSED if request.embedded else _LEXICAL
        self.words, matches, self.lexical = _match(index, request, weights)
        self.similarity = self.learned = self.operation = _zeros(*matches.shape)
        if len(history.rows):
            recalled = np.array([history.words.scores(each.words) for each in request.terms])
            self.words[:, history.rows] += recalled
            self.learned = np.zeros_like(matches)
            self.learned[:, history.rows] = weights.recalled * recalled + _leading(recalled, allowed[history.rows])
        if embedded := request.embedded:
            # Vectors of terse tools are vague, so it counts for much to be the only tool with any of the words.
            alone = _ALONE / ((self.words * allowed).sum(axis=1, keepdims=True) + _STRAY_MATCH) * self.words
            self.lexical += _leading(matches, allowed) + alone
            self.similarity = embedded.similarity(embedded.tools, index.example_counts)
        if index.operation_scorer:
            self.lexical *= 1 - weights.operation.lexical * index.operations.strength
        self._learn_from_vectors()
        self.dense = _DENSE * self.similarity if embedded else self.similarity
        self.standing = _PRIORITY * index.priorities
        if weights.breadth:
            self.standing += weights.breadth * index.breadth
        self.mentioned = [row for row in index.exact_names.mentioned(request.texts[0]) if allowed[row]]
        """The rows of the tools that the request names."""
        for rows, bonus in ((favoured, _HINTED), (self.mentioned, _MENTIONED)):
            if rows:
                self.standing[rows] += bonus
        self.total = self.lexical + self.standing
        if embedded or len(history.rows):
            self.total += self.dense + self.learned
        if not allowed.all():
            self.total[:, ~allowed] = -np.inf
        if scorer := index.operation_scorer:
            asked = zip(request.texts, request.terms, request.synonyms, strict=True)
            self.operation = np.array(
                [scorer.scores(text, found.words, others, weights.operation) for text, found, others in asked]
            )
            self.total += self.operation
        if embedded and (index.chinese & allowed).any() and (~index.chinese & allowed).any():
            self._level_languages()

    def fitting(self, rows: Rows) -> NDArray[np.bool_]:
        """Returns, for each of the request's texts, which of these tools are related to the text at all."""
        fits: NDArray[np.bool_] = self.words.take(rows, axis=1) > 0
        if self.request.embedded:
            fits |= self.similarity[:, rows] > _LEAST_SIMILARITY
        if len(self.history.rows):
            fits |= self.learned[:, rows] > 1
        if self._favoured or self.mentioned:
            fits[0] |= np.isin(rows, [*self._favoured, *self.mentioned])
        if not fits[0].all():
            fits[0] |= self.index.resembles(self.request.terms[0].fragments)[rows]
            if scorer := self.index.operation_scorer:
                fits[0] |= scorer.related(self.request.terms[0].words)[rows]
        return fits

    def confidence_weights(self, row: int) -> Evidence:
        """Returns the weights that turn the evidence for a tool into a probability."""
        strength = self.index.operations.strength
        if strength[row] and strength @ self._allowed >= confidence.LARGE_API:
            return confidence.FUSED_API if self.request.embedded else confidence.LEXICAL_API
        return confidence.FUSED if self.request.embedded else confidence.LEXICAL

    def changes_what_is_asked_about(self, row: int) -> bool:
        """Returns whether the request is a question and the tool is an operation that creates, updates or deletes."""
        operations = self.index.operations
        writes = row in operations.details and operations.each[row].action not in (Action.READ, Action.OTHER)
        return writes and requested(self.request.texts[0]) is Action.READ

    def half_matches(self, row: int) -> bool:
        """Returns whether the request is a short command of which the tool matches only the verb or the subject."""
        words = self.request.terms[0].words
        if len(words) > _COMMAND_WORDS or not (verbs := changes(words)):
            return False
        halves = list(verbs), [word for word in words if word not in verbs]
        return not all(self._has_any(row, [*half, *synonyms(half)]) for half in halves if half)

    def _has_any(self, row: int, words: list[str]) -> bool:
        recalled = np.flatnonzero(self.history.rows == row).tolist()
        return self.index.words.has_any(row, words) or any(self.history.words.has_any(at, words) for at in recalled)

    def _level_languages(self) -> None:
        """Takes back the head start that a Chinese request gives to the tools that are described in Chinese.

        They match it by characters, by pairs and again through the glossary, and the others by the glossary alone.
        So words order the tools of each language, and vectors say how likely each language is to have the one meant.
        """
        index = self.index

        def odds_of_chinese(scores: Floats) -> float:
            others, chinese = np.bincount(index.chinese, np.exp(scores - scores.max())) + 1e-30
            return math.log(chinese / others)

        for at, text in enumerate(self.request.texts):
            if is_chinese(text):
                wordless = self.total[at] - self.lexical[at] - _FUSED.breadth * index.breadth
                head_start = odds_of_chinese(self.total[at]) - odds_of_chinese(wordless)
                for scores in (self.lexical, self.total):
                    scores[at, ~index.chinese] += min(max(head_start, 0), _HEAD_START)

    def _learn_from_vectors(self) -> None:
        history, embedded = self.history, self.request.embedded
        if embedded is None or history.vectors is None:
            return
        rows, counts = history.rows, history.counts
        averaged = counts + self.index.example_counts[rows]
        gain = embedded.similarity(history.vectors, averaged) - self.similarity[:, rows]
        fading = counts / (counts + 3) * _SUPERSEDED * self.lexical[:, rows]
        # However narrow its lessons, a tool is still found by what it says of itself.
        least = -_WORST_LOSS * counts / (counts + 6)
        self.learned[:, rows] = np.maximum(self.learned[:, rows] + _DENSE * gain - fading, least)


_SHORTLIST = 25
_CONTEXT = 0.4
"""How much the whole request counts in the ranking for one of its parts."""
_PART_DISCOUNT, _LEAST_FOR_PART = 0.75, 0.15
_HALF_MATCH_LEAD = 0.4
_AFTER_RULE = 0.5
_ERROR_PENALTY = 1.0


def shortlist(scores: Scores, limit: int, pins: Mapping[int, Pin]) -> Rows:
    """Returns the rows of the best-scoring, pinned and named tools, which are all that `Ranking` looks at."""
    kept = min(max(limit, _SHORTLIST), scores.total.shape[1])
    # The scores are negated, since selecting from the top is slow when most scores tie at the bottom.
    best = np.argpartition(-scores.total, kept - 1, axis=1)[:, :kept]
    rows = np.array(sorted({*best.ravel().tolist(), *pins, *scores.mentioned}), np.intp)
    return rows.compress(np.isfinite(scores.total[0, rows]))


class Ranking:
    """Orders a shortlist of tools. In its methods, `at` is a position in `rows`."""

    def __init__(
        self, scores: Scores, rows: Rows, pins: Mapping[int, Pin], usage_prior: Callable[[str], float]
    ) -> None:
        self._scores, self._rows = scores, rows
        self._fused = scores.request.embedded is not None
        self._names: list[str] = scores.index.tool_names[rows].tolist()
        self._pins = {at: pins[row] for at, row in enumerate(rows.tolist()) if row in pins} if pins else {}
        self._mentioned: list[int] = rows.searchsorted(scores.mentioned).tolist() if scores.mentioned else []
        self._usage_priors = np.fromiter(map(usage_prior, self._names), float, len(rows))
        if error_rates := scores.history.error_rates:
            self._usage_priors -= [_ERROR_PENALTY * error_rates.get(name, 0) for name in self._names]
        totals = scores.total.take(rows, axis=1) + self._usage_priors
        if has_parts := len(totals) > 1:
            totals[1:] = (1 - _CONTEXT) * totals[1:] + _CONTEXT * totals[0]
        odds = np.exp(np.maximum(totals - totals.max(axis=1, keepdims=True, initial=-np.inf), -60))
        self._whole = totals[0]
        self._by_text = odds / odds.sum(axis=1, keepdims=True) * scores.fitting(rows)
        self._shares = self._by_text[0]
        """Each tool's chance for the whole request, and for an average part."""
        if has_parts:
            self._by_text[1:] *= _PART_DISCOUNT
            self._shares = self._shares + self._by_text[1:].sum(axis=0) / (len(totals) - 1)
        self._ranked = self._order()

    def explain(self, limit: int) -> Explanation:
        """Returns the best `limit` candidates with their reasons, and the probability that the first is right.

        A tool that the request names is a candidate whatever the limit.
        """
        order = self._ranked[: max(limit, len({*self._pins, *self._mentioned}) if self._mentioned else 0)]
        if not order:
            return Explanation([], 0.0, self._fused)
        first = order[0]
        if self._pins:
            evidence = None
            chance = 1 / sum(pin.rank == self._pins[first].rank for pin in self._pins.values())
            scale = chance * _AFTER_RULE
        else:
            evidence = self._evidence(first)
            chance = confidence.probability(evidence, self._scores.confidence_weights(self._rows[first]))
            chance *= 1 - self._scores.history.error_rates.get(self._names[first], 0) ** 2
            scale = chance / self._shares[first]
        own = [chance if at in self._pins else min(chance, scale * self._shares[at]) for at in order]
        falling = list(accumulate(reversed(own), max))[::-1]
        reasons = [self._reason(at, score, at == first) for at, score in zip(order, falling, strict=True)]
        return Explanation(reasons, chance, self._fused, evidence or ())

    def rows(self) -> list[int]:
        """Returns the rows of all the shortlisted tools that are worth naming, best first.

        Last come an API's operations that share no word with the request, since their action alone makes them likely.
        """
        rest = self._rows[np.argsort(-self._whole, kind="stable")]
        rest = rest[self._scores.index.operations.strength[rest] > 0] if self._ranked else rest[:0]
        return list(dict.fromkeys([*self._rows[self._ranked].tolist(), *rest.tolist()]))

    def _order(self) -> list[int]:
        pinned = sorted(self._pins, key=lambda at: (self._pins[at].rank, self._whole[at]), reverse=True)
        leader = [int(self._by_text[0].argmax())] if self._by_text[0].any() else []
        # However many tools share one part, the best for another is not left behind them all.
        answers_a_part = np.zeros(len(self._rows))
        for part in self._by_text[1:]:
            if part.max(initial=0) > _LEAST_FOR_PART:
                answers_a_part[part.argmax()] = 1
        found = np.lexsort((-self._whole, -self._shares, -answers_a_part)).tolist()
        fitting = np.count_nonzero(self._shares)
        # Once anything fits, the rest are worth showing too where vectors can tell them apart.
        rest = found if fitting and self._fused else found[:fitting]
        mentioned = sorted(self._mentioned, key=lambda at: -self._whole[at])
        return list(dict.fromkeys([*pinned, *mentioned, *leader, *rest]))

    def _evidence(self, at: int) -> Evidence:
        scores, row = self._scores, self._rows[at]
        shares = self._shares.tolist()
        margin = math.log(shares.pop(at) / max([1e-9, *shares]))
        # Even a tool with no rivals leads only by as much as it scores.
        lead = math.log1p(max(min(margin, self._whole[at]), 0))
        if len(set(self._mentioned)) > 1 or scores.half_matches(row) or scores.changes_what_is_asked_about(row):
            lead = min(lead, _HALF_MATCH_LEAD)
        # Order numbers, dates and amounts are arguments, which no description could explain.
        asked = scores.index.words.worth(filter(str.isalpha, scores.request.terms[0].words))
        of_request, of_tool = (
            math.sqrt(min(scores.words[0, row] / full, 1)) if full else 0
            for full in (asked, scores.index.full_scores[row])
        )
        return Evidence(lead, lead * of_request, lead * of_tool, float(scores.similarity[0, row]))

    def _reason(self, at: int, score: float, is_first: bool) -> Reason:
        scores, row = self._scores, self._rows[at]
        text = 0 if is_first or len(self._by_text) == 1 else self._by_text[:, at].argmax()
        return Reason(
            name=self._names[at],
            score=round(float(score), 4),
            rule=self._pins[at].why if at in self._pins else None,
            lexical=scores.lexical.item(0, row),
            dense=scores.dense.item(0, row),
            learned=scores.learned.item(0, row) + self._usage_priors.item(at),
            operation=scores.operation.item(0, row),
            standing=scores.standing.item(row),
            part=scores.request.texts[text] if text else None,
        )
