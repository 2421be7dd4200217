"""Normalisers, which rewrite dates, times, phone numbers, emails and amounts in the form that back ends expect.

- `date` reads 2026年3月9日, March 9, 25/02/2026, tomorrow, 后天, 下周一 and in 3 days, and gives a date such as
  `2026-03-09`. It refuses 05/06/2026, "next Friday" early in the week, and a day with no year that is nearer
  in another year.
- `time` reads 3:30 pm, 下午三点半 and noon, and gives a time such as `15:30:00`. It refuses 3点 and 3:30.
- `date-time` reads tomorrow at 3pm, 明晚8点 and in 2 hours, and gives the form `2026-03-09T15:00:00+08:00`. It
  refuses a day with no time, and an hour that a clock change skips or repeats.
- `phone` reads +1 (415) 555-0123 and 138 0013 8000, and gives the form `+14155550123`. It refuses a wrong length for
  the country.
- `email` reads `Ann <ann@Example.com>` as `ann@example.com`. It refuses several addresses.
- `amount` reads $1,200.50, 1.200,50 €, 2.5万 and 三百五十元, and gives the form `1200.50`, as a number if the field
  is one. It refuses €1.200, ranges, and another currency than the call's.

Where a date, time or phone field's `examples` or `default` are not in the normal form, a value of the same shape is
sent as given. If a `date-time` example has no zone, as in `2024-01-31T09:00:00`, none is added to a value that names
none.

An amount keeps its unit: `$12` is 12, never 1200 cents. Weeks start on Monday.

A field's `format` chooses a normaliser only for values that are not yet in the normal form, and not beside a `pattern`
or an `enum`, which spell the form out. The tool's `normalize` chooses one for every value of a field.

The context's `timezone` is a name such as `Asia/Shanghai` or an offset such as `+08:00`. Without it, UTC is used, and
the warning names that zone. Without `region`, a national phone number only loses its separators. Without `currency`,
any currency sign is accepted. The call's own `currency` argument comes before the context's.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone
from pathlib import Path
from typing import Any

from agentreach.config.load import Config
from agentreach.core.codec import Json
from agentreach.core.errors import ConfigError
from agentreach.core.model import suggest
from agentreach.text.contacts import read_email, read_phone
from agentreach.text.dates import read_date, read_datetime, read_time
from agentreach.text.numbers import read_amount
from agentreach.text.reading import Locale, Unreadable, compiled

Normalizer = Callable[[Json, Locale], Json]
"""Returns a value in its normal form, or raises ValueError with the reason why the value cannot be read."""
LoadFile = Callable[[Path], dict[str, Any]]
"""Runs a Python file and returns its global names."""

# The validator itself knows the normal form of the other formats.
_NORMAL_FORMS = {
    "time": r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(z|[+-]\d\d:\d\d)?",
    "phone": r"\+[1-9]\d{6,14}",
    "email": r"(?!.*\.\.)[\w.!#$%&'*+/=?^`{|}~-]+@[a-z0-9-]+(\.[a-z0-9-]+)+",
    "amount": r"-?\d+(\.\d+)?",
}
_LOCAL_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"


class Normalizers:
    """The built-in normalisers and those that the config adds, by name.

    Args:
        config: The loaded config, whose `normalizers` are functions or `file.py:function` references.
        load_file: Loads the file that a reference names.
    """

    def __init__(self, config: Config, load_file: LoadFile) -> None:
        self.by_name: dict[str, Normalizer] = {name: _on_text(read) for name, read in _BUILT_IN.items()}
        self.formats: dict[str, Callable[[str], bool]] = {name: _matches(form) for name, form in _NORMAL_FORMS.items()}
        """Checks that a text is already normal. A user's format always fails, so that the user's function is run."""
        for name, given in config.settings.normalizers.items():
            with config.origin.at("normalizers", name):
                self.by_name[name] = _own(given if callable(given) else _load(given, config.origin.base, load_file))
            self.formats[name] = lambda _: False

    def require(self, name: str) -> None:
        """Raises ConfigError, with a suggestion, if no normaliser has this name."""
        if name not in self.by_name:
            raise ConfigError(f"no normaliser is named '{name}'. {suggest(name, self.by_name)}")


def following_examples(name: str, normalizer: Normalizer, examples: list[str]) -> Normalizer:
    """Adapts a normaliser to a field whose examples are not in the normal form.

    Descriptions often say `date-time` of a local time with no zone, or `date` of 20260309. The example shows what the
    back end really takes, so a value of the same shape is sent as given.
    """
    if not examples or name not in ("date", "date-time", "time", "phone"):
        return normalizer

    def normalize(value: Json, locale: Locale) -> Json:
        unusual = [example for example in examples if not _is_unchanged(normalizer, example, locale)]
        if not (unusual and isinstance(value, str)):
            return normalizer(value, locale)
        for example in unusual:
            # The 45th of a month has the right shape too.
            if _shape(value) == _shape(example) and (_as_iso(value) or not _as_iso(example)):
                return value
        local = [example for example in examples if compiled(_LOCAL_TIME).fullmatch(example)]
        if name == "date-time" and local == examples:
            return _local_datetime(value, locale, separator=local[0][10]) or normalizer(value, locale)
        return normalizer(value, locale)

    return normalize


def _is_unchanged(normalizer: Normalizer, example: str, locale: Locale) -> bool:
    try:
        return bool(normalizer(example, locale) == example)
    except ValueError:
        return False


def _shape(text: str) -> str:
    """Returns the text with every digit replaced by 0, and without any fraction of a second."""
    return compiled("[0-9]").sub("0", compiled(r"(?<=:\d\d)\.[0-9]+").sub("", text))


def _as_iso(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _local_datetime(text: str, locale: Locale, separator: str) -> str | None:
    """Writes the moment with no zone. Gives None if the text names a zone, which must not be dropped."""
    # No real zone has this offset, so a moment that comes back with it had no zone in the text.
    unnamed = timezone(timedelta(seconds=1))
    moment = read_datetime(text, locale.now.replace(tzinfo=unnamed))
    return moment.replace(tzinfo=None).isoformat(separator) if moment.tzinfo is unnamed else None


def _date(text: str, locale: Locale) -> str:
    with suppress(ValueError):
        # Models often write a day as its first instant.
        if "T" in text and (moment := datetime.fromisoformat(text)).time() == time():
            return moment.date().isoformat()
    return read_date(text, locale.now.date()).isoformat()


def _datetime(text: str, locale: Locale) -> str:
    if compiled(rf"\d{{4}}-\d\d-\d\dT{_NORMAL_FORMS['time']}").fullmatch(text):
        with suppress(ValueError):
            if datetime.fromisoformat(text).tzinfo:
                return text
    return read_datetime(text, locale.now).isoformat()


def _time(text: str, locale: Locale) -> str:
    return text if compiled(_NORMAL_FORMS["time"]).fullmatch(text) else read_time(text).isoformat()


def _amount(text: str, locale: Locale) -> str:
    if compiled(_NORMAL_FORMS["amount"]).fullmatch(text):
        return text
    value, currencies = read_amount(text)
    expected = str(locale.context.get("currency") or "").upper()
    if currencies and re.fullmatch("[A-Z]{3}", expected) and expected not in currencies:
        raise Unreadable("it is in another currency than the call. Write the amount in plain digits, in that currency")
    return f"{value:f}"


_BUILT_IN: dict[str, Callable[[str, Locale], str]] = {
    "date": _date,
    "date-time": _datetime,
    "time": _time,
    "phone": lambda text, locale: read_phone(text, locale.region),
    "email": lambda text, locale: read_email(text),
    "amount": _amount,
}


def _on_text(read: Callable[[str, Locale], str]) -> Normalizer:
    return lambda value, locale: read(str(value), locale) if type(value) in (str, int) else value


def _matches(form: str) -> Callable[[str], bool]:
    return lambda text: compiled(form).fullmatch(text) is not None


def _own(function: Callable[[Json], Json]) -> Normalizer:
    return lambda value, locale: function(value)


def _load(reference: str, base: Path, load_file: LoadFile) -> Callable[[Json], Json]:
    file, _, name = reference.rpartition(":")
    function: Callable[[Json], Json] | None = load_file(base / file).get(name) if file else None
    if not callable(function):
        raise ConfigError(f"'{reference}' names no function. Write file.py:function.")
    return function
