"""Types and helpers that the readers of dates, numbers and contact details share."""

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
    """A part of a sentence, with its position."""

    start: int
    end: int
    text: str


def narrow(text: str) -> str:
    """Replaces full-width letters, digits and signs with their ASCII forms."""
    return text if text.isascii() else text.translate(_NARROW)


def tidy(text: str) -> str:
    """Narrows a text, trims it, and turns each run of white space into one space."""
    return " ".join(narrow(text).split())


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern on first use, since most programs never read a date.

    Patterns ignore case. They are in ASCII mode, so that a word boundary lies between Latin and Chinese letters.
    """
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def spans(pattern: str, sentence: str) -> list[Span]:
    """Finds every match of a pattern in a sentence. Full-width characters match as their ASCII forms."""
    matches = compiled(pattern).finditer(narrow(sentence))
    return [Span(*match.span(), sentence[match.start() : match.end()]) for match in matches]


@dataclass(frozen=True, slots=True)
class Locale:
    """Where and when the user is, according to the context that the host gave the session."""

    context: Mapping[str, Any]
    timestamp: float

    @property
    def now(self) -> datetime:
        """The current time in the user's time zone."""
        return datetime.fromtimestamp(self.timestamp, self.zone)

    @property
    def zone(self) -> tzinfo | None:
        """The context's `timezone`, or UTC if the context has none."""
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
        """The context's `region`, which is the country that national phone numbers belong to."""
        region = self.context.get("region")
        return str(region) if region else None
