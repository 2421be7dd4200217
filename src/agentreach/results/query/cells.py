"""Reads the values of a field or an expression as the numbers, times or texts that a person would see in them.

A query that cannot mean what it says is refused with the cause. Examples are an unknown field, a date without quotes, a
date compared with a number, and two columns of the answer with one name.

Numerals, as in CSV, are numbers of any length, except beside quoted text: `version = '1.10'` does not match `1.1`.
`1,200.50`, `1.200,50`, `$900`, `(35.00)` and `5%` are numbers too, and `5%` is 5. The whole field decides the decimal
mark, and a warning names it if there are commas. If both marks fit, the point is used, unless euros or other cells
suggest a comma: then the query asks for `decimal_mark`. Two currencies in one field are refused when they would be
added or compared, and a sum over several values of a `currency` field has a warning.

`2026-1-5`, `15.01.2026`, `15 Jan 2026`, `2026年1月5日`, `1/15/2026 3:00 PM`, and email and log dates are times.
The whole field decides whether the day or the month is first. If it cannot, the query asks for `date_order`.
Times with offsets are instants, whose days begin at the field's offset, or in UTC if it has several.
`= '2026-01-15'` matches that whole day, while for `<` and `>` it is the start of the day. A mix of times with
and without offsets is refused.

Among numbers or dates, `NA`, `N/A`, `null`, `-` and the like are missing values. Other text there is null, with a
warning, and `sum` and `avg` refuse it. Empty text is null, unless the field also has real nulls. `TRUE`, `yes`, `1` and
their opposites equal `true` and `false`. `[masked]` is refused where the whole field is masked, and is otherwise text,
with a warning. `Oslo` and `OSLO ` are different values, with a warning.

A field that holds a list matches if any item does, as in `labels.name = 'bug'`. Aggregates take all the items, and the
field's `length` is their number. Plain values in a list are the field `value`. XML elements of one name in several
namespaces are one list. An object's entries are rows with a `key`, or `@key` if they have a `key` of their own.

A CSV file with a title above its header has `#title` and `rows`. Blank rows and Excel's `sep=` line are
skipped. Totals, subtotals, footnotes, a row of units and a repeated header are left out, with a warning. A
row labelled Total or 合计 is a total if it holds the sums of other rows, or stands at an end with its other
text cells empty, so a company called Total stays. Names and cells are trimmed, and a repeated name gets its
column's number, as in `name_3`. If the first row has numbers other than years, there is no header, and the
fields are `column1`, `column2` and so on.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Literal

from agentreach.core.codec import Json, as_text
from agentreach.core.errors import CallError
from agentreach.redaction.masks import MASKED
from agentreach.results.query.records import Records
from agentreach.text import numbers, time_columns
from agentreach.text.numbers import PERCENT, AmbiguousMark, Amount
from agentreach.text.reading import Unreadable

Kind = Literal["number", "time", "text", "empty"]

_SAMPLE = 300
_VERSION = re.compile(r"v?\d{1,9}(?:\.\d{1,9}){2,3}")
_ORDERS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}


def invalid(message: str) -> CallError:
    """Returns the error for a query that cannot be run as written."""
    return CallError("invalid_params", message)


def is_blank(value: Json) -> bool:
    """Returns whether a value is null, or is a text with nothing but spaces."""
    return value is None or (isinstance(value, str) and not value.strip())


def folded(text: str) -> str:
    """Returns a text without the differences of case, width and outer spacing that a person would overlook."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()


def ordinal(value: Json) -> str:
    """Returns a value as text that sorts properly, so that version 1.10.0 comes after 1.9.0."""
    text = as_text(value)
    return re.sub(r"\d+", lambda part: part[0].zfill(9), text) if _VERSION.fullmatch(text) else text


def exact(value: Json) -> int | Decimal | None:
    """Returns a JSON number exactly as it was written, so that 0.1 is one tenth.

    A boolean is 0 or 1, and anything else is None.
    """
    if isinstance(value, float):
        return Decimal(repr(value)) if value == value else None
    return value + 0 if isinstance(value, int) else value if isinstance(value, Decimal) else None


