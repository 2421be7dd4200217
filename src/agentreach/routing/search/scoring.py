"""Every tool's score for a request and for each of its parts.

A score is on the scale of log odds: a tool that leads another by 1 is about e times as likely to be the one meant.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentreach.routing.search.history import History
from agentreach.routing.search.index import Index
from agentreach.routing.search.postings import Floats, Rows
from agentreach.routing.search.request import Request
from agentreach.routing.terms import changes, is_chinese, synonyms


class _Weights(NamedTuple):
    lexical: float
    name: float
    recalled: float
    breadth: float


_LEXICAL = _Weights(lexical=4.0, name=1.3, recalled=2.5, breadth=0)
_FUSED = _Weights(lexical=1.7, name=1.5, recalled=1.25, breadth=0.5)
_DENSE = 17.0
_LEADING, _SLIGHT_MATCH = 1.5, 0.4
_ALONE, _STRAY_MATCH = 3.0, 0.1
_PRIORITY = 0.15
_HINTED = 4.0
_HEAD_START = 3.0

_SUPERSEDED = 0.85
"""How far a tool's many lessons take the place of its own words."""
_WORST_LOSS = 4.0

_LEAST_SIMILARITY = 0.15
_LEAST_FRAGMENTS = 0.15
_COMMAND_WORDS = 8


def _leading(matches: Floats, allowed: NDArray[np.bool_]) -> Floats:
    """Favours the best matches for each text, even where all are weak."""
    scaled: Floats = _LEADING / ((matches * allowed).max(axis=1, keepdims=True) + _SLIGHT_MATCH) * matches
    return scaled


class Scores:
    """Each array has a line for each of the request's texts, and a column for each tool."""

    def __init__(
        self, index: Index, history: History, request: Request, *, allowed: NDArray[np.bool_], favoured: list[int]
    ) -> None:
        self.index, self.history, self.request, self._favoured = index, history, request, favoured
        weights = _FUSED if request.embedded else _LEXICAL
        self.words, matches = (np.array(each) for each in zip(*map(index.lexical, request.terms), strict=True))
        named = np.array([index.names.scores(each.words) for each in request.terms])
        self.lexical = weights.lexical * matches + weights.name * named
        self.similarity, self.learned = np.zeros_like(matches), np.zeros_like(matches)
        if len(history.rows):
            recalled = np.array([history.words.scores(each.words) for each in request.terms])
            self.words[:, history.rows] += recalled
            self.learned[:, history.rows] = weights.recalled * recalled + _leading(recalled, allowed[history.rows])
        if embedded := request.embedded:
            # Vectors of terse tools are vague, so it counts for much to be the only tool with any of the words.
            alone = _ALONE / ((self.words * allowed).sum(axis=1, keepdims=True) + _STRAY_MATCH) * self.words
            self.lexical += _leading(matches, allowed) + alone
            self.similarity = embedded.similarity(embedded.tools, index.example_counts)
            self._learn_from_vectors()
        self.dense = _DENSE * self.similarity
        self.standing = weights.breadth * index.breadth + _PRIORITY * index.priorities
        self.standing[favoured] += _HINTED
        self.total = self.lexical + self.dense + self.learned + np.where(allowed, self.standing, -np.inf)
        if embedded and (index.chinese & allowed).any() and (~index.chinese & allowed).any():
            self._level_languages()

    def fitting(self, rows: Rows) -> NDArray[np.bool_]:
        """Which of these tools have anything to do with each text."""
        fits = (self.words[:, rows] > 0) | (self.similarity[:, rows] > _LEAST_SIMILARITY) | (self.learned[:, rows] > 1)
        if self._favoured:
            fits[0] |= np.isin(rows, self._favoured)
        if not fits[0].all():
            fragments, wanted = self.index.fragments, self.request.terms[0].fragments
            fits[0] |= fragments.scores(wanted)[rows] > _LEAST_FRAGMENTS * fragments.worth(wanted)
        return fits

    def half_matches(self, row: int) -> bool:
        """Whether this is a short request for a change, and the tool has only its verb or only its subject."""
        words = self.request.terms[0].words
        if len(words) > _COMMAND_WORDS or not (verbs := changes(words)):
            return False
        halves = list(verbs), [word for word in words if word not in verbs]
        return not all(self._has_any(row, [*half, *synonyms(half)]) for half in halves if half)

    def _has_any(self, row: int, words: list[str]) -> bool:
        recalled = self.history.words.scores(words)[self.history.rows == row]
        return bool(self.index.words.scores(words)[row] or recalled.any())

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
