"""Checks an LLM's arguments against the request, so that a value that the LLM invented never reaches a tool.

A value that fails is left out with a warning, and is asked for if it is required.

An id, address, number, date or time is kept when the sentence has it, in any form that Reach reads, such as
`三百五`, `tomorrow` or `3pm`. Other text is kept when at least half its words are in the sentence, so a
translation fails. An enum value is kept when the sentence names it. An optional one, or one across English
and Chinese, may be inferred, with a warning. A boolean is always kept, with a warning if it is not the
default and the sentence does not name it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import TypeVar

from agentreach.ask.mentions import chinese_pairs, mentions, read_number, words
from agentreach.core.codec import Json, JsonObject
from agentreach.plans.missing import REFERENCE
from agentreach.text.dates import read_date, read_datetime, read_time
from agentreach.text.numbers import find_amounts, read_amount
from agentreach.text.reading import Locale, narrow
from agentreach.text.words import spaced
from agentreach.util.schema_outline import plain

T = TypeVar("T")

_MOMENT = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ]?)?(?:(\d\d:\d\d)(?::\d\d[.\d]*)?(?:Z|[+-]\d\d:\d\d)?)?")
_EXACT = re.compile(r"(?<![\w.+-])[\w.+-]*?[\d@_/][\w.@/+-]*(?<!\.)", re.ASCII)
_ONE = re.compile(r"\b(an?|one|single|once|first)\b|一")


def _stems(text: str) -> set[str]:
    """Returns the beginnings of a text's Latin words, and its pairs of Chinese characters."""
    return {word[:5] for word in words(text) if word.isascii()} | chinese_pairs(text)


def _is_chinese(text: str) -> bool:
    return bool(re.search("[一-鿿]", text))


class Grounding:
    """Checks arguments against one request, and collects a warning for each value that is doubtful.

    Args:
        text: What the user said.
        schema: The tool's input schema.
        locale: The user's time and place.
        refers: Whether an argument may be a reference to a step's result. The caller has checked such references.
    """

    def __init__(self, text: str, schema: JsonObject, locale: Locale, *, refers: bool = False) -> None:
        self._refers = refers
        self.warnings: list[str] = []
        self._schema = schema
        self._text = narrow(text).lower()
        self._words = _stems(narrow(text))
        self._found = mentions(text)
        moments = self._read(lambda text: read_datetime(text, locale.now), "date-time")
        days = self._read(lambda text: read_date(text, locale.now.date()), "date")
        self._days = {f"{day:%Y-%m-%d}" for day in (*days, *moments)}
        self._times = {f"{time:%H:%M}" for time in (*self._read(read_time, "time"), *moments)}
        self._numbers = {*self._read(read_number, "number", "amount", "measure")}
        # A number may also stand inside a code or a range, but the digits of an ambiguous amount prove nothing.
        for figures, percent in re.findall(r"(\d+(?:\.\d+)?)( ?%| ?percent)?", _without_ambiguous_amounts(self._text)):
            self._numbers |= {Decimal(figures), Decimal(figures) / 100} if percent else {Decimal(figures)}
        if _ONE.search(self._text):
            self._numbers.add(Decimal(1))

    def keep(self, arguments: JsonObject) -> JsonObject:
        """Returns the arguments without the values that the request does not give."""
        kept: JsonObject = self._kept(arguments, self._schema, "") or {}
        return kept

    def _kept(self, value: Json, given: Json, path: str, *, required: bool = False) -> Json | None:
        node = plain(given, self._schema)
        if isinstance(value, dict) and REFERENCE in value:
            return value if self._refers else None
        if isinstance(value, dict):
            known, others = node.get("properties", {}), node.get("additionalProperties", "properties" not in node)
            inner = {
                name: self._kept(
                    item,
                    known.get(name, others),
                    f"{path}.{name}" if path else name,
                    required=name in node.get("required", ()),
                )
                for name, item in value.items()
                if name in known or others
            }
            return {name: item for name, item in inner.items() if item is not None} or None
        if isinstance(value, list):
            return [kept for item in value if (kept := self._kept(item, node.get("items"), path)) is not None] or None
        if value is None or value == "":
            return None
        if isinstance(value, bool):
            if value != node.get("default", False) and not _stems(path) & self._words:
                self.warnings.append(f"The LLM took the request to mean {str(value).lower()} for '{path}'.")
            return value
        if self._said(value) or ("enum" in node and self._said(spaced(str(value)))):
            return value
        if value == node.get("default"):
            return None
        # "Newest first" can mean `desc`, and 加急 `urgent`. A required choice that could be named is asked for.
        if value in node.get("enum", ()) and (not required or _is_chinese(str(value)) != _is_chinese(self._text)):
            self.warnings.append(f"The LLM took the request to mean {value} for '{path}'.")
            return value
        self.warnings.append(f"The LLM's value for '{path}' is not in the request, and was not used.")
        return None

    def _said(self, value: str | int | float | Decimal) -> bool:
        if not isinstance(value, str):
            return Decimal(str(value)) in self._numbers
        text = narrow(value).lower()
        if value and (moment := _MOMENT.fullmatch(value)):
            day, time = moment.groups()
            return day in {None, *self._days} and (time in {None, *self._times} or bool(day and time == "00:00"))
        if re.fullmatch(r"\+?[\d ()-]{7,}", text) and any(
            re.sub(r"\D", "", phone.text) == re.sub(r"\D", "", text) for phone in self._found if phone.kind == "phone"
        ):
            return True
        # Ids and addresses must be there to the letter. Words may be inflected, or completed as in "Austin, TX".
        if not all(
            re.search(rf"(?<![a-z\d]){re.escape(part)}(?![a-z\d])", self._text) for part in _EXACT.findall(text)
        ):
            return False
        own = _stems(narrow(value))
        return (not own and text in self._text) or 2 * len(own & self._words) >= len(own) > 0

    def _read(self, read: Callable[[str], T], *kinds: str) -> list[T]:
        readings = []
        for mention in self._found:
            if mention.kind in kinds:
                with suppress(ValueError):
                    readings.append(read(mention.text))
        return readings


def _without_ambiguous_amounts(text: str) -> str:
    """Blanks out each amount, such as €1.200, whose separator may mark either thousands or decimals."""
    for start, end, written in find_amounts(text):
        try:
            read_amount(written)
        except ValueError:
            text = text[:start] + " " * (end - start) + text[end:]
    return text
