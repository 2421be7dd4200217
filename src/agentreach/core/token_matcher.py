"""Finding users' tokens in a text, where each call may bring a token that has not been seen before.

Working out and indexing all the spellings of a token costs about as much as a call. So only a few short fragments of
each token are indexed, of which every spelling has one, and the spellings are made once a fragment turns up.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from agentreach.core.secret_matcher import SecretMatcher, inside_base64, spellings, to_bytes

SHORTEST_TOKEN = 16
_TAIL = 12
_UNESCAPED = re.compile(rb"[A-Za-z0-9]+")
_UNINDEXED, _PER_INDEX, _INDEXES = 8, 256, 4

_Fragments = tuple[tuple[bytes, str], ...]
"""Each fragment with its token."""


class _Index(NamedTuple):
    fragments: _Fragments
    search: BytesAhoCorasick


class TokenMatcher:
    """Finds the latest thousand or so tokens. The loop adds tokens while other threads search."""

    def __init__(self) -> None:
        self.wanted: dict[str, None] = {}
        """The tokens, oldest first."""
        self._state: tuple[_Fragments, tuple[_Index, ...]] = (), ()
        self._newest = 0
        """How many tokens are unindexed or in the last index, which is rebuilt until it is full."""

    def add(self, token: str) -> None:
        """Adds a token that is not in `wanted`, and forgets the oldest tokens if there are too many."""
        self.wanted[token] = None
        self._newest += 1
        loose, indexes = self._state
        loose += tuple((fragment, token) for fragment in _fragments(token))
        if self._newest % _UNINDEXED == 0:
            if self._newest > _UNINDEXED:
                loose, indexes = indexes[-1].fragments + loose, indexes[:-1]
            search = BytesAhoCorasick([each for each, _ in loose], implementation=Implementation.NoncontiguousNFA)
            loose, indexes, self._newest = (), (*indexes, _Index(loose, search)), self._newest % _PER_INDEX
        if len(indexes) > _INDEXES + 1:
            for _, forgotten in indexes[0].fragments:
                self.wanted.pop(forgotten, None)
            indexes = indexes[1:]
        self._state = loose, indexes

    def matches(self, data: bytes) -> list[str]:
        """Returns the tokens that have a fragment in `data`."""
        loose, indexes = self._state
        found = [token for fragment, token in loose if fragment in data]
        for fragments, search in indexes:
            if hits := search.find_matches_as_indexes(data, True):
                found += [fragments[index][1] for index in {hit[0] for hit in hits}]
        return found

    def spans(self, data: bytes, *, words: bool) -> Iterable[tuple[int, int]]:
        """Yields the start and end of each spelling of a token in `data`."""
        for token in set(self.matches(data)):
            yield from SecretMatcher(spellings(token), indexed=False).spans(data, words=words)


def _fragments(token: str) -> set[bytes]:
    """Takes the fragments from the end, because the tokens of one provider begin alike."""
    raw = to_bytes(token)
    plain = max(reversed(_UNESCAPED.findall(raw[-2 * _TAIL :])), key=len, default=b"")
    return {plain[-_TAIL:], *map(to_bytes, inside_base64(raw[-_TAIL:]))} if plain else set(spellings(token))
