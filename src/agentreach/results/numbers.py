"""Numbers in results, where CSV, XML and many APIs write them as text."""

import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Context, Decimal, localcontext
from functools import partial
from itertools import filterfalse

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.readings.amounts import PERCENT, Amount, read_amounts
from agentreach.results.workers import blocks

Number = int | float | Decimal

NUMBER_TYPES = {int, float, Decimal}

# With a leading zero, or too long for 64 bits, digits are a code and not a quantity.
_NUMERAL = re.compile(r"-?(?:0|[1-9]\d{0,17}|(?:0|[1-9]\d{0,40})\.\d{1,40}(?:[eE][-+]?\d\d?)?)", re.ASCII)
NO_NUMBER = frozenset(
    {"", " ", "-", "--", "–", "—", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "\\N"}
)
"""How tables mark a missing number."""
EXACT = Context(prec=100, traps=[])
CURRENCY_FIELD = re.compile(r"currency(?:[ _]?code)?|ccy|币种|货币", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"-?(?:[1-9]\d{0,2}\.\d{3}|\d+)")
_DECIMAL_COMMA = re.compile(r"-?[\d.]{1,20},\d\d?(?: ?€)?")


def are_numerals(texts: Collection[str]) -> bool:
    """Whether all the texts are numbers, apart from marks for a missing one."""
    present = partial(filterfalse, NO_NUMBER.__contains__, texts)
    return any(present()) and all(map(_NUMERAL.fullmatch, present()))


def amounts(
    texts: Collection[str], mark: str | None = None, neighbours: Iterable[Json] = ()
) -> tuple[dict[str, Amount], str]:
    """Reads one field's texts as `read_amounts` does, with a shortcut for plain numerals.

    `neighbours` are values of other fields. A decimal comma among them puts the meaning of 1.200 in doubt.
    """
    present = [text for text in texts if text not in NO_NUMBER]
    may_group = any("." in text for text in present) and all(map(_MAYBE_THOUSANDS.fullmatch, present))
    if mark != "," and not may_group and are_numerals(present):
        no_unit = frozenset[str]()
        return {text: Amount(Decimal(text), no_unit) for text in present}, "."
    expect_commas = any(isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value) for value in neighbours)
    return read_amounts(present, mark, expect_commas=expect_commas)


def share_a_unit(found: Iterable[Amount]) -> bool:
    """Whether amounts can be added and compared. A bare number goes with a currency, but not with a percentage."""
    units = {amount.currencies for amount in found if amount.value}
    if PERCENT in units:
        return len(units) == 1
    named = [unit for unit in units if unit]
    # A bare $ beside HK$ is some other dollar.
    return len(named) < 2


def missing_marks(values: Collection[Json]) -> set[str]:
    """The texts that stand for a missing number, if all the other values are numbers."""
    marks = {mark for mark in NO_NUMBER if mark in values}
    others = (value for value in values if not (isinstance(value, str) and value in marks))
    return marks if marks and all(number(value) is not None for value in others) else set()


def number(value: Json) -> Number | None:
    if isinstance(value, str):
        return Decimal(value) if _NUMERAL.fullmatch(value) else None
    return value if type(value) in NUMBER_TYPES else None


def total(numbers: Sequence[Json]) -> Number:
    """The sum of numbers or numerals as they are written, so that 0.1 and 0.2 make 0.3."""
    if all(type(each) is int for each in numbers):
        return int(sum(numbers))
    with localcontext(EXACT):
        return plain(sum((each for block in blocks(numbers) for each in map(Decimal, map(str, block))), Decimal()))


def mean(summed: Number, count: int, digits: int = 15) -> Number:
    """To `digits` significant digits, or to two decimal places if that is finer."""
    exact = EXACT.divide(Decimal(str(summed)), count)
    return plain(Context(prec=max(digits, exact.adjusted() + 3), traps=[]).plus(exact))


def plain(value: Decimal) -> Number:
    return int(value) if value.adjusted() < 100 and value == value.to_integral() else codec.exact_number(str(value))
