"""Numbers and amounts of money as people write them. Arguments and queries share this one grammar."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from agentreach.core.readings.numerals import CHINESE, read_count
from agentreach.core.readings.text import Span, Unreadable, compiled, spans, tidy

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
    """Only numbers with a sign or name of a currency, since a bare one may be anything."""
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
