"""Every tool's score for a request and for each of its parts.

A score is on the scale of log odds: a tool that leads another by 1 is about e times as likely to be the one meant.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentreach.routing.search.history import History
from agentreach.routing.search.index import Index
from agentreach.routing.search.request import Request
from agentreach.routing.search.vectors import Vectors


class _Weights(NamedTuple):
    lexical: float
    leading: float
    """Of a tool's lexical score as a share of the best one's."""
    name: float
    dense: float
    breadth: float
    learned: float


_LEXICAL = _Weights(lexical=4.0, leading=0, name=1.3, dense=0, breadth=0, learned=2.5)
_FUSED = _Weights(lexical=1.7, leading=1.5, name=1.5, dense=17, breadth=0.5, learned=0.8)
_PRIORITY = 0.15
_HINTED = 4.0
_SLIGHT_MATCH = 0.4
_LEAST_SIMILARITY = 0.1
_LEAST_FRAGMENTS = 0.15


class Scores:
    """Each array has a line for each of the request's texts, and a column for each tool."""

    def __init__(
        self,
        index: Index,
        history: History,
        request: Request,
        vectors: Vectors | None,
        *,
        allowed: NDArray[np.bool_],
        favoured: list[int],
    ) -> None:
        matrix = index.vectors
        self.fused = vectors is not None and request.vectors is not None and matrix is not None
        weights = _FUSED if self.fused else _LEXICAL
        self.index, self.history, self.request = index, history, request
        self.choices = np.count_nonzero(allowed)
        self._favoured = favoured
        self.words, matches = (np.array(each) for each in zip(*map(index.lexical, request.terms), strict=True))
        self.lexical = weights.lexical * matches
        self.lexical += weights.name * np.array([index.names.scores(each.words) for each in request.terms])
        self.similarity, self.learned = np.zeros_like(matches), np.zeros_like(matches)
        if len(history.rows):
            recalled = np.array([history.words.scores(each.words) for each in request.terms])
            self.words[:, history.rows] += recalled
            self.learned[:, history.rows] = weights.learned * recalled
        if vectors is not None and request.vectors is not None and matrix is not None:
            best = (matches * allowed).max(axis=1, keepdims=True)
            self.lexical += weights.leading / (best + _SLIGHT_MATCH) * matches
            self.similarity = vectors.similarity((matrix @ request.vectors.T).T)
            if history.vectors is not None:
                gain = vectors.similarity(request.vectors @ history.vectors.T) - self.similarity[:, history.rows]
                self.learned[:, history.rows] += weights.dense * np.maximum(gain, _LOSS)
        self.dense = weights.dense * self.similarity
        self.standing = weights.breadth * index.breadth + _PRIORITY * index.priorities
        self.standing[favoured] += _HINTED
        self.total = self.lexical + self.dense + self.learned + np.where(allowed, self.standing, -np.inf)

    def fitting(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which of these tools have anything to do with each text."""
        fits = (self.words[:, rows] > 0) | (self.similarity[:, rows] > _LEAST_SIMILARITY)
        if self._favoured:
            fits[0] |= np.isin(rows, self._favoured)
        if not fits[0].all():
            fragments, wanted = self.index.fragments, self.request.terms[0].fragments
            fits[0] |= fragments.scores(wanted)[rows] > _LEAST_FRAGMENTS * fragments.worth(wanted)
        return fits


_LOSS = -1.0
