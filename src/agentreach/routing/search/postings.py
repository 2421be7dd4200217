"""An inverted index in a few flat arrays, which numpy builds and reads with little time under Python's lock."""

import math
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
_SYNONYMS = 0.7


def bag(counts: Mapping[str, float]) -> Bag:
    """Packs a mapping of terms to counts into a `Bag`."""
    return np.fromiter(zip(map(hash, counts), counts.values(), strict=True), _ENTRY, len(counts))


def _gathered(values: NDArray[Any], spans: list[slice]) -> NDArray[Any]:
    """Concatenates slices of an array. For many short slices, this takes half the time that numpy does."""
    view = values.data
    return np.frombuffer(b"".join([view[span] for span in spans]), values.dtype)


class Postings:
    """An inverted index with one entry for each term of each document.

    A matching entry scores its term's count, until `weights` is replaced.

    Args:
        bags: The terms of each document. A document's position is its row.
    """

    def __init__(self, bags: Sequence[Bag]) -> None:
        entries = np.frombuffer(b"".join(each.tobytes() for each in bags), _ENTRY)
        rows = np.repeat(np.arange(len(bags)), np.fromiter(map(len, bags), np.intp))
        self._fill(len(bags), entries["key"], rows, entries["count"])

    @classmethod
    def joined(cls, *parts: tuple["Postings", Floats]) -> "Postings":
        """Returns postings that score the sum of several over the same documents, for the cost of one look-up.

        Each part comes with a factor for each document.
        """
        entries = (
            (
                np.repeat(part._terms, np.diff(part._starts)),
                part.rows,
                part.weights * factors[part.rows].astype(np.float32),
            )
            for part, factors in parts
        )
        whole = cls([])
        whole._fill(parts[0][0]._size, *map(np.concatenate, zip(*entries, strict=True)))
        return whole

    def _fill(self, size: int, keys: NDArray[np.int64], rows: Rows, weights: Floats) -> None:
        order = np.argsort(keys)
        self._size = size
        self.rows: Rows = rows[order]
        self.weights: Floats = weights[order]
        self._terms, spread = np.unique(keys, return_counts=True)
        self._starts: Rows = np.concatenate([[0], spread.cumsum()])
        self._spread = np.repeat(spread.astype(np.int32), spread)

    def rarity(self, within: "Postings | None" = None) -> Floats:
        """Returns the inverse document frequency of each entry's term.

        Args:
            within: The postings of the whole catalogue, if these documents only add text to some of its documents.
        """
        if within is None:
            return self._rarity(self._spread)
        return within._rarity(self._spread + np.repeat(within._spreads(self._terms), np.diff(self._starts)))

    def weigh_by_bm25(self, within: "Postings | None" = None) -> "Postings":
        """Replaces the counts with BM25 weights and returns `self`. `within` is passed on to `rarity`."""
        lengths = self.totals(self.weights)
        typical = self.weights.sum() / max(self._size, 1)
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths / typical)
        self.weights = self.rarity(within) * self.weights / (self.weights + damping)
        return self

    def weigh_as_shares(self) -> "Postings":
        """Weighs the entries by rarity so that each document's add up to 1, and returns `self`."""
        rarity = self.rarity()
        self.weights = rarity / self.totals(rarity)
        return self

    def totals(self, values: Floats) -> Floats:
        """Returns, for each entry, the sum of `values` over all the entries of the same document."""
        return np.bincount(self.rows, values).astype(np.float32)[self.rows]

    def scores(self, terms: Iterable[str], synonyms: Iterable[str] = ()) -> Floats:
        """Returns each document's score for these terms, and for their synonyms, which count for less."""
        scores = np.zeros(self._size, np.float32)
        self.add_to(scores, terms, synonyms)
        return scores

    def add_to(self, scores: Floats, terms: Iterable[str], synonyms: Iterable[str] = (), factor: float = 1) -> None:
        """Adds `factor` times what `scores` would return to an array, and touches only the documents that match."""
        for wanted, scale in ((terms, factor), (synonyms, factor * _SYNONYMS)):
            if wanted and (spans := self._entries(wanted)):
                weights = _gathered(self.weights, spans)
                np.add.at(scores, _gathered(self.rows, spans), weights if scale == 1 else scale * weights)

    def has_any(self, row: int, terms: Iterable[str]) -> bool:
        """Returns whether one document has any of these terms."""
        return any(row in self.rows[span] for span in self._entries(terms))

    def worth(self, terms: Iterable[str]) -> float:
        """Returns the highest score that a document could have for these terms."""
        return float(self._rarity(self._spreads(np.fromiter(set(map(hash, terms)), np.int64))).sum())

    def _entries(self, terms: Iterable[str]) -> list[slice]:
        """Returns where the entries are of each term that occurs at all."""
        if not (self._terms.size and (hashes := set(map(hash, terms)))):
            return []
        keys = np.fromiter(hashes, np.int64, len(hashes))
        places = self._terms.searchsorted(keys)
        starts = self._starts.data
        return [
            slice(starts[at], starts[at + 1]) for at in places[self._terms.take(places, mode="clip") == keys].tolist()
        ]

    def _spreads(self, keys: NDArray[np.int64]) -> Rows:
        """Returns the number of documents that have each of these terms."""
        return self._starts[self._terms.searchsorted(keys, "right")] - self._starts[self._terms.searchsorted(keys)]

    def _rarity(self, spread: NDArray[np.integer[Any]]) -> Floats:
        """Returns 1 for a term in one document, whatever the catalogue's size, and nearly 0 for a term in all."""
        size = max(self._size, 1) + 1
        rarity: Floats = np.log(size / (np.minimum(np.maximum(spread, 1), size - 1) - 0.5)) / math.log(2 * size)
        return rarity.astype(np.float32)
