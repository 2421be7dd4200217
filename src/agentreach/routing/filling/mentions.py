"""The parts of a sentence that look like values, whatever the tool."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from agentreach.core.readings.amounts import find_amounts
from agentreach.core.readings.dates import find_dates
from agentreach.core.readings.emails import find_emails
from agentreach.core.readings.phones import find_phones
from agentreach.core.readings.text import Span, spans
from agentreach.core.readings.times import find_datetimes, find_times

_URL = r"https?://[!#-;=?-~]*[\w/=#]"
_PATH = (
    r"(?<![\w/.-])(?:(?:~|\.{1,2})?/[\w.-]+|[a-z]:\\[\w.-]+|[\w-]+(?:[/.][\w-]+)*\.[a-z]\w{1,4}\b)"
    r"(?:[/\\][\w.-]+)*/?(?<!\.)"
)
_CODE = r"(?<![\w./-])(?=[\w./-]{0,64}\d)\w+(?:[-./]\w+)*"
_ALONE, _ENDS = r"(?<![\w.])(?<!\w[-/])(?<!\d,)", r"(?!\w|[-./]\w)"
_FIGURES = r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_NUMBER = rf"{_ALONE}{_FIGURES}(?: ?(?:thousand|million|billion|千(?![瓦克米卡])|[万亿]))?{_ENDS}(?!,\d{{3}})"
_MEASURE = rf"{_ALONE}{_FIGURES}(?:[a-z]{{1,2}}|(?:-[a-z]+)+){_ENDS}"
"""A number to one argument, as in "5kg" or "7-day", and a code to another, as in "12A"."""
_NUMBER_WORD = (
    r"\b(?:two|three|four|five|six|seven|eight|nine|ten)\b(?![- ](?:hundred|thousand|million))(?<!ty-...)"
    r"|(?<![第周期])[一二两三四五六七八九十百千万零]+(?=[个位张件台人天次份条名本间晚岁年])(?<!(?<![十百千万零])一)"
    r"|(?<=前)[一二两三四五六七八九十百]+(?=的)"
)
_QUOTED = re.compile(
    r"\"([^\"]+)\"|“([^“”]+)”|‘([^‘’]+)’|「([^「」]+)」|《([^《》]+)》|`([^`]+)`|(?<![a-zA-Z])'([^']+)'(?![a-z])"
)
_CAPITALISED = r"(?!(?:I|IDs?|UUID|URL|SKU|OK)\b)[A-Z][\wÀ-ɏ&-]*"
_NAME = rf"(?<![\w'°])(?-i:{_CAPITALISED}(?: (?:of |de )?{_CAPITALISED})*(?:, [A-Z]{{2}}\b)?)"
_OPENER = r"(?:In|At|For|From|To|Is|Does|Find|Get|Show|Tell|Ask|Call|Email|Play|Check|Search|Visit) "


class Mention(NamedTuple):
    start: int
    end: int
    text: str
    kind: str

    def overlaps(self, other: "Mention") -> bool:
        return self.start < other.end and other.start < self.end


def _names(sentence: str) -> list[Span]:
    """Capitalised words. Where they begin a sentence, the first may be part of a name ("New York") or not."""
    found = []
    for start, end, text in spans(_NAME, sentence):
        if re.search(r"(^|[.!?]\s)\s*$", sentence[max(0, start - 4) : start]) and not text.isupper():
            if not (opener := re.match(_OPENER, text)):
                continue
            start += opener.end()
        found.append(Span(start, end, sentence[start:end]))
    return found


_FINDERS: dict[str, Callable[[str], list[Span]]] = {
    "url": partial(spans, _URL),
    "email": find_emails,
    "date": find_dates,
    "time": find_times,
    "phone": find_phones,
    "amount": find_amounts,
    "path": partial(spans, _PATH),
    "measure": partial(spans, _MEASURE),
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
