"""What the readers share.

Where and when the user is, as the host put it in the session's context.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

# One character for one, so that a position in the folded text is the same position in the original.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    0x3000: 0x20,
    0xA0: 0x20,
    0x202F: 0x20,
    0xFFE5: 0xA5,
}


class Unreadable(ValueError):
    """The text has no meaning, or several. The message says which, and how to write the value instead."""


class Span(NamedTuple):
    start: int
    end: int
    text: str


def narrow(text: str) -> str:
    """Full-width letters, digits and signs as their ASCII twins."""
    return text if text.isascii() else text.translate(_NARROW)


def tidy(text: str) -> str:
    return " ".join(narrow(text).split())


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, since most programs never read a date. `\\b` holds between Latin and Chinese letters."""
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def spans(pattern: str, sentence: str) -> list[Span]:
    matches = compiled(pattern).finditer(narrow(sentence))
    return [Span(*match.span(), sentence[match.start() : match.end()]) for match in matches]


@dataclass(frozen=True, slots=True)
class Locale:
    context: Mapping[str, Any]
    timestamp: float

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, self.zone)

    @property
    def zone(self) -> tzinfo | None:
        name = str(self.context.get("timezone") or "")
        try:
            if name.startswith(("+", "-")):
                return time.fromisoformat(f"00:00{name}").tzinfo
            return ZoneInfo(name) if name else UTC
        except (KeyError, ValueError, OSError):
            raise Unreadable(
                "the host set the session's timezone to neither a name like Asia/Shanghai nor an offset like +08:00. "
                "Write it in ISO 8601"
            ) from None

    @property
    def region(self) -> str | None:
        region = self.context.get("region")
        return str(region) if region else None
