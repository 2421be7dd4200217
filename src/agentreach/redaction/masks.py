"""Applies masks to JSON values, and to the texts inside those values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache, partial

from agentreach.core.codec import Json, rewritten
from agentreach.core.errors import CallError
from agentreach.core.secret_matcher import SecretMatcher, Where, blank, spellings, to_bytes, to_text
from agentreach.core.spec import Mask, field_key
from agentreach.redaction.encoded import SIGNS_OF_ENCODING, in_encoded, may_be_encoded
from agentreach.redaction.fields import SIGNS_OF_A_LABEL, FieldFinder, Span, may_name_fields
from agentreach.redaction.patterns import SIGNS_OF_A_SHAPE, finder, is_built_in, may_backtrack
from agentreach.redaction.rows import masked_rows
from agentreach.util import large_json
from agentreach.util.repeated_keys import NAMED_KEYS, decode_keeping_repeats, encode_keeping_repeats, lost_in_parsing

MASKED = "[masked]"

SHORTEST_ECHO = 3
_NO_ECHO = (MASKED, "true", "false")
_LONGEST_RESPELLED = 1000
_DEEPEST_ENCODING = 4
_LONGEST_KEY = 200
_NUMBERS = (int, float, Decimal)
_REPEATED_KEY = "repeats a key"
_SIGNS_OF_FIELDS = f"{SIGNS_OF_A_LABEL}|{_REPEATED_KEY}"
_KEY_SEPARATOR = re.compile(r"""[.\[\]/@$'"*`]|__|^\w+:""")
_NOT_A_KEY = re.compile(r":(?![^\W\d])|\. |\w@|[<={\n]")
"""Marks of a sentence, an address or markup, whose words are not field names."""
_LITERAL = re.compile(r"'[^']*+'?|\b\d[\d.]*+")
_TAG = re.compile(r"<[^<>]*+>")
_VALUE_PART = re.compile(r"""(\w[^\s"'\\]*+(?: [^\s"'\\]++)*+)(\\?"\s*+:)?""")
"""A line of a value or a quoted string in it. The second group is set for a key of JSON."""
_QUOTED_JSON = re.compile(r'\s(?=\{\s*+"|\[\s*+[\[{])')


class Masker:
    """Applies the masks that hide values from one reader, which is the model or the audit log.

    Args:
        masks: The masks to apply.
    """

    def __init__(self, masks: Sequence[Mask]) -> None:
        keys = {key for mask in masks for key in mask.field_keys() if key}
        patterns = dict.fromkeys(each for mask in masks for each in mask.patterns)
        self.rules = frozenset({f"field {key}" for key in keys} | {f"pattern {each}" for each in patterns})
        """The fields and patterns that are hidden, in a form that can be stored and compared."""
        self._is_masked = lru_cache(4096)(lambda name: not keys.isdisjoint(_keys_in(name)))
        self._finders = [finder(pattern) for pattern in patterns]
        self.may_backtrack = any(map(may_backtrack, patterns))
        """Whether a pattern can be slow even on a short text."""
        self.has_fields = bool(keys)
        self._fields = FieldFinder(keys, self._is_masked) if keys else None
        signs = [SIGNS_OF_ENCODING, *([SIGNS_OF_A_SHAPE] if patterns else []), *([_SIGNS_OF_FIELDS] if keys else [])]
        self._may_hide = re.compile("|".join(signs) if all(map(is_built_in, patterns)) else "", re.ASCII).search
        """One quick test in place of each search's own. Most keys and many values are plain words, and fail it."""

    def apply(self, value: Json, echoes: Sequence[SecretMatcher] = (), depth: int = 0) -> Json:
        """Returns a masked copy of `value`, or `value` itself if it has nothing to hide.

        Args:
            value: Any JSON.
            echoes: Matchers for further values to hide, wherever a text repeats them.
            depth: The number of encodings, such as base64, that `value` was found within.
        """
        return rewritten(value, partial(self._masked, echoes, depth))

    def hides_field(self, name: str) -> bool:
        """Returns whether the value of a field with this name is masked."""
        return self._is_masked(name)

    def field_values(self, value: Json) -> set[str]:
        """Returns the values of the masked fields in `value` as texts, including fields inside its strings."""
        found: set[str] = set()

        def look(item: Json, key: str) -> Json:
            if self._is_masked(key):
                found.update(scalars(item))
                return MASKED
            if isinstance(item, str) and may_name_fields(item):
                for start, end, _ in (span for find in finders for span in find(item)):
                    parts = _VALUE_PART.findall(_TAG.sub("\n", item[start:end].replace(MASKED, "\n")))
                    found.update(part for part, is_key in parts if not is_key)
            return item

        if fields := self._fields:
            finders = fields.finders()
            rewritten(value, look)
        return found

    def echoes(self, value: Json) -> list[SecretMatcher]:
        """Returns matchers that find the masked field values of `value` where another text repeats them."""
        return matchers_for(self.field_values(value))

    def without_literals(self, condition: str) -> str:
        """Masks the literals in a query's filter, if the filter names a masked field."""
        names_field = any(map(self._is_masked, re.findall(r"[\w.-]+", condition)))
        return _LITERAL.sub(MASKED, condition) if names_field else condition

    def _masked(self, echoes: Sequence[SecretMatcher], depth: int, value: Json, key: str) -> Json:
        if value is not None and self._is_masked(key):
            return value if value == MASKED else MASKED
        if isinstance(value, str):
            if not (echoes or self._may_hide(value)):
                return value
            return value if (text := self._in_text(value, echoes, depth)) == value else text
        if type(value) in _NUMBERS:
            return MASKED if self._hides_number(value, echoes) else value
        if self._fields and isinstance(value, list | dict):
            table = masked_rows(value, self._is_masked, MASKED)
            return value if table is value else self.apply(table, echoes, depth)
        return value

    def _hides_number(self, number: Json, echoes: Sequence[SecretMatcher]) -> bool:
        finders = self._finders if type(number) is int else ()
        if not (finders or echoes):
            return False
        digits = _spelled(number)
        is_match = any((0, len(digits)) in find(digits) for find in finders)
        return is_match or any(digits.encode() in each.wanted for each in echoes)

    def _in_text(self, text: str, echoes: Sequence[SecretMatcher], depth: int) -> str:
        fields, is_json = self._fields, False
        if fields and _REPEATED_KEY in text:
            text = NAMED_KEYS.sub(f"{MASKED}.", text)
        if fields and may_name_fields(text):
            if text.lstrip().startswith(("{", "[")) and (masked := self._in_json(text, echoes, depth)):
                text, is_json = masked, True
            else:
                text = self._in_fields(text, fields, echoes, depth)
        if not is_json and depth < _DEEPEST_ENCODING and may_be_encoded(text):
            text = in_encoded(text, lambda inner: self._in_text(inner, echoes, depth + 1))
        for find in self._finders:
            if spans := [(*span, "") for span in find(text)]:
                text = _replaced(text, spans)
        if echoes:
            data = to_bytes(text)
            text = to_text(blank(data, (span for each in echoes for span in each.spans(data, words=True)), MASKED))
        return text

    def _in_fields(self, text: str, fields: FieldFinder, echoes: Sequence[SecretMatcher], depth: int) -> str:
        for find in fields.finders():
            text = _replaced(text, find(text))
        # An error often ends by quoting a JSON body, which may hold tables and pairs that no label gives away.
        if (quoted := _QUOTED_JSON.search(text)) and (masked := self._in_json(text[quoted.end() :], echoes, depth)):
            return text[: quoted.end()] + masked
        return text

    def _in_json(self, text: str, echoes: Sequence[SecretMatcher], depth: int) -> str | None:
        """Masks a text as JSON, or returns None if the text is not JSON."""
        try:
            parsed = large_json.decode(text)
            # A value that parsing drops would otherwise stay unmasked in the text, or vanish from it.
            if lost_in_parsing(to_bytes(text), parsed):
                parsed = decode_keeping_repeats(text)
            masked = self.apply(parsed, echoes, depth)
        except (ValueError, RecursionError, CallError):
            return None
        return text if masked is parsed else encode_keeping_repeats(masked).decode()


def scalars(value: Json) -> Iterator[str]:
    """Yields every string, number and boolean in a value, as text."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalars(item)
    elif isinstance(value, str):
        yield value
    elif type(value) in _NUMBERS:
        yield _spelled(value)
    elif isinstance(value, bool):
        yield "true" if value else "false"


def repeated_in(value: Json, wanted: set[str]) -> set[str]:
    """Returns the wanted texts that occur in `value`, either whole or as words of a longer text."""
    texts = set(scalars(value)) if wanted else set()
    found, data = texts & wanted, to_bytes("\n".join(texts))
    for matcher in matchers_for(wanted - found, respelled=0) if texts else ():
        found.update(to_text(data[start:end]) for start, end in matcher.spans(data, words=True))
    return found


def matchers_for(values: Iterable[str], respelled: int = 200) -> list[SecretMatcher]:
    """Returns matchers that find these values in texts.

    Very short values are left out, since any text may hold them by chance.

    Args:
        values: The values to find.
        respelled: How many of the values to find in escaped and encoded forms too, which takes far longer to prepare.
    """
    distinct = [text for text in values if len(text) >= SHORTEST_ECHO and text not in _NO_ECHO]
    wanted = {to_bytes(text): Where.AS_WORD for text in distinct}
    for text in distinct[:respelled]:
        wanted |= spellings(text) if len(text) <= _LONGEST_RESPELLED else {}
    return [SecretMatcher(wanted)] if wanted else []


def _spelled(number: Json) -> str:
    return str(number).removesuffix(".0")


def _keys_in(name: str) -> set[str]:
    """Returns the field keys that a name stands for: the whole name, and each part of a name such as `user.ssn`."""
    parts = _KEY_SEPARATOR.split(name) if len(name) <= _LONGEST_KEY and not _NOT_A_KEY.search(name) else ()
    return set(map(field_key, (name, *parts)))


def _replaced(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end, quote in spans:
        if start >= done:
            pieces += [text[done:start], quote, MASKED, quote]
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text
