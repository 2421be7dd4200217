"""BM25."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_K1, _B = 1.2, 0.75


class Lexical:
    def __init__(self, documents: Sequence[Mapping[str, float]]) -> None:
        self._size = len(documents)
        self._ids: dict[str, int] = {}
        ids = np.array([self._ids.setdefault(term, len(self._ids)) for each in documents for term in each], np.int32)
        counts = np.array([count for each in documents for count in each.values()])
        rows = np.repeat(np.arange(self._size), np.array([len(each) for each in documents], int))
        lengths = np.bincount(rows, counts)
        spread = np.bincount(ids)
        rarity = np.log1p((self._size - spread + 0.5) / (spread + 0.5))
        norms = _K1 * (1 - _B + _B * lengths / (counts.sum() / max(self._size, 1)))
        order = np.argsort(ids, kind="stable")
        self._rows = rows[order]
        self._weights = (rarity[ids] * counts / (counts + norms[rows]))[order]
        self._starts = [0, *np.cumsum(spread).tolist()]

    def scores(self, terms: Iterable[str]) -> NDArray[np.float64]:
        scores = np.zeros(self._size)
        for term in set(terms):
            if (at := self._ids.get(term)) is not None:
                span = slice(self._starts[at], self._starts[at + 1])
                scores[self._rows[span]] += self._weights[span]
        return scores
