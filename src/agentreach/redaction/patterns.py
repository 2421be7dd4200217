"""Finds the matches of a mask's pattern, which is a regular expression or a built-in name such as `email`.

`phone` finds international, Chinese and North American numbers. `card` needs a valid check digit. `id_number` finds
Chinese resident identity and US social security numbers. Any other pattern is in Python's syntax.

Your own regular expression runs on every text in a result, so keep it free of nested repetition. A match that needs
more than 512 KB to be recognised can be missed.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from agentreach.core.errors import CallError
from agentreach.core.patterns import UserPattern
from agentreach.text.contacts import EMAIL, PHONE
from agentreach.text.reading import compiled, narrow

Finder = Callable[[str], Iterator[tuple[int, int]]]

_SHAPES = {
    "phone": PHONE,
    "email": EMAIL,
    "card": r"(?<!\d)(?<!\d\.)[2-6]\d{3}"
    r"(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}(\1\d{3}(?!\d))?|([ -])\d{6}\3\d{4,5})(?!\d)",
    # Chinese resident identity numbers, and US social security numbers.
    "id_number": r"\b[1-9]\d{5} ?(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d ?\d{3}[\dx]\b"
    r"|(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])",
}

SIGNS_OF_A_SHAPE = r"[0-9@\x80-\U0010ffff]"
"""No built-in pattern matches a text that has none of these characters."""

# One search holds the interpreter's lock, so a long text is searched in pieces, between which the loop can run.
_PIECE, _OVERLAP = 64 * 1024, 4096


def finder(pattern: str) -> Finder:
    """Returns a function that yields the start and end offsets of each match of the pattern in a text."""
    if not is_built_in(pattern):
        return partial(_own_spans, UserPattern(pattern))
    shape = compiled(_SHAPES[pattern])
    return lambda text: (
        match.span() for match in matches(shape, _narrowed(text)) if pattern != "card" or _is_card(match)
    )


def is_built_in(pattern: str) -> bool:
    """Says whether a mask's pattern is a name such as `email`."""
    return pattern in _SHAPES


def may_backtrack(pattern: str) -> bool:
    """Says whether a mask's pattern can take more than linear time."""
    return not is_built_in(pattern) and UserPattern(pattern).search_may_backtrack


def _own_spans(pattern: UserPattern, text: str) -> Iterator[tuple[int, int]]:
    """Yields the matches of an operator's pattern. A text that cannot be searched in time is hidden whole."""
    try:
        yield from pattern.spans(text)
    except CallError:
        yield 0, len(text)


def matches(
    pattern: re.Pattern[str], text: str, piece: int = _PIECE, overlap: int = _OVERLAP
) -> Iterator[re.Match[str]]:
    """Finds every match that can be recognised within `overlap` characters, searching `piece` characters at a time."""
    if len(text) <= piece:
        return pattern.finditer(text)
    return _in_pieces(pattern, text, piece, overlap)


def _in_pieces(pattern: re.Pattern[str], text: str, piece: int, overlap: int) -> Iterator[re.Match[str]]:
    start = 0
    while start < len(text):
        end = start + piece
        for match in pattern.finditer(text, start, end + overlap):
            if match.start() >= end:
                break
            # The match is repeated on the whole text, in case the end of the piece cut it short.
            if whole := pattern.match(text, match.start()):
                start = whole.end()
                yield whole
        start = max(start, end)


def _narrowed(text: str) -> str:
    return text if text.isascii() else "".join(narrow(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))


def _is_card(match: re.Match[str]) -> bool:
    """Returns whether a match passes the Luhn check, with or without three last digits that may be a security code."""
    return _passes_luhn(match[0]) or bool(match[2] and _passes_luhn(match[0][:-4]))


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
