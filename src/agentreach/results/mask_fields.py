"""Finding a masked field's values in a text: after its label, in its XML element, or in its column of a table."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain

from agentreach.results.formats import ABOVE_HEADER
from agentreach.results.mask_patterns import matches

Span = tuple[int, int, str]
"""Where a value starts and ends, and the quote that its replacement needs."""

_QUOTED = r""""[^"\\]*+(?:\\.[^"\\]*+)*+"|'[^']*+'|["'][^\r\n]*+"""
_ESCAPED = r"""\\"(?:[^"\\]|\\\\\\"|\\[^"])*+(?:\\")?"""
"""A string of JSON that is itself inside one."""
_VALUE = re.compile(rf"""{_ESCAPED}|[bu]?(?:{_QUOTED})|[\w.]++\((?:{_QUOTED})\)?|[^\s,;&"'{{}}\[\]]+""")
_BRACKET = re.compile(r""""[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|([\[{])|([\]}])""")
_INDENT = re.compile(r"(?:^|\n)([ \t]*+(?:[-*] )?)\Z")
_UP_TO_NEXT_LABEL = re.compile(r"(?:(?![,;，；] ?\w{1,40} ?[:=：]| \w{1,40}=)[^\r\n])*+")
_ELEMENT_TEXT = re.compile(r"[^<\n]*+")
_HEADER = re.compile(r"""[\ufeff\r\n]*+((?:"[^"]{0,200}+"(?=[,;|\t\r\n])|[^\r\n])*+)(?:\r\n?|\n)""")
_DEEPEST_INDENT, _LONGEST_NAME, _LONGEST_HEADER = 100, 200, 20_000

may_name_fields = re.compile(r"[:=：<\r\n]").search
"""Most values have none of these marks, and need no closer look."""


class FieldFinder:
    def __init__(self, keys: Collection[str], is_masked: Callable[[str], bool]) -> None:
        names = "|".join("[_ -]?".join(map(re.escape, key)) for key in keys)
        self._label = re.compile(rf"""(?<![a-z0-9_])(?:{names})(\\"|["']?)[ \t]*+(=>|[:=：])[ \t]*+""", re.IGNORECASE)
        self._tag = re.compile(rf"<((?:[\w.-]{{1,40}}:)?(?:{names}))(?:\s[^<>]*+)?(?<!/)>", re.IGNORECASE)
        self._is_masked = is_masked

    def in_labels(self, text: str) -> Iterator[Span]:
        end = 0
        for label in matches(self._label, text):
            if label.start() >= end and (end := _value_end(text, label)) > label.end():
                yield label.end(), end, label[1]

    def in_elements(self, text: str) -> Iterator[Span]:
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

    def in_columns(self, text: str) -> Iterator[Span]:
        """Of CSV and its kin, and of a Markdown table. The first line names the fields, unless it is a title."""
        spans = self._beneath(text, 0)
        if first := next(spans, None):
            return chain([first], spans)
        above = ABOVE_HEADER.match(text, 0, _LONGEST_HEADER)
        return self._beneath(text, above.end()) if above else spans

    def _beneath(self, text: str, start: int) -> Iterator[Span]:
        if not (line := _HEADER.match(text, start, start + _LONGEST_HEADER)):
            return
        header = line[1]
        delimiter = max(",\t;|", key=header.count)
        # The csv module gives no positions, and would respell the cells that are not masked.
        cell = re.compile(rf'((?: *+"(?:[^"]|"")*+")?[^{delimiter}\r\n]*+)(?:([{delimiter}])|\r\n?|\n|\Z)')
        names = (found[1].strip(' "')[:_LONGEST_NAME] for found in cell.finditer(header))
        masked, column = {place for place, name in enumerate(names) if self._is_masked(name)}, 0
        for found in cell.finditer(text, line.end()) if masked else ():
            if column in masked and found[1].strip(" -:"):
                yield *found.span(1), ""
            column = column + 1 if found[2] else 0


def _value_end(text: str, label: re.Match[str]) -> int:
    start = label.end()
    if text.startswith(("[", "{"), start):
        return _past_brackets(text, start)
    end = _past(_VALUE, text, start)
    indent = _INDENT.search(text, max(label.start() - _DEEPEST_INDENT, 0), label.start())
    if not indent or label[2] == "=" or text.startswith(('"', "'"), start):
        return end
    # A label that opens its line, as in YAML or a report, has the rest of it and the lines indented beneath it.
    beneath = re.compile(rf"(?:\r?\n(?:[ \t]{{{len(indent[1]) + 1}}}|[ \t]{{{len(indent[1])}}}- )[^\r\n]*+)*+")
    return _past(beneath, text, _past(_UP_TO_NEXT_LABEL, text, end))


def _past(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _past_brackets(text: str, start: int) -> int:
    """A list or object that never closes was cut short, and takes the rest of the text."""
    depth = 0
    for found in _BRACKET.finditer(text, start):
        if not (depth := depth + bool(found[1]) - bool(found[2])):
            return found.end()
    return len(text)
