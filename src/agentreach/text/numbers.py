"""Reads numbers and amounts of money as people write them, and adds them up exactly.

Arguments, sentences and queries share this grammar. It covers digits with either decimal mark, Chinese numerals and
small English words. It also covers results, where CSV, XML and many APIs write numbers as text.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Context, Decimal, localcontext
from functools import partial
from itertools import filterfalse
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.text.reading import Span, Unreadable, compiled, spans, tidy
from agentreach.util.threads import blocks

_DIGITS = {
    character: value
    for value, characters in enumerate(
        ["零〇", "一壹", "二两贰", "三叁", "四肆", "五伍", "六陆", "七柒", "八捌", "九玖"]
    )
    for character in characters
}
_UNITS = {"亿": 10**8, "万": 10**4, "千": 1000, "仟": 1000, "百": 100, "佰": 100, "十": 10, "拾": 10}
_WORDS = {"a": 1, "an": 1} | {
    word: value for value, word in enumerate(re.findall(r"\w+", "one two three four five six seven eight nine ten"), 1)
}

CHINESE = f"[{''.join([*_DIGITS, *_UNITS])}]{{1,24}}"
SMALL = r"(?:\d{1,2}|[零〇一二两三四五六七八九十]{1,3})"
NUMERAL_IN_PROSE = r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
"""Finds a number without a currency in a sentence. Only `read_amount` says what the number is worth."""
COUNT = rf"(?:\b\d{{1,5}}|{CHINESE}|\b(?:{'|'.join(_WORDS)})(?= ))"


def read_count(text: str) -> int:
    """Reads a whole number that is written in digits, in Chinese, or as an English word up to ten."""
    if text.isascii():
        return _WORDS.get(text.lower()) or int(text)
    return _chinese(text)


def read_year(text: str) -> int:
    """Reads a year, which Chinese spells digit by digit, as in 二〇二六."""
    return int("".join(str(_DIGITS.get(character, character)) for character in text))


def _chinese(text: str) -> int:
    for unit, size in _UNITS.items():
        high, found, low = text.partition(unit)
        if found:
            # A lone last digit counts in the next unit down: 三百五 is 350, where 三百零五 is 305.
            rest = _DIGITS[low] * size // 10 if low in _DIGITS else _chinese(low.lstrip("零〇") or "零")
            if rest < size:
                return (_chinese(high) if high else 1) * size + rest
    if text not in _DIGITS:
        raise Unreadable("it is not one exact number. Write it in digits")
    return _DIGITS[text]


_HOW = "Write it in plain digits, as in 1234.50"

_NAMES = {
    "USD": "us$ $ dollars dollar 美元 美金",
    "CNY": "¥ cn¥ rmb yuan 人民币 块钱 元 圆 块",
    "EUR": "€ euros euro 欧元",
    "GBP": "£ pounds pound 英镑",
    "JPY": "¥ jp¥ yen 日元",
    "HKD": "hk$ $ dollars dollar 港元 港币",
    "AUD": "a$ au$ $ dollars dollar",
    "CAD": "c$ ca$ $ dollars dollar",
    "NZD": "nz$ $ dollars dollar",
    "SGD": "s$ $ dollars dollar",
    "TWD": "nt$",
    "MXN": "mx$",
    "INR": "₹",
    "KRW": "₩",
    "RUB": "₽",
    "BRL": "r$",
    "PLN": "zł",
    **dict.fromkeys(["SEK", "NOK", "DKK"], "kr"),
    "CHF": "",
}
_SIGNS = {code: [code.lower(), *names.split()] for code, names in _NAMES.items()}
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "千": 3, "万": 4, "百万": 6, "千万": 7, "亿": 8}


def _any_of(words: set[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))


_SIGN = rf"(?:{_any_of({sign for signs in _SIGNS.values() for sign in signs})})"
_FIGURES = r"\d(?:[.,'’]?\d| \d{3}(?!\d)){0,99}"
_SCALE = rf"(?: ?(?P<scale>{_any_of(set(_SCALES))})(?![a-z]))?"
_NUMBER = rf"(?:(?P<figures>{_FIGURES}){_SCALE}|(?P<words>{CHINESE}))"
_DIGIT = r"[\d一二两三四五六七八九壹贰叁肆伍陆柒捌玖]"
_CHANGE = rf"(?:(?<=[元圆块])(?:零|(?P<tenths>{_DIGIT})[毛角]?)(?:(?P<cents>{_DIGIT})分?)?)?整?"
_AMOUNT = (
    rf"(?:(?P<minus>[-−(])|\+)?(?P<before>{_SIGN})? ?(?P<inner>[-−(])?"
    rf"(?:(?P<figures>[.,]?{_FIGURES})(?:e(?P<power>[-+]?\d\d?))?{_SCALE}|(?P<words>{CHINESE}))"
    rf"(?: ?(?P<after>{_SIGN}|%)(?![a-z]){_CHANGE})?(?P<end>[-)])?"
)
_NOTATIONS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[, '’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,\d+)?"),
}
"""The figures that are valid with each decimal mark."""

PERCENT = frozenset("%")


class Amount(NamedTuple):
    """An exact number, with the currency or percent sign that was written beside it."""

    value: Decimal
    currencies: frozenset[str]
    """The codes that its sign can stand for: several for `$`, none if it has no sign, and `PERCENT` for `%`."""


class AmbiguousMark(Unreadable):
    """Nothing shows whether the separator in `example` marks thousands or decimals."""

    def __init__(self, example: str) -> None:
        super().__init__(f"it is ambiguous whether the separator marks thousands or decimals. {_HOW}")
        self.example = example


def read_amount(text: str) -> Amount:
    """Reads one amount of money."""
    amounts, mark = read_amounts([text])
    if text not in amounts or amounts[text].currencies == PERCENT or "(" in tidy(text):
        raise Unreadable(f"it is not one exact amount in one currency. {_HOW}")
    # Money has two decimals, so a longer run after a comma may be a group of digits.
    if mark == "," and re.search(r",\d{3}", tidy(text)):
        raise AmbiguousMark(text)
    return amounts[text]


def read_amounts(
    texts: Collection[str], mark: str | None = None, *, expect_commas: bool = False
) -> tuple[dict[str, Amount], str]:
    """Reads numbers that share one notation, such as the cells of a column.

    Args:
        texts: The texts. Those that are not numbers are left out of the answer.
        mark: The decimal mark. By default it is the one that fits more of the texts.
        expect_commas: Whether something outside the texts suggests a decimal comma.

    Returns:
        The amount that each text stands for, and the decimal mark that was used.

    Raises:
        AmbiguousMark: Both marks fit, they give different values, and a decimal comma is plausible.
    """
    pattern = compiled(_AMOUNT)
    matches = {text: found for text in texts if len(text) < 200 and (found := pattern.fullmatch(tidy(text).lower()))}
    mark = mark or _decimal_mark(matches.values(), expect_commas)
    amounts = {}
    for text, match in matches.items():
        with suppress(Unreadable):
            amounts[text] = _amount(match, mark)
    return amounts, mark


def find_amounts(sentence: str) -> list[Span]:
    """Finds the numbers in a sentence that have a currency's sign or name, since a bare number may be anything."""
    bare = re.sub(r"\?P<\w+>", "?:", _NUMBER)
    pattern = rf"(?<![a-z\d.])(?:(?<!\d)-)?(?:{bare} ?{_SIGN}(?![a-z]){_CHANGE}|(?![元圆块]){_SIGN} ?{bare})"
    return spans(pattern, sentence)


