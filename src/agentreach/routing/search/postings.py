"""An inverted index in a few flat arrays, which numpy builds and reads with little time under Python's lock."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]
Bag = NDArray[np.void]
"""One document's terms, by hash, with how often each occurs."""

_ENTRY = np.dtype([("key", np.int64), ("count", np.float32)])
_SATURATION, _LENGTH_PENALTY = 1.2, 0.5


def bag(counts: Mapping[str, float]) -> Bag:
    return np.fromiter(zip(map(hash, counts), counts.values(), strict=True), _ENTRY, len(counts))


class Postings:
    """Until `weights` is set, a match is worth its count."""

    def __init__(self, bags: Sequence[Bag]) -> None:
        self._size = len(bags)
        entries = np.frombuffer(b"".join(each.tobytes() for each in bags), _ENTRY)
        order = np.argsort(entries["key"])
        self.rows = np.repeat(np.arange(len(bags)), np.fromiter(map(len, bags), np.intp))[order]
        self.weights: Floats = entries["count"][order]
        keys, spread = np.unique(entries["key"], return_counts=True)
        self.keys = np.repeat(keys, spread)
        self._spread = np.repeat(spread.astype(np.int32), spread)

    def rarity(self, within: "Postings | None" = None) -> Floats:
        """Of each entry's term. `within` is a whole catalogue, where these documents add to some of its own."""
        if within is None:
            return self._rarity(self._spread)
        starts, ends = within._spans(self.keys)
        return within._rarity(self._spread + ends - starts)

    def weigh_by_bm25(self, within: "Postings | None" = None) -> "Postings":
        lengths = self.totals(self.weights)
        typical = self.weights.sum() / max(self._size, 1)
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths / typical)
        self.weights = self.rarity(within) * self.weights / (self.weights + damping)
        return self

    def totals(self, values: Floats) -> Floats:
        """For each entry, the sum of `values` over its document."""
        return np.bincount(self.rows, values).astype(np.float32)[self.rows]

    def scores(self, terms: Iterable[str]) -> Floats:
        starts, ends = self._spans(_keys(terms))
        spans = [
            slice(0),
            *(slice(*span) for span in zip(starts.tolist(), ends.tolist(), strict=True) if span[0] < span[1]),
        ]
        rows = np.concatenate([self.rows[span] for span in spans])
        weights = np.concatenate([self.weights[span] for span in spans])
        return np.bincount(rows, weights, self._size).astype(np.float32)

    def worth(self, terms: Iterable[str]) -> float:
        """What a document would score by matching all of `terms` to the full."""
        starts, ends = self._spans(_keys(terms))
        return float(self._rarity(ends - starts).sum())

    def _spans(self, keys: NDArray[np.int64]) -> tuple[Rows, Rows]:
        return self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")

    def _rarity(self, spread: NDArray[np.integer[Any]]) -> Floats:
        """1 for a term that one document has, at any size of catalogue, and near 0 for one that all have."""
        size = max(self._size, 1) + 1
        rarity: Floats = np.log(size / (spread.clip(1, size - 1) - 0.5)) / np.log(2 * size)
        return rarity


def _keys(terms: Iterable[str]) -> NDArray[np.int64]:
    return np.fromiter(set(map(hash, terms)), np.int64)
