"""Reads the dates and times in results, a whole field at a time, since only that shows the order of day and month."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from agentreach.text.dates import MONTH, MONTHS
from agentreach.text.reading import Unreadable, compiled, tidy

NO_DAY = datetime(2, 1, 1).date()
"""The day that is given to a time of day without one."""

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?", re.ASCII)
_ZONES = dict.fromkeys(["z", "ut", "utc", "gmt"], 0) | {"cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? | ?\(?(?:星期|周)[一二三四五六日天]\)?"
_CLOCK = (
    r"(?:t|,? at |,? |:|^|(?<=日))(?P<period>[上下中]午|凌晨|早上|晚上)? ?"
    r"(?P<hour>\d\d?)(?:[:时点](?P<minute>\d\d?)分?(?::?(?P<second>\d\d?)(?:[.,](?P<fraction>\d{1,9}))?秒?)?"
    r"|(?= ?[ap]m))(?: ?(?P<half>[ap])\.?m\b\.?)?"
    r"(?: ?(?:utc|gmt)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [a-z]{3,4})?| ?(?P<zone>[a-z]{1,4}))?"
    r"(?: ?\([^)]*\)|\[[^\]]*\])?(?P<year> \d{4})?(?: (?P<late>[-+]\d{4}))?$"
)
_NAME = rf"(?P<month>{MONTH})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DAYS = (
    r"(?P<year>[12]\d{3})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
    r"(?P<year>[12]\d{3})[-/](?P<month>\d\d?)",
    r"(?P<month>\d\d?)/(?P<year>[12]\d{3})",
    r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号일]?)?",
    rf"{_DAY}(?:\.| of)?[ /-]?{_NAME},?[ /-]?(?P<year>\d{{4}}|\d\d)",
    rf"{_NAME}[ -]{_DAY}(?:, ?|[ -])(?P<year>\d{{4}}|\d\d)",
    rf"{_NAME},?[ -](?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[ -]{_NAME}[ -]{_DAY}",
    rf"{_NAME} {_DAY}",
    rf"{_DAY}[ -]{_NAME}",
    r"(?P<month>\d\d?)月(?P<day>\d\d?)[日号]",
)
_NO_YEAR = 4
"""A leap year, which is given to a date without one."""
# A version such as 1.2.10 is not a date, so dots need a long year or full padding.
_UNORDERED = r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)"


class AmbiguousOrder(Unreadable):
    """Nothing shows which part of a date is the day."""


class Times(NamedTuple):
    """The dates and times of one field."""

    moments: dict[str, datetime]
    """The texts that are times. Each has a zone, which is UTC if the field names none."""
    zones: set[tzinfo]
    """The offsets that the field names."""
    order: str | None
    """The order in which dates such as 01/02/2026 were read, if there were any."""


class _Written(NamedTuple):
    readings: dict[str, datetime]
    """The moment for each order that fits. The key is empty if the text needs no order."""
    has_clock: bool
    unknown_zone: str = ""


def is_time(text: str) -> bool:
    """Returns whether a text is a date, a time of day, or both."""
    return _parse(text) is not None


def has_clock(text: str) -> bool:
    """Returns whether a text gives a time of day."""
    return bool((written := _parse(text)) and written.has_clock)


def read_times(texts: Collection[str], order: str | None = None) -> Times:
    """Reads those of one field's texts that are dates or times.

    Args:
        texts: The field's distinct texts.
        order: `dmy`, `mdy` or `ymd`. By default it is the only order that fits all the texts.

    Raises:
        Unreadable: The texts cannot be put in order without a guess.
    """
    parsed = {text: written for text in texts if (written := _parse(text))}
    unordered = {text: written.readings for text, written in parsed.items() if "" not in written.readings}
    order = (order or _order(unordered)) if unordered else None
    moments = {}
    for text, written in parsed.items():
        fitting = written.readings.get("") or written.readings.get(order or "")
        if not fitting and order:
            raise AmbiguousOrder(f"'{text}' is not a date in the order {order}")
        moments[text] = fitting or next(iter(written.readings.values()))
    if yearless := [text for text, moment in moments.items() if moment.year == _NO_YEAR]:
        raise Unreadable(f"'{min(yearless)}' has no year")
    clocks = {(bool(moments[text].tzinfo), each.unknown_zone): text for text, each in parsed.items() if each.has_clock}
    if len(clocks) > 1:
        first, second = sorted(clocks.values())[:2]
        raise Unreadable(f"'{first}' and '{second}' do not both have a known offset from UTC")
    zones = {moment.tzinfo for moment in moments.values() if moment.tzinfo}
    zone = common_zone(zones)
    zoned = {text: moment if moment.tzinfo else moment.replace(tzinfo=zone) for text, moment in moments.items()}
    return Times(zoned, zones, order)


def common_zone(zones: Collection[tzinfo]) -> tzinfo:
    """Returns the zone in which a field's days begin: the field's only offset, or else UTC."""
    return next(iter(zones)) if len(zones) == 1 else UTC


def _order(dates: dict[str, dict[str, datetime]]) -> str | None:
    """Returns the order that fits every date, or None if each date has only one meaning anyway."""
    fitting = [order for order in ("dmy", "mdy", "ymd") if all(order in readings for readings in dates.values())]
    if "ymd" in fitting and len(fitting) > 1:
        # A short year seldom comes first, and then it varies less than the day does.
        moments = [readings["ymd"] for readings in dates.values()]
        if len({moment.year for moment in moments}) >= len({moment.day for moment in moments}):
            fitting.remove("ymd")
    if len(fitting) == 1:
        return fitting[0]
    for text in sorted(dates):
        days = sorted({str(dates[text][order].date()) for order in fitting or dates[text] if order in dates[text]})
        if len(days) > 1:
            raise AmbiguousOrder(f"day and month cannot be told apart, so '{text}' could be {' or '.join(days)}")
    return fitting[0] if fitting else None


def _parse(text: str) -> _Written | None:
    with suppress(ValueError):
        if _ISO.fullmatch(text):
            return _Written({"": datetime.fromisoformat(text)}, len(text) > 10)
        if len(text) < 80:
            return _parse_loosely(compiled(_WEEKDAY).sub("", tidy(text).lower()))
    return None


def _parse_loosely(text: str) -> _Written | None:
    clock = compiled(_CLOCK).search(text)
    day = text[: clock.start()] + (clock["year"] or "") if clock else text
    days: dict[str, tuple[str, str, str]] = {}
    if clock and not day:
        days[""] = (f"{NO_DAY.year:04}", "1", "1")
    elif found := next(filter(None, (compiled(pattern).fullmatch(day) for pattern in _DAYS)), None):
        days[""] = (
            found.groupdict().get("year") or f"{_NO_YEAR:04}",
            found["month"],
            found.groupdict().get("day") or "1",
        )
    elif found := compiled(_UNORDERED).fullmatch(day):
        first, _, second, last = found.groups()
        days = {"dmy": (last, second, first), "mdy": (last, first, second)}
        if len(first) == len(last):
            days["ymd"] = (first, second, last)
    since_midnight, zone = _time_of_day(clock) if clock else (timedelta(), None)
    readings = {}
    for order, (year, month, number) in days.items():
        with suppress(ValueError, OverflowError):
            # Short years turn at 1969, as in POSIX.
            full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
            month_number = int(month) if month.isdecimal() else MONTHS.index(month[:3]) + 1
            readings[order] = datetime(full_year, month_number, int(number), tzinfo=zone) + since_midnight
    unknown_zone = (clock["zone"] or "") if clock and not zone else ""
    return _Written(readings, bool(clock), unknown_zone) if readings else None


def _time_of_day(clock: re.Match[str]) -> tuple[timedelta, tzinfo | None]:
    hour, minute, second = (int(part or 0) for part in clock.group("hour", "minute", "second"))
    if (hour > 24 and clock.start()) or minute > 59 or second > 60:
        raise ValueError("the day has no such time")
    if clock["half"] == "a" or clock["period"] in ("上午", "凌晨", "早上"):
        hour %= 12
    elif clock["half"] or (clock["period"] and not (clock["period"] == "中午" and hour == 11)):
        hour = hour % 12 + 12
    zone: tzinfo | None = None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    elif clock["late"]:
        zone = datetime.strptime(clock["late"], "%z").tzinfo
    elif clock["zone"] in _ZONES:
        zone = timezone(timedelta(hours=_ZONES[clock["zone"]]))
    return timedelta(hours=hour, minutes=minute, seconds=second + float(f"0.{clock['fraction'] or 0}")), zone
