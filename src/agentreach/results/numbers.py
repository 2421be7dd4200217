"""Numbers in results, where CSV, XML and many APIs write them as text."""

import re
from collections.abc import Collection, Sequence
from decimal import Context, Decimal, localcontext
from functools import partial
from itertools import filterfalse

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.results.workers import blocks

Number = int | float | Decimal

NUMBER_TYPES = {int, float, Decimal}

# With a leading zero, or too long for 64 bits, digits are a code and not a quantity.
_NUMERAL = re.compile(r"-?(?:0|[1-9]\d{0,17}|(?:0|[1-9]\d{0,40})\.\d{1,40}(?:[eE][-+]?\d\d?)?)", re.ASCII)
NO_NUMBER = frozenset({"", "-", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None"})
"""How tables mark a missing number."""
_EXACT = Context(prec=100, traps=[])


def are_numerals(texts: Collection[str]) -> bool:
    """Whether all the texts are numbers, apart from marks for a missing one."""
    present = partial(filterfalse, NO_NUMBER.__contains__, texts)
    return any(present()) and all(map(_NUMERAL.fullmatch, present()))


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
    with localcontext(_EXACT):
        return plain(sum((each for block in blocks(numbers) for each in map(Decimal, map(str, block))), Decimal()))


def mean(summed: Number, count: int, digits: int = 15) -> Number:
    """To `digits` significant digits, or to two decimal places if that is finer."""
    exact = _EXACT.divide(Decimal(str(summed)), count)
    return plain(Context(prec=max(digits, exact.adjusted() + 3), traps=[]).plus(exact))


def plain(value: Decimal) -> Number:
    return int(value) if value.adjusted() < 100 and value == value.to_integral() else codec.exact_number(str(value))
