"""Compares cells by what they hold: numbers by value, times by time, and anything else as text.

A comparison that could not mean what its author intended, such as a date with a number, is refused.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice

from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.results.query.cells import Cells, exact, folded, invalid, is_blank, ordinal
from agentreach.text import numbers, time_columns

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = str.maketrans("<>", "><")
_MONTH = re.compile(r"\d{4}[-/年]\d\d?月?|\d\d?/\d{4}|[A-Za-z]+ \d{4}")
_CODE = re.compile(r"0\d+")
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "是"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "否"], False
)


def truth(value: Json) -> bool | None:
    """Returns a value as a boolean, however a table spells it, or None if the value is not a boolean."""
    if isinstance(value, str):
        return _TRUTHS.get(value.strip().lower())
    return bool(value) if isinstance(value, int | float | Decimal) and value in (0, 1) else None


def any_item(cells: Cells, test: Callable[[Cells], list[Json]]) -> list[Json]:
    """Tests each row. A row that holds a list passes if any of its items does."""
    flat, rows = cells.flattened()
    if rows is None:
        return test(cells)
    passed = {row for row, result in zip(rows, test(flat), strict=True) if result}
    return [row in passed for row in range(len(cells.values))]


def compared(sign: str, left: Cells, right: Cells) -> list[Json]:
    """Compares two columns row by row with `<`, `<=`, `>` or `>=`. The answer is None where a value is missing."""
    if left.is_constant and not right.is_constant:
        return compared(sign.translate(_MIRRORED), right, left)
    test = ORDERS[sign]

    def compare(cells: Cells) -> list[Json]:
        first, second = _comparable(cells, right)
        if sign == "<=" and right.is_constant and isinstance(bound := second[0], datetime):
            _warn_of_midnight(cells, right, first, bound)
        second = second * len(first) if right.is_constant else second
        return left.records.each(lambda a, b: None if a is None or b is None else test(a, b), first, second)

    if right.is_constant:
        return any_item(left, compare)
    if left.flattened()[1] is not None or right.flattened()[1] is not None:
        raise invalid(f"{left.shown} and {right.shown} cannot be compared in size, because one of them holds lists.")
    return compare(left)


def _warn_of_midnight(cells: Cells, day: Cells, moments: list[Json], bound: datetime) -> None:
    if not time_columns.has_clock(str(day.values[0])) and any(
        each and each > bound and not (each - bound).days for each in moments
    ):
        advice = f"Compare date({cells.name[:100]}) to include them."
        cells.records.warnings.append(
            f"{day.shown} is the start of that day, so its later times are left out. {advice}"
        )


def _comparable(left: Cells, right: Cells) -> tuple[list[Json], list[Json]]:
    """Converts two columns to numbers, times or texts that Python can order, or refuses if they do not go together."""
    kinds = {left.kind, right.kind}
    if "empty" in kinds:
        return [None] * len(left.values), [None] * len(right.values)
    is_text = right.is_constant and isinstance(right.values[0], str)
    if is_text and (
        left.kind == "time" or (right.kind == "time" and any(map(time_columns.is_time, islice(left.texts, 300))))
    ):
        return left.moments(), [_moment(left, right.values[0])]
    if kinds == {"time"}:
        if bool(left.clock.zones) != bool(right.clock.zones):
            left.records.warnings.append(
                f"Only one of {left.shown} and {right.shown} has a zone. The other was taken as UTC."
            )
        return left.moments(), right.moments()
    if kinds == {"time", "number"}:
        raise _date_with_number(left, right)
    if kinds == {"number"} or ("number" in kinds and not (is_text and left.kind == "text")):
        first, second = left.numbers(), right.numbers()
        units = [amount for cells in (left, right) for amount in cells.amounts.values() if amount.currencies]
        if right.texts and not numbers.share_a_unit(units):
            raise invalid(f"{left.shown} and {right.shown} are in different currencies or units.")
        if not right.texts:
            left.warn_of_percentages()
        return first, second
    first, second = ([None if is_blank(each) else ordinal(each) for each in cells.values] for cells in (left, right))
    return first, [ordinal(right.values[0])] if right.is_constant else second


def _date_with_number(left: Cells, right: Cells) -> CallError:
    dates, number = (left, right) if left.kind == "time" else (right, left)
    return invalid(
        f"{dates.shown} is a date and {number.shown} is a number. Write a date in quotes, as in '2026-01-31', "
        "and read seconds since 1970 with datetime(field, 'unixepoch')."
    )


def _moment(field: Cells, text: str) -> datetime:
    """Reads a time in a filter with the order and the zone of the field that it is compared with."""
    clock, records = field.clock, field.records
    written = f"{text}-01" if re.fullmatch(r"\d{4}", text) else text
    given = Cells(
        replace(records, date_order=records.date_order or clock.order), text, [written], is_constant=True
    ).clock
    if not (moment := given.moments.get(written)):
        raise invalid(f"{field.shown} holds dates, and '{text[:60]}' is not one. Write it as '2026-01-31 14:30'.")
    if (moment.year == time_columns.NO_DAY.year) != any(
        each.year == time_columns.NO_DAY.year for each in clock.moments.values()
    ):
        raise invalid(
            f"Only one of {field.shown} and '{text}' has a day. For the time alone, use strftime('%H:%M', f)."
        )
    if given.zones:
        if not clock.zones:
            records.warnings.append(f"The times in {field.shown} have no zone, and were taken as UTC.")
        return moment
    zone = time_columns.common_zone(clock.zones)
    if clock.zones - {UTC}:
        records.warnings.append(f"'{text}' has no zone, and was taken as {zone}.")
    return moment.replace(tzinfo=zone)


def equal(left: Cells, right: Cells) -> list[Json]:
    """Returns whether two fields or expressions are equal in each row."""
    first, second = left.values, right.values
    if left.kind == right.kind == "time":
        first, second = left.moments(), right.moments()
    elif left.kind == right.kind == "number":
        first, second = ([_quantity(cells, value) for value in cells.values] for cells in (left, right))
    return left.records.each(
        lambda a, b: a == b or (isinstance(a, list) and b in a) or (isinstance(b, list) and a in b), first, second
    )


def _quantity(cells: Cells, value: Json) -> Json:
    """Returns the value of a number. A code with a leading zero, or any other text, is returned unchanged."""
    if not isinstance(value, str):
        return value if (number := exact(value)) is None else number
    return cells.amounts[value].value if value in cells.amounts and not _CODE.fullmatch(value) else value


def among(cells: Cells, choices: list[Json]) -> list[Json]:
    """Returns whether each row equals one of the choices. A missing value equals only null, and is never unknown."""
    found = any_item(cells, lambda flat: _among(flat, choices))
    # A field of a list's items is null where the list is empty.
    nothing: list[Json] = [[]] if None in choices and not cells.records.has_key(cells.name) else []
    if containers := nothing + [choice for choice in choices if isinstance(choice, list | dict)]:
        return cells.records.each(lambda passed, value: passed or value in containers, found, cells.values)
    return found


def _among(cells: Cells, choices: list[Json]) -> list[Json]:
    texts = {choice for choice in choices if isinstance(choice, str)}
    flags: set[Json] = {choice for choice in choices if isinstance(choice, bool)}
    wanted: set[Json] = {exact(choice) for choice in choices if not isinstance(choice, bool)} - {None}
    is_null = cells.null_test() if None in choices else lambda value: False
    matching = texts | _same_times(cells, texts) | _same_numbers(cells, wanted)
    matching |= {text for text in cells.texts if truth(text) in flags} if flags else set()
    if flags and cells.texts and not any(truth(value) is not None or is_blank(value) for value in cells.values):
        raise invalid(f"{cells.shown} does not hold true and false. Compare it with text in 'single quotes'.")
    _warn_of_near_miss(cells, texts)
    # A number or a boolean in the data also equals its own spelling.
    wanted |= {numbers.number(text) for text in texts} - {None} | flags
    flags |= {truth(text) for text in texts} - {None}

    def matches(value: Json) -> bool:
        if isinstance(value, str):
            return value in matching or is_null(value)
        if value is None:
            return is_null(value)
        return (isinstance(value, bool) and value in flags) or exact(value) in wanted

    return cells.records.each(matches, cells.values)


def _same_numbers(cells: Cells, wanted: set[Json]) -> set[str]:
    """Returns the cells' texts that stand for one of these numbers."""
    if not (wanted and cells.texts):
        return set()
    if cells.kind == "time":
        raise _date_with_number(cells, Cells(cells.records, str(min(wanted)), []))
    same = {text for text, amount in cells.amounts.items() if amount.value in wanted}
    cells.require_one_unit(same)
    cells.warn_of_percentages()
    # 08 is the number 8, unless the field also has an 8. Then the zero tells two codes apart.
    plain = {cells.amounts[text].value for text in same if not _CODE.fullmatch(text)}
    return {text for text in same if not (_CODE.fullmatch(text) and cells.amounts[text].value in plain)}


