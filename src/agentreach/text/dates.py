"""Reads dates and times as people write them, and finds them in sentences.

Weeks start on Monday. A text with several possible meanings raises `Unreadable`, and is never guessed.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from agentreach.text.numbers import COUNT, SMALL, read_count, read_year
from agentreach.text.reading import Span, Unreadable, compiled, spans, tidy

_HOW = "Write it as YYYY-MM-DD"
_HALF_YEAR = timedelta(183)

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED_DAYS = {
    "day after tomorrow": 2,
    "day before yesterday": -2,
    "today": 0,
    "tomorrow": 1,
    "yesterday": -1,
    "大后天": 3,
    "大前天": -3,
    "后天": 2,
    "後天": 2,
    "前天": -2,
    "今天": 0,
    "今日": 0,
    "明天": 1,
    "明日": 1,
    "昨天": -1,
    "昨日": -1,
}
_NAMED_YEARS = {"前": -2, "去": -1, "今": 0, "明": 1, "后": 2}
_DAYS_IN = {"day": 1, "天": 1, "日": 1, "week": 7, "周": 7, "星期": 7, "礼拜": 7}

MONTH = (
    r"(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b(?!:\d| ?[ap]m\b)"
_YEAR = r"(?:,?[ -](\d{4})\b)?"
_CHINESE_YEAR = r"(\d{4}|[零〇一二三四五六七八九]{4}|[前去今明后])"
_UNIT = r" (day|week|month|year)s?"


def read_date(text: str, today: date) -> date:
    """Returns the day that a text names. Relative days, such as "tomorrow", are counted from `today`."""
    text = tidy(text).lower()
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    if both := compiled(rf"({'|'.join(_WEEKDAYS)}),? (\D*\d.*)").fullmatch(text):
        day = _read(both[2], today)
        if _WEEKDAYS[day.weekday()] != both[1]:
            raise Unreadable(f"{day} is not a {both[1].title()}. {_HOW}, and ask the user if unsure")
        return day
    return _read(text, today)


def _read(text: str, today: date) -> date:
    for pattern, read in _FORMS:
        if match := compiled(pattern).fullmatch(text):
            try:
                return read(today, *match.groups())
            except Unreadable:
                raise
            except (ValueError, OverflowError):
                raise Unreadable(f"the calendar has no such day. {_HOW}") from None
    raise Unreadable(f"it does not name one day. {_HOW}")


def find_dates(sentence: str) -> list[Span]:
    """Finds the dates in a sentence."""
    return spans(DATE, sentence)


def _only(*readings: date) -> date:
    """Returns the date that all the readings agree on, and raises Unreadable if they differ."""
    if len(set(readings)) > 1:
        either = " or ".join(map(str, sorted(readings)))
        raise Unreadable(f"it is ambiguous, and could be {either}. {_HOW}, and ask the user if unsure")
    return readings[0]


def _day(today: date, year: str | None, month: int, day: int) -> date:
    """Builds a date. A date with no year is in this year, and is ambiguous if another year's is nearer."""
    if year:
        return date(today.year + _NAMED_YEARS[year] if year in _NAMED_YEARS else read_year(year), month, day)
    this = date(today.year, month, day)
    if abs(this - today) <= _HALF_YEAR:
        return this
    return _only(this, this.replace(year=today.year + (1 if this < today else -1)))


def _in_digits(today: date, year: str | None, month: str, day: str) -> date:
    return _day(today, year, read_count(month), read_count(day))


def _month_first(today: date, month: str, day: str, year: str | None) -> date:
    return _day(today, year, MONTHS.index(month[:3]) + 1, int(day))


def _year_last(today: date, first: str, second: str, year: str) -> date:
    if len(year) < 4:
        raise Unreadable(f"it is ambiguous which part is the year. {_HOW}")
    orders = [(int(first), int(second)), (int(second), int(first))]
    return _only(*(date(int(year), month, day) for month, day in orders if month <= 12 or day > 12))


def _months_on(today: date, months: int, day: int) -> date:
    years, month = divmod(today.month - 1 + months, 12)
    return date(today.year + years, month + 1, day)


def _shifted(today: date, count: str, unit: str, direction: str = "") -> date:
    steps = read_count(count) * (-1 if direction in ("ago", "前") else 1)
    if unit in _DAYS_IN:
        return today + timedelta(steps * _DAYS_IN[unit])
    return _months_on(today, steps * (12 if unit in ("year", "年") else 1), today.day)


def _steps(which: str) -> int:
    return which.count("下") - which.count("上")