@dataclass(frozen=True)
class Cells:
    """The values of a field or an expression: one for each row, or a single value if `is_constant`."""

    records: Records
    name: str
    values: list[Json]
    is_field: bool = False
    is_constant: bool = False

    @classmethod
    def of(cls, records: Records, field: str) -> "Cells":
        """Returns the cells of a field."""
        values = records.column(field)
        if MASKED in values:
            hidden = f"The operator hides the values of '{field[:100]}'"
            if all(value in (MASKED, None, "") for value in values):
                raise invalid(f"{hidden}, so they cannot be compared, sorted or counted. Use another field.")
            records.warnings.append(f"{hidden} in some rows, and the query took those as the text {MASKED}.")
        return cls(records, field, values, is_field=True)

    @property
    def shown(self) -> str:
        """The name in quotes, for use in a message."""
        return f"'{self.name[:100]}'"

    def flattened(self) -> tuple["Cells", list[int] | None]:
        """Replaces each list by its items. Also gives the row of each value, unless there are no lists."""
        if list not in set(map(type, self.values)):
            return self, None
        items = [value if isinstance(value, list) else [value] for value in self.values]
        rows = [row for row, each in enumerate(items) for _ in each]
        return replace(self, values=[item for each in items for item in each]), rows

    @cached_property
    def _everywhere(self) -> list[Json]:
        """The values of all rows. What 1,200 or 01/02/2026 means can depend on rows that were filtered out."""
        records = self.records
        if not self.is_field or records.rows is records.all_rows:
            return self.values
        return Cells.of(records.only(records.all_rows), self.name).flattened()[0].values

    @cached_property
    def texts(self) -> set[str]:
        """The distinct values that are strings."""
        return _texts(self.values)

    @cached_property
    def kind(self) -> Kind:
        """Whether most of the values are numbers, times or texts, judging by a sample."""
        present = [value for value in self.values if not _is_missing(value)]
        sample = present[:: len(present) // _SAMPLE + 1]
        if not sample:
            return "text" if self.is_constant and self.values[0] is not None else "empty"
        texts = _texts(sample)
        numerals = numbers.amounts(texts, ".")[0].keys() | numbers.amounts(texts, ",")[0].keys()
        if 2 * sum(each in numerals if isinstance(each, str) else exact(each) is not None for each in sample) > len(
            sample
        ):
            return "number"
        return (
            "time"
            if 2 * sum(isinstance(each, str) and time_columns.is_time(each) for each in sample) > len(sample)
            else "text"
        )

    @cached_property
    def amounts(self) -> dict[str, Amount]:
        """The number that each text stands for, for the texts that are numbers."""
        records = self.records
        rows = records.all_rows[:20] if self.is_field else ()
        neighbours = (value for row in rows if isinstance(row, dict) for value in row.values())
        try:
            texts = _texts(self._everywhere) if self.texts else set()
            read, mark = numbers.amounts(texts, records.decimal_mark, neighbours)
        except AmbiguousMark as error:
            raise invalid(
                f"In {self.shown}, it is ambiguous whether the separator in '{error.example}' marks thousands or "
                'decimals. Repeat the query with decimal_mark "." or ",", and ask the user if unsure.'
            ) from None
        records.limits.spend(0)
        dotted = [text for text in read if "." in text]
        may_group = 0 < len(dotted) < len(read) and all(map(numbers.MAYBE_THOUSANDS.fullmatch, dotted))
        is_notable = may_group or any(mark == "," or "," in text for text in read)
        if is_notable and not records.decimal_mark and not self.is_constant:
            records.warnings.append(f"The numbers in {self.shown} were read with '{mark}' as their decimal mark.")
        return read

    def require_one_unit(self, texts: Iterable[Json]) -> None:
        """Refuses to add or compare dollars with euros, or percentages with plain numbers."""
        found = {text: self.amounts[text] for text in texts if isinstance(text, str) and text in self.amounts}
        if not numbers.share_a_unit(found.values()):
            first, second = sorted(
                {amount.currencies: text for text, amount in found.items() if amount.value}.values()
            )[:2]
            raise invalid(
                f"{self.shown} mixes currencies or units, as in '{first}' and '{second}'. Select the rows of one "
                "first, with `search` or LIKE, and use `save_as` to query them further."
            )

    def numbers(self, *, strict: bool = False, any_unit: bool = False) -> list[Json]:
        """Returns the values as exact numbers. Any other value is null with a warning, or with `strict` is refused."""
        read = self.amounts
        if not any_unit:
            self.require_one_unit(self.texts)
        found = self.records.each(lambda v: (a := read.get(v)) and a.value if type(v) is str else exact(v), self.values)
        self._report_unreadable(found, "number", strict)
        return found

    def warn_of_percentages(self) -> None:
        """Warns that 5% is read as 5, if any value is a percentage."""
        if any(amount.currencies == PERCENT for amount in self.amounts.values()):
            self.records.warnings.append(f"The percentages in {self.shown} were read as written: 5% is 5, not 0.05.")

    @cached_property
    def clock(self) -> time_columns.Times:
        """The moment that each text stands for, for the texts that are times, with their zones and date order."""
        records = self.records
        try:
            try:
                read = time_columns.read_times(_texts(self._everywhere), records.date_order)
            except Unreadable:
                # The rows at fault may have been filtered out.
                read = time_columns.read_times(self.texts, records.date_order)
        except time_columns.AmbiguousOrder as error:
            advice = (
                'Repeat the query with date_order "dmy" (day first) or "mdy" (month first), and ask the user if unsure'
            )
            raise invalid(f"The dates in {self.shown} are ambiguous: {error}. {advice}.") from None
        except Unreadable as error:
            advice = "Select rows by their text instead, with `search` or LIKE"
            raise invalid(f"The times in {self.shown} cannot be compared: {error}. {advice}.") from None
        records.limits.spend(0)
        if read.order and not records.date_order and not self.is_constant:
            records.warnings.append(f"The dates in {self.shown} were read as {_ORDERS[read.order]}.")
        return read

    def moments(self) -> list[datetime | None]:
        """Returns the values as points in time. Any other value is null, with a warning."""
        read = self.clock.moments
        found = [read.get(value) if isinstance(value, str) else None for value in self.values]
        self._report_unreadable(found, "date", strict=False)
        return found

    def keys(self, *, any_unit: bool = False) -> list[Json]:
        """Returns sort keys that order the cells as a person would. A missing value is None."""
        if self.kind == "number":
            return self.numbers(any_unit=any_unit)
        if self.kind == "time":
            return self.moments()
        is_missing = _is_missing if self.kind == "empty" else is_blank
        return self.records.each(lambda value: None if is_missing(value) else ordinal(value), self.values)

    def null_test(self) -> Callable[[Json], bool]:
        """Tells which values are null. An empty cell is null in a field that has no other way to say so, as in CSV."""
        if self.kind in ("number", "time"):
            return _is_missing
        rows = self.records.rows if self.is_field else []
        has_nulls = any(isinstance(row, dict) and row.get(self.name, "") is None for row in rows)
        return (lambda value: value is None) if has_nulls else is_blank

    def _report_unreadable(self, found: list[Json], noun: str, strict: bool) -> None:
        """Warns about values that could not be read, or refuses if `strict` is set or none could be read."""
        unreadable = [
            value for value, read in zip(self.values, found, strict=True) if read is None and not _is_missing(value)
        ]
        if unreadable and (strict or found.count(None) == len(found)):
            example = as_text(unreadable[0])[:60]
            advice = "" if self.is_constant else " Filter such rows out first, or use another field."
            raise invalid(f"'{example}'{'' if self.is_constant else f' in {self.shown}'} is not a {noun}.{advice}")
        if unreadable:
            warning = f"{self.shown} is not a {noun} in {len(unreadable):,} of the rows, and counts as null there."
            self.records.warnings.append(warning)


def _is_missing(value: Json) -> bool:
    return value is None or (isinstance(value, str) and value.strip() in numbers.NO_NUMBER)


def _texts(values: Iterable[Json]) -> set[str]:
    return {value for value in values if isinstance(value, str)}
