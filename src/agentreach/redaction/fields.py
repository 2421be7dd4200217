"""Finds a masked field's values in text: after the field's label, in its XML element, or in its column of a table.

In JSON, a field is found as a key, as a part of a flattened key such as `user.ssn` or `user[ssn]`, as a column of rows
that are lists, and as a pair such as `{"name": "ssn", "value": …}`. In any text, including errors, it is found in JSON,
XML, YAML, forms, `key=value`, `key: value`, CSV, Markdown tables and columns aligned with spaces. In HTML it is found
in tables, definition lists, labels, and elements whose `name`, `id` or `class` is the field's. All of these are also
found inside base64, `data:` URLs, percent-encoding, HTML entities and embedded MCP resources.

The value of a masked argument is also hidden where the intent, an error or the recorded result repeats it.
"""

import re
from collections.abc import Callable, Collection, Iterator

from agentreach.redaction.columns import spans_in_columns
from agentreach.redaction.html import spans_in_html
from agentreach.redaction.patterns import matches

Span = tuple[int, int, str]
"""Where a value starts and ends, and the quote that its replacement needs."""

_QUOTED = r""""[^"\\]*+(?:\\.[^"\\]*+)*+"|'[^']*+'|["'][^\r\n]*+"""
_ESCAPED = r"""\\"(?:[^"\\]|\\\\\\"|\\[^"])*+(?:\\")?"""
"""Matches a JSON string whose quotes are escaped because it is inside another JSON string."""
_VALUE = re.compile(rf"""{_ESCAPED}|[bu]?(?:{_QUOTED})|[\w.]++\((?:{_QUOTED})\)?|[^\s,;&"'{{}}\[\]]+""")
_BRACKET = re.compile(r""""[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|([\[{])|([\]}])""")
_INDENT = re.compile(r"(?:^|\n)([ \t]*+(?:[-*] )?)\Z")
_UP_TO_NEXT_LABEL = re.compile(r"(?:(?![,;，；] ?\w{1,40} ?[:=：]| \w{1,40}=)[^\r\n])*+")
_ELEMENT_TEXT = re.compile(r"[^<\n]*+")
_HTML_STRUCTURE = re.compile(r"<(?:t[dh]|dt)[\s>]|<\w++\s[^<>=]*+=", re.IGNORECASE)
_BEFORE_NAME = r"(?:(?<![a-z0-9_])|(?<=__)|(?<=%5B)|(?<=\\n))"
_REST_OF_KEY = r"""(?:["']?\]|%5D)?(?:\[\w{0,40}\]|%5B\w{0,40}%5D|(?:\.\w{1,40}){1,8}(?=[="'\\\[])){0,8}"""
"""What follows the name in a flattened key, such as `user[ssn]` or `address.street`."""
_EMPHASIS = r"(?:\*\*|</(?:b|strong|em|i|span|label)>)"
_AFTER_NAME = (
    rf"""{_REST_OF_KEY}(\\"|["']?)({_EMPHASIS})?[ \t]*+(=>|[:=：])[ \t]*+"""
    rf"({_EMPHASIS}(?!\*))?(?:[ \t]|&nbsp;|(<(?:b|strong|em|i|span|code|a)\b[^<>]{{0,200}}>))*+"
)
"""Matches a label's end.

It captures the key's quote, markup before the separator, the separator, and two kinds of markup after the separator.
"""
_DEEPEST_INDENT = 100

SIGNS_OF_A_LABEL = r"[:=：<\r\n\[{]"
may_name_fields = re.compile(SIGNS_OF_A_LABEL).search
"""A quick test for the punctuation that any labelled field needs. Most texts have none, and are not searched."""


class FieldFinder:
    """Finds where a text holds the values of masked fields.

    Args:
        keys: The names of the masked fields, as `field_key` writes them.
        is_masked: Says whether a name found in the text is that of a masked field.
    """

    def __init__(self, keys: Collection[str], is_masked: Callable[[str], bool]) -> None:
        names = "|".join("(?:[_ +-]|%20)?".join(map(re.escape, key)) for key in keys)
        self._name = re.compile(names, re.IGNORECASE)
        self._label = re.compile(f"{_BEFORE_NAME}(?:{names}){_AFTER_NAME}", re.IGNORECASE)
        self._tag = re.compile(rf"<((?:[\w.-]{{1,40}}[:.])?(?:{names}))(?:\s[^<>]*+)?(?<!/)>", re.IGNORECASE)
        self._is_masked = is_masked

    def finders(self) -> list[Callable[[str], Iterator[Span]]]:
        """Returns one function for each layout of text, in the order in which to apply them."""
        return [self.in_columns, self.in_html, self.in_elements, self.in_labels]

    def in_labels(self, text: str) -> Iterator[Span]:
        """Yields the values that follow a label, as in `ssn: 123` or `ssn=123`."""
        end = 0
        for label in matches(self._label, text):
            if label.start() >= end and (end := _value_end(text, label)) > label.end():
                yield label.end(), end, label[1]

    def in_elements(self, text: str) -> Iterator[Span]:
        """Yields the content of each XML element that is named for a masked field."""
        end, is_cut_short = 0, False
        for tag in matches(self._tag, text) if "</" in text else ():
            if tag.start() < end:
                continue
            # Looking for each closing tag of a text that has none would take quadratic time.
            is_cut_short = is_cut_short or (end := text.find(f"</{tag[1]}>", tag.end())) < 0
            if is_cut_short:
                end = _past(_ELEMENT_TEXT, text, tag.end())
            if end > tag.end():
                yield tag.end(), end, ""

    def in_html(self, text: str) -> Iterator[Span]:
        """Yields the values in HTML tables, definition lists and elements whose attributes name a masked field."""
        if _HTML_STRUCTURE.search(text):
            yield from ((start, end, "") for start, end in spans_in_html(text, self._is_masked))

    def in_columns(self, text: str) -> Iterator[Span]:
        """Yields the cells of masked columns in CSV, Markdown and space-aligned tables."""
        return ((start, end, "") for start, end in spans_in_columns(text, self._name, self._is_masked))


def _value_end(text: str, label: re.Match[str]) -> int:
    """Returns the offset at which the value after a label ends."""
    start = label.end()
    if text.startswith(("[", "{"), start):
        return _past_brackets(text, start)
    if label[2] or label[4] or label[5]:
        return _past(_ELEMENT_TEXT, text, start)
    end = _past(_VALUE, text, start)
    indent = _INDENT.search(text, max(label.start() - _DEEPEST_INDENT, 0), label.start())
    if text.endswith(">", 0, label.start()) and not label[1] and label[3] != "=":
        return _past(_ELEMENT_TEXT, text, start)
    if not indent or label[3] == "=" or text.startswith(('"', "'"), start):
        return end
    # When a label opens its line, as in YAML, its value is the rest of the line and the lines indented beneath.
    beneath = re.compile(rf"(?:\r?\n(?:[ \t]{{{len(indent[1]) + 1}}}|[ \t]{{{len(indent[1])}}}- )[^\r\n]*+)*+")
    return _past(beneath, text, _past(_UP_TO_NEXT_LABEL, text, end))


def _past(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _past_brackets(text: str, start: int) -> int:
    """Returns the offset after a list or object. If the bracket never closes, the rest of the text is taken."""
    depth = 0
    for found in _BRACKET.finditer(text, start):
        if not (depth := depth + bool(found[1]) - bool(found[2])):
            return found.end()
    return len(text)