def _weekday(today: date, which: str | None, weekday: int) -> date:
    """Resolves a weekday. "Next Friday" may be the coming Friday or next week's, so both must be the same day."""
    this_weeks = today + timedelta(weekday - today.weekday())
    week = timedelta(7)
    coming = this_weeks if this_weeks > today else this_weeks + week
    match which:
        case "next":
            return _only(coming, this_weeks + week)
        case "last":
            return _only(this_weeks if this_weeks < today else this_weeks - week, this_weeks - week)
        case "this":
            return this_weeks if this_weeks >= today else _only(this_weeks, coming)
        case None:
            return _only(today, coming) if this_weeks == today else coming
    return this_weeks + week * _steps(which)


_FORMS: list[tuple[str, Callable[..., date]]] = [
    (r"(?<![\w.-])(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?!\d)", _in_digits),
    (r"(?<![\w.-])(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)\b(?!\.\d)", _year_last),
    (rf"(?:{_CHINESE_YEAR} ?年 ?|(?<![\d年]))({SMALL}) ?月 ?({SMALL})(?: ?[日号號])?", _in_digits),
    (rf"\b{MONTH} (?:the )?{_DAY}{_YEAR}", _month_first),
    (
        rf"\b(?:the )?{_DAY}(?: of)?[ -]{MONTH}(?![a-z]){_YEAR}",
        lambda today, day, month, year: _month_first(today, month, day, year),
    ),
    (
        rf"(?:the (?=day))?({'|'.join(_NAMED_DAYS)})",
        lambda today, name: today + timedelta(_NAMED_DAYS[name]),
    ),
    (rf"\bin ({COUNT}){_UNIT}\b", _shifted),
    (rf"({COUNT}){_UNIT} (ago|later|from now|from today)\b", _shifted),
    (rf"({COUNT}) ?个?(天|日|周|星期|礼拜|月|年)[以之]?([前后])", _shifted),
    (
        rf"(上{{1,2}}|下{{1,2}}|这|本)个?月({SMALL})[日号]",
        lambda today, which, day: _months_on(today, _steps(which), read_count(day)),
    ),
    (
        r"(?:(上{1,2}|下{1,2}|这|本)个?)?(?:周|星期|礼拜)([一二三四五六日天])",
        lambda today, which, day: _weekday(today, which, min("一二三四五六日天".index(day), 6)),
    ),
    (
        rf"\b(?:(next|last|this) )?({'|'.join(_WEEKDAYS)})\b",
        lambda today, which, day: _weekday(today, which, _WEEKDAYS.index(day)),
    ),
]

DATE = "|".join(f"(?:{pattern})" for pattern, _ in _FORMS)


_TIME_ADVICE = "Write it as HH:MM:SS on the 24-hour clock"
_HOW_MOMENT = "Write it as YYYY-MM-DDTHH:MM:SS+HH:MM"

# The hours that each part of the day can mean. 晚上12点 is in none, since it may belong to either day.
_PERIODS = {
    **dict.fromkeys(["am", "凌晨"], range(12)),
    **dict.fromkeys(["早上", "早晨", "上午"], range(1, 13)),
    "中午": range(11, 15),
    **dict.fromkeys(["pm", "下午"], range(12, 24)),
    **dict.fromkeys(["傍晚", "晚上"], range(17, 24)),
}
_CONTRACTIONS = {"今晚": "今天晚上", "明晚": "明天晚上", "昨晚": "昨天晚上", "今早": "今天早上", "明早": "明天早上"}
_QUARTERS = {"半": 30, "一刻": 15, "三刻": 45}
_SECONDS_IN = {"hour": 3600, "小时": 3600, "钟头": 3600, "minute": 60, "min": 60, "分钟": 60, "second": 1, "秒": 1}

_PERIOD = rf"(?:({'|'.join(name for name in _PERIODS if not name.isascii())}) ?)?"
_DIGITAL = (
    rf"{_PERIOD}(?<![\d:])(\d{{1,2}})(?::(\d\d)(?::(\d\d(?:\.\d{{1,6}})?))?|(?= ?[ap]\.?m\b))(?: ?([ap])\.?m\b\.?)?"
)
_SPOKEN = rf"{_PERIOD}({SMALL})[点时](?:[整钟]|(半|一刻|三刻)|({SMALL})分?(?:({SMALL})秒)?)?"
_TIME = rf"(?:{_DIGITAL}|{_SPOKEN}|\bnoon\b|\bmidnight\b)"
_ZONE = r"(?: ?(?:z\b|(?:utc|gmt)?[+-]\d\d:?\d\d\b|utc\b|gmt\b))"
_DAY_BEFORE_TIME = rf"(?:{DATE}|{'|'.join(_CONTRACTIONS)})"
_TIME_UNIT = "|".join(_SECONDS_IN)
_RELATIVE = (
    rf"\bin ({COUNT}|half an) ({_TIME_UNIT})s?\b"
    rf"|({COUNT}|半|half an) ?个?({_TIME_UNIT})s?(?: |[以之])?(ago|later|from now|前|后)"
)
_DAY_FIRST = rf"(?P<day>{_DAY_BEFORE_TIME})(?:t|,? at |,? |的)?(?P<time>{_TIME})(?P<zone>{_ZONE})?"
_TIME_FIRST = rf"(?P<time>{_TIME})(?P<zone>{_ZONE})?,? (?:on )?(?P<day>{_DAY_BEFORE_TIME})"