def _same_times(cells: Cells, texts: set[str]) -> set[str]:
    """Returns the cells' texts that stand for one of these times. A day stands for all of its times."""
    dates = {text for text in texts if time_columns.is_time(text)}
    if not dates or cells.kind != "time":
        if dates and cells.kind == "number" and not dates & cells.texts:
            raise _date_with_number(Cells(cells.records, min(dates), [min(dates)]), cells)
        return set()
    try:
        moments = cells.clock.moments
    except CallError as error:
        # A date that is copied from the data needs no reading.
        if error.code == "invalid_params" and dates <= cells.texts:
            return set()
        raise
    months = sorted(filter(_MONTH.fullmatch, dates))
    if months and not any(map(_MONTH.fullmatch, cells.texts)):
        raise invalid(f"'{months[0]}' is a month, not a day. Compare it with strftime('%Y-%m', {cells.name[:100]}).")
    instants = {_moment(cells, text) for text in dates if time_columns.has_clock(text)}
    days = {_moment(cells, text).date() for text in dates if not time_columns.has_clock(text)}
    zone = time_columns.common_zone(cells.clock.zones)
    return {text for text, each in moments.items() if each in instants or (days and in_zone(each, zone).date() in days)}


def in_zone(moment: datetime, zone: Json) -> datetime:
    """Converts a moment to another zone. Years 1 and 9999 usually mean "never", and are left unchanged."""
    return moment.astimezone(zone) if 1 < moment.year < 9999 else moment


def _warn_of_near_miss(cells: Cells, texts: set[str]) -> None:
    """Warns of cells that are spelt almost as one of the texts, and so were probably meant too."""
    wanted = {folded(text) for text in texts if len(text) <= 100}
    near = (text for text in cells.texts - texts if len(text) <= 200 and folded(text) in wanted) if wanted else ()
    if (example := min(near, default=None)) is not None:
        warning = f"{cells.shown} also has '{example}', which is spelt a little differently and did not match."
        cells.records.warnings.append(f"{warning} Use LIKE, lower() or trim() to include it.")
