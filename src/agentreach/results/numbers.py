"""Numbers in results, where CSV, XML and many APIs write them as text."""

import re
from collections.abc import Collection, Sequence
from decimal import Context, Decimal, localcontext

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.results.workers import blocks

Number = int | float | Decimal

NUMBER_TYPES = {int, float, Decimal}

# With a leading zero, or too long for 64 bits, digits are a code and not a quantity.
_NUMERAL = re.compile(r"-?(?:0|[1-9]\d{0,17}|(?:0|[1-9]\d{0,40})\.\d{1,40}(?:[eE][-+]?\d\d?)?)", re.ASCII)
_EXACT = Context(prec=100, traps=[])


def are_numerals(texts: Collection[str]) -> bool:
    """Whether all the texts are numbers, apart from empty ones."""
    return any(texts) and all(map(_NUMERAL.fullmatch, filter(None, texts)))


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
    return plain(Context(prec=digits, traps=[]).divide(Decimal(str(summed)), count))


def plain(value: Decimal) -> Number:
    return int(value) if value.adjusted() < 100 and value == value.to_integral() else codec.exact_number(str(value))
