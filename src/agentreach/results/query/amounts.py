"""Numbers as spreadsheets and reports write them: 1,200.50 or 1.200,50, with a currency or a percent sign."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from agentreach.results.numbers import Number, plain

_UNIT = r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽%元])?"


class _Notation(NamedTuple):
    pattern: re.Pattern[str]
    mark: str

    @classmethod
    def of(cls, thousands: str, mark: str) -> "_Notation":
        whole = rf"[1-9]\d{{0,2}}(?:[{thousands}'’ \xa0\u202f]\d\d\d){{1,30}}|\d{{1,99}}|(?=[{mark}]\d)"
        digits = rf"(?P<whole>{whole})(?:[{mark}](?P<fraction>\d{{1,99}}))?(?P<power>[eE][-+]?\d\d?)?"
        start = rf"(?P<sign>[-+]?)(?P<before>{_UNIT})[ \xa0]?(?P<inner>-?)"
        return cls(re.compile(rf"{start}{digits}[ \xa0\u202f]?(?P<after>{_UNIT})", re.ASCII), mark)

    def matches(self, texts: Collection[str]) -> dict[str, re.Match[str]]:
        return {text: found for text in texts if (found := self.pattern.fullmatch(text.strip()))}


_POINT, _COMMA = _Notation.of(",", "."), _Notation.of(".", ",")


def amounts(texts: Collection[str]) -> tuple[dict[str, Number], str | None]:
    """Those of one field's texts that are numbers, and the decimal mark if a comma among them had to be interpreted."""
    has_commas = any("," in text for text in texts)
    readings = [(notation.matches(texts), notation.mark) for notation in ([_POINT, _COMMA] if has_commas else [_POINT])]
    found, mark = max(readings, key=lambda reading: len(reading[0]))
    # Dollars cannot be compared with euros.
    if len({match["before"] + match["after"] for match in found.values()} - {""}) > 1:
        return {}, None
    return {text: _value(match) for text, match in found.items()}, mark if any("," in text for text in found) else None


def _value(found: re.Match[str]) -> Number:
    sign, whole = found["inner"] or found["sign"], re.sub(r"\D", "", found["whole"])
    return plain(Decimal(f"{sign}{whole}.{found['fraction'] or 0}{found['power'] or ''}"))