def read_time(text: str) -> time:
    """Returns the time of day that a text names, such as "3:30 pm" or 下午三点半."""
    text = tidy(text).lower()
    text = {"noon": "12:00", "midnight": "00:00"}.get(text, text)
    if match := compiled(_DIGITAL).fullmatch(text):
        period, hour, minute, second, half = match.groups()
        # 9:30 is how a 24-hour clock is often written, but 3:30 seldom means the night.
        doubtful = len(hour) == 1 and 1 <= int(hour) <= 6
        period, rest = f"{half}m" if half else period, f"{minute or '00'}:{second or '00'}"
    elif match := compiled(_SPOKEN).fullmatch(text):
        period, hour, quarter, minute, second = match.groups()
        doubtful = 1 <= read_count(hour) <= 11 and not hour.startswith("0")
        minutes, seconds = (read_count((part or "0").lstrip("零") or "0") for part in (minute, second))
        rest = f"{_QUARTERS.get(quarter, minutes):02}:{seconds:02}"
    else:
        raise Unreadable(f"it does not name one time of day. {_TIME_ADVICE}")
    if doubtful and not period:
        raise Unreadable(f"it is ambiguous, and could be before or after noon. {_TIME_ADVICE}")
    hours = read_count(hour)
    readings = [hours % 12, hours % 12 + 12] if period and 1 <= hours <= 12 else [hours]
    for reading in readings:
        if not period or reading in _PERIODS[period]:
            with suppress(ValueError):
                return time.fromisoformat(f"{reading:02}:{rest}")
    raise Unreadable(f"the day has no such time. {_TIME_ADVICE}")


def read_datetime(text: str, now: datetime) -> datetime:
    """Returns the moment that a text names. The time zone of `now` applies if the text names no zone."""
    text = tidy(text).lower()
    for short, full in _CONTRACTIONS.items():
        text = text.replace(short, full)
    if text in ("now", "现在"):
        return now.replace(microsecond=0)
    if match := compiled(_RELATIVE).fullmatch(text):
        return _from_now(now, *filter(None, match.groups()))
    match = compiled(_DAY_FIRST).fullmatch(text) or compiled(_TIME_FIRST).fullmatch(text)
    if not match:
        raise Unreadable(f"it does not name both a day and a time. {_HOW_MOMENT}")
    if match["time"] == "midnight":
        raise Unreadable(f"it is ambiguous whether midnight starts or ends that day. {_HOW_MOMENT}")
    zone = _zone(match["zone"]) if match["zone"] else now.tzinfo
    moment = datetime.combine(read_date(match["day"], now.date()), read_time(match["time"]), zone)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise Unreadable(f"the clocks change then, so that time comes twice or not at all. {_HOW_MOMENT}")
    return moment


def find_times(sentence: str) -> list[Span]:
    """Finds the times of day in a sentence."""
    return spans(_TIME, sentence)


def find_datetimes(sentence: str) -> list[Span]:
    """Finds the moments in a sentence: a date with a time, or an offset such as "in 2 hours"."""
    return spans(f"{_DAY_FIRST}|{_TIME_FIRST.replace('?P<', '?P<last_')}|{_RELATIVE}", sentence)


def _from_now(now: datetime, count: str, unit: str, direction: str = "") -> datetime:
    seconds = (0.5 if count in ("半", "half an") else read_count(count)) * _SECONDS_IN[unit]
    try:
        # In UTC, since the wall clock may jump in between.
        moment = now.astimezone(UTC) + timedelta(seconds=-seconds if direction in ("ago", "前") else seconds)
    except OverflowError:
        raise Unreadable(f"the calendar has no such day. {_HOW_MOMENT}") from None
    return moment.astimezone(now.tzinfo).replace(microsecond=0)


def _zone(text: str) -> tzinfo | None:
    offset = compiled("[ a-z]").sub("", text) or "Z"
    try:
        return time.fromisoformat(f"00:00{offset}").tzinfo
    except ValueError:
        raise Unreadable(f"there is no such offset from UTC. {_HOW_MOMENT}") from None
