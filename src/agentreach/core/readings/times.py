"""Times of day, and moments."""

from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo

from agentreach.core.readings.dates import DATE, read_date
from agentreach.core.readings.numerals import COUNT, SMALL, read_count
from agentreach.core.readings.text import Span, Unreadable, compiled, spans, tidy

_HOW = "Write it as HH:MM:SS on the 24-hour clock"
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
_DAY = rf"(?:{DATE}|{'|'.join(_CONTRACTIONS)})"
_UNIT = "|".join(_SECONDS_IN)
_RELATIVE = (
    rf"\bin ({COUNT}|half an) ({_UNIT})s?\b|({COUNT}|半|half an) ?个?({_UNIT})s?(?: |[以之])?(ago|later|from now|前|后)"
)
_DAY_FIRST = rf"(?P<day>{_DAY})(?:t|,? at |,? |的)?(?P<time>{_TIME})(?P<zone>{_ZONE})?"
_TIME_FIRST = rf"(?P<time>{_TIME})(?P<zone>{_ZONE})?,? (?:on )?(?P<day>{_DAY})"


def read_time(text: str) -> time:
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
        raise Unreadable(f"it does not name one time of day. {_HOW}")
    if doubtful and not period:
        raise Unreadable(f"it is ambiguous, and could be before or after noon. {_HOW}")
    hours = read_count(hour)
    readings = [hours % 12, hours % 12 + 12] if period and 1 <= hours <= 12 else [hours]
    for reading in readings:
        if not period or reading in _PERIODS[period]:
            with suppress(ValueError):
                return time.fromisoformat(f"{reading:02}:{rest}")
    raise Unreadable(f"the day has no such time. {_HOW}")


def read_datetime(text: str, now: datetime) -> datetime:
    """`now` is in the time zone that applies where the text names none."""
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
    return spans(_TIME, sentence)


def find_datetimes(sentence: str) -> list[Span]:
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
