"""Finding known values in a text, in time that does not grow with their number.

A database password such as `postgres` is also an ordinary word, so where a secret is hidden depends on its look.

A word of up to 11 letters, or a number of up to 7 digits, is hidden in successful data only after a label, as in
`"password": "shop"`, `token=shop`, `Bearer shop` or `://user:shop@`. In errors and Reach's own log it is hidden as a
whole word. Any other secret of up to 7 characters, or of 8 to 11 digits, is hidden as a whole word everywhere, so
`out-1` is not hidden in `checkout-12`. A longer secret is hidden anywhere, and one of up to 3 characters never is.

So a back end that returns a word-like secret with no label is not caught. Use long random secrets.
"""

import base64
import html
import json
import re
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from urllib.parse import quote, quote_plus

from ahocorasick_rs import BytesAhoCorasick

from agentreach.core.screening import LONGEST_IN_DFA, Search, any_of, automaton

SECRET_NAME = r"key|token|secret|passw|pwd|credential|auth(?!or(?!iz))|cookie|signature"

# Letters in mixed case, such as hQzXbnTr, and eight digits or more are no ordinary word or number.
_WORD_LIKE = re.compile(r"(?!.*[a-z][A-Z].*[a-z][A-Z])[^\W\d_]{1,11}|\d{1,7}|(?=.*\.)[\d.]{1,11}")
_DISTINCT_LENGTH, _LONGEST_WORD = 8, 11
_LOOK_BACK = 64
# An escape such as \n or %20 ends in a letter or digit, and still parts two words.
_STARTS_WORD = re.compile(rb"(?:^|[^A-Za-z0-9]|\\[a-z]|\\u\w{4}|%\w\w)\Z")
_LABEL = re.compile(
    rb"(?:(?:%b)[a-z]*[\\\"']* ?[:=] ?[\\\"']*|\b(?:bearer|token)(?: |%%20|\+)|://[^\s/:@]*:)\Z" % SECRET_NAME.encode(),
    re.IGNORECASE,
)


class Where(Enum):
    """Where a value is taken for itself, and not for ordinary text that happens to look the same."""

    ANYWHERE = 1
    AS_WORD = 2
    AFTER_LABEL = 3


def spellings(value: str) -> dict[bytes, Where]:
    """Returns the value and the ways that back ends echo it, each with where it counts as the secret."""
    raw = to_bytes(value)
    where = Where.ANYWHERE if len(value) >= _DISTINCT_LENGTH else Where.AS_WORD
    if len(value) <= _LONGEST_WORD and _WORD_LIKE.fullmatch(value):
        where = Where.AFTER_LABEL
    elif len(value) <= _LONGEST_WORD and value.isdigit():
        where = Where.AS_WORD
    escaped = json.dumps(value)[1:-1]
    texts = {quote(raw), quote(raw, ""), quote_plus(raw), escaped, escaped.replace("/", "\\/"), repr(value)[1:-1]}
    texts |= {html.escape(value), json.dumps(escaped)[1:-1], value}
    if where is Where.ANYWHERE:
        texts |= {base64.b64encode(raw).decode().rstrip("="), *inside_base64(raw)}
    # Each also as it stands in a result's own JSON.
    texts |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in texts}
    return dict.fromkeys(map(to_bytes, texts), where)


def utf16_spellings(value: str) -> dict[bytes, Where]:
    """Returns the ways that a distinctive value begins in the base64 of a UTF-16 file, in either byte order."""
    if len(value) <= _LONGEST_WORD or not value.isascii():
        return {}
    # The start is enough to find such a file, and keeps each spelling short enough for a DFA.
    wide = "\0".join(value[: LONGEST_IN_DFA // 3]).encode()
    return dict.fromkeys(map(to_bytes, inside_base64(wide)), Where.ANYWHERE)


def inside_base64(raw: bytes) -> Iterable[str]:
    """Yields the digits that depend on `raw` alone, at each of the three offsets that it can have in longer base64."""
    for offset, shared_digits in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + raw)[shared_digits : (offset + len(raw)) * 4 // 3].decode()


class SecretMatcher:
    """Finds a fixed set of values in a text. Its values never change, so threads can share it."""

    def __init__(self, wanted: dict[bytes, Where], *, indexed: bool = True) -> None:
        """Prepares the search. An index costs hundreds of searches, so a short-lived matcher has none."""
        self.wanted = wanted
        self._texts = list(wanted)
        self._is_indexed = indexed
        self.matches: Search = any_of(self._texts) if indexed else self._one_by_one
        """Says whether any value stands anywhere in a text, even where it does not count as a secret."""

    def spans(self, data: bytes, *, words: bool) -> Iterable[tuple[int, int]]:
        """Yields the start and end of each value in `data`. With `words`, a word-like value needs no label."""
        for index, start, end in self._every_match(data):
            where = self.wanted[self._texts[index]]
            if where is not Where.ANYWHERE:
                labelled = where is Where.AFTER_LABEL and not words
                before, reach = (_LABEL, _LOOK_BACK) if labelled else (_STARTS_WORD, 6)
                if data[end : end + 1].isalnum() or not before.search(data, max(start - reach, 0), start):
                    continue
            yield start, end

    def _every_match(self, data: bytes) -> list[tuple[int, int, int]]:
        if not self._is_indexed:
            return self._one_by_one(data)
        return self._overlapping.find_matches_as_indexes(data, True) if self.matches(data) else []

    @cached_property
    def _overlapping(self) -> BytesAhoCorasick:
        return automaton(self._texts)

    def _one_by_one(self, data: bytes) -> list[tuple[int, int, int]]:
        return [
            (index, *match.span())
            for index, text in enumerate(self._texts)
            if text in data
            for match in re.finditer(re.escape(text), data)
        ]


def blank(data: bytes, spans: Iterable[tuple[int, int]], mark: str) -> bytes:
    """Replaces each span of `data` with `mark`. Spans that overlap get one mark between them."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [data[done:start], mark.encode()]
        done = max(done, end)
    return b"".join([*pieces, data[done:]]) if pieces else data


def to_bytes(text: str) -> bytes:
    """Encodes text as UTF-8, letting lone surrogates through."""
    return text.encode(errors="surrogatepass")


def to_text(data: bytes) -> str:
    """Reverses `to_bytes`."""
    return data.decode(errors="surrogatepass")
