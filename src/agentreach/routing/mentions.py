"""The parts of a sentence that look like values, whatever the tool."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from agentreach.core.readings.amounts import find_amounts
from agentreach.core.readings.dates import find_dates
from agentreach.core.readings.emails import find_emails
from agentreach.core.readings.phones import find_phones
from agentreach.core.readings.text import Span, narrow, spans
from agentreach.core.readings.times import find_datetimes, find_times

_URL = r"https?://[!#-;=?-~]*[\w/=#]"
_PATH = (
    r"(?<![\w/.-])(?:(?:~|\.{1,2})?/[\w.-]+|[a-z]:\\[\w.-]+|[\w-]+(?:[/.][\w-]+)*\.[a-z]\w{1,4}\b)"
    r"(?:[/\\][\w.-]+)*/?(?<!\.)"
)
_CODE = r"(?<![\w.-])(?!\d+(?:st|nd|rd|th|-?[a-z]{1,2}|-[a-z-]+)(?![\w-]))(?=[\w.-]*\d)\w+(?:[-.]\w+)*"
_FIGURES = (
    r"(?<![\w.])(?<!\w-)(?<!\d,)-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?: ?(?:thousand|million|billion|[千万亿])|k\b)?"
)
_NUMBER = rf"{_FIGURES}(?![\d_]|[.-]\d|[a-z]+\d|[a-z]{{3}})"
_NUMBER_WORD = (
    r"\b(?:two|three|four|five|six|seven|eight|nine|ten)\b(?![- ](?:hundred|thousand|million))(?<!ty-...)"
    r"|(?<![第周期])[一二两三四五六七八九十百千万零]+(?=[个位张件台人天次份条名本间晚岁年])(?<!(?<![十百千万零])一)"
)
_QUOTED = re.compile(
    r"\"([^\"]+)\"|“([^”]+)”|‘([^’]+)’|「([^」]+)」|《([^》]+)》|`([^`]+)`|(?<![a-zA-Z])'([^']+)'(?![a-z])"
)
_NAME = re.compile(
    r"(?<![\w'])(?!I\b)[A-Z][\wÀ-ɏ&-]*(?: (?:of |de )?(?!I\b)[A-Z][\wÀ-ɏ&-]*)*(?:, [A-Z]{2}\b)?", re.ASCII
)


class Mention(NamedTuple):
    start: int
    end: int
    text: str
    kind: str

    def overlaps(self, other: "Mention") -> bool:
        return self.start < other.end and other.start < self.end


def _names(sentence: str) -> list[Span]:
    """Capitalised words, except one that only begins a sentence."""
    found = []
    for match in _NAME.finditer(narrow(sentence)):
        start = match.start()
        if re.search(r"(^|[.!?]\s)\s*$", sentence[max(0, start - 4) : start]) and not match[0].isupper():
            start += len(match[0].partition(" ")[0]) + 1
        if start < match.end():
            found.append(Span(start, match.end(), sentence[start : match.end()]))
    return found


_FINDERS: dict[str, Callable[[str], list[Span]]] = {
    "url": partial(spans, _URL),
    "email": find_emails,
    "date": find_dates,
    "time": find_times,
    "phone": find_phones,
    "amount": find_amounts,
    "path": partial(spans, _PATH),
    "number": partial(spans, f"{_NUMBER}|{_NUMBER_WORD}"),
    "code": partial(spans, _CODE),
    "name": _names,
}


def mentions(sentence: str) -> list[Mention]:
    """In order. A moment overlaps its date and time, and a quotation what it holds; no others overlap."""
    found: list[Mention] = []
    rest = sentence
    for kind, find in _FINDERS.items():
        for start, end, text in find(rest):
            found.append(Mention(start, end, text, kind))
            rest = rest[:start] + "\0" * (end - start) + rest[end:]
    found += [Mention(*span, "date-time") for span in find_datetimes(sentence)]
    found += [Mention(*match.span(), match[match.lastindex or 0], "quoted") for match in _QUOTED.finditer(sentence)]
    return sorted(found)