def _decimal_mark(matches: Collection[re.Match[str]], expect_commas: bool) -> str:
    marked = [match for match in matches if "." in (figures := match["figures"] or "") or "," in figures]
    points, commas = (sum(bool(form.fullmatch(match["figures"])) for match in marked) for form in _NOTATIONS.values())
    if points != commas or not points:
        return "," if commas > points else "."
    in_euros = any("EUR" in _currencies(match) for match in marked)
    # A program that wrote 1.200 for 1.2 would not write 900 for 900.000.
    padded = any(re.search(r"\.\d\d0$", match["figures"]) for match in marked)
    uneven = padded and any((match["figures"] or "").strip("0").isdecimal() for match in matches)
    doubtful = [match for match in marked if all(form.fullmatch(match["figures"]) for form in _NOTATIONS.values())]
    if doubtful and (expect_commas or in_euros or uneven or len(doubtful) < len(marked)):
        raise AmbiguousMark(min(match[0] for match in doubtful))
    return "."


def _currencies(match: re.Match[str]) -> frozenset[str]:
    signs = {match["before"], match["after"]} - {None}
    if not signs or signs == PERCENT:
        return frozenset(signs)
    return frozenset(code for code, names in _SIGNS.items() if signs.issubset(names))


def _amount(match: re.Match[str], mark: str) -> Amount:
    currencies = _currencies(match)
    negation = "".join(filter(None, match.group("minus", "inner", "end")))
    # Accountants write a negative number in brackets, or with the minus last.
    if negation not in ("", "-", "−", "()") or ((match["before"] or match["after"]) and not currencies):
        raise Unreadable("its signs contradict each other")
    if match["words"]:
        value = Decimal(read_count(match["words"]))
    elif _NOTATIONS[mark].fullmatch(match["figures"]):
        digits = re.sub(rf"[^\d{mark}]", "", match["figures"]).replace(",", ".")
        power = int(match["power"] or 0) + _SCALES.get(match["scale"], 0)
        value = Decimal(f"{Decimal(f'{digits}e{power}'):f}")
    else:
        raise Unreadable("its separators do not fit the decimal mark")
    if match["tenths"] or match["cents"]:
        value += Decimal(f"0.{read_count(match['tenths'] or '0')}{read_count(match['cents'] or '0')}")
    return Amount(value.copy_negate() if negation else value, currencies)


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
MAYBE_THOUSANDS = re.compile(r"-?(?:[1-9]\d{0,2}\.\d{3}|\d+)")
"""Matches a numeral whose point, if it has one, may mark thousands instead of decimals."""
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
    may_group = any("." in text for text in present) and all(map(MAYBE_THOUSANDS.fullmatch, present))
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
    """Returns a JSON number, or the value of a plain numeral. Returns None for anything else."""
    if isinstance(value, str):
        return Decimal(value) if _NUMERAL.fullmatch(value) else None
    return value if type(value) in NUMBER_TYPES else None


def total(numbers: Sequence[Json]) -> Number:
    """Adds numbers or numerals as they are written, so that 0.1 and 0.2 make 0.3."""
    if all(type(each) is int for each in numbers):
        return int(sum(numbers))
    with localcontext(EXACT):
        return plain(sum((each for block in blocks(numbers) for each in map(Decimal, map(str, block))), Decimal()))


def mean(summed: Number, count: int, digits: int = 15) -> Number:
    """Divides a sum by a count, to `digits` significant digits, or to two decimal places if that is finer."""
    exact = EXACT.divide(Decimal(str(summed)), count)
    return plain(Context(prec=max(digits, exact.adjusted() + 3), traps=[]).plus(exact))


def plain(value: Decimal) -> Number:
    """Returns a decimal as an int if it is whole, and otherwise as a float if a float holds it exactly."""
    return int(value) if value.adjusted() < 100 and value == value.to_integral() else codec.exact_number(str(value))
