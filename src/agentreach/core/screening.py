"""Rules out, with vector instructions, that a text holds any of a few fixed strings.

Every result is searched for secrets, placeholders and base64, and nearly none has any.
"""

from collections.abc import Callable, Iterator, Sequence

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

LONGEST_IN_DFA = 256
"""The library's default, a DFA, takes quadratic time to build from a long string that repeats itself."""

_WINDOW = 65_536

Search = Callable[[bytes], object]


def any_of(strings: Sequence[bytes]) -> Search:
    """Returns a search whose answer is true if a text holds one of the strings.

    The library uses vector instructions only for leftmost matches, and is sure to only for up to 16 strings. They make
    the search twenty to fifty times faster.
    """
    find = automaton(strings, MatchKind.LeftmostFirst).find_matches_as_indexes
    overlap = max(map(len, strings), default=0)

    def search(text: bytes) -> object:
        if len(text) <= _WINDOW:
            return find(text)
        # The library lists every match, and a long text could have millions.
        return any(find(text[start:end]) for start, end in windows(len(text), overlap))

    return search


def windows(length: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each part in which to search a long text, so that no one search takes long."""
    return ((at, at + _WINDOW + overlap) for at in range(0, length, _WINDOW))


def automaton(strings: Sequence[bytes], kind: MatchKind = MatchKind.Standard) -> BytesAhoCorasick:
    """Indexes strings of any length. Only the standard kind of index can find matches that overlap."""
    is_long = any(len(each) > LONGEST_IN_DFA for each in strings)
    return BytesAhoCorasick(strings, kind, Implementation.ContiguousNFA if is_long else None)
