"""Amounts of money."""

import re
from decimal import Decimal
from typing import NamedTuple

from agentreach.core.readings.numerals import CHINESE, read_count
from agentreach.core.readings.text import Span, Unreadable, compiled, spans, tidy

_HOW = "Write it in plain digits, as in 1234.50"

_NAMES = {
    "USD": "us$ $ dollars dollar 美元 美金",
    "CNY": "¥ rmb yuan 人民币 块钱 元 圆 块",
    "EUR": "€ euros euro 欧元",
    "GBP": "£ pounds pound 英镑",
    "JPY": "¥ yen 日元",
    "HKD": "hk$ $ dollars dollar 港元 港币",
    **dict.fromkeys(["AUD", "CAD", "NZD", "SGD"], "$ dollars dollar"),
    "INR": "₹",
    "CHF": "",
}
_SIGNS = {code: [code.lower(), *names.split()] for code, names in _NAMES.items()}
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "千": 3, "万": 4, "百万": 6, "千万": 7, "亿": 8}


def _any_of(words: set[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))


_SIGN = rf"(?:{_any_of({sign for signs in _SIGNS.values() for sign in signs})})"
_FIGURES = r"\d(?:[.,']?\d| \d{3}(?!\d)){0,20}"
_NUMBER = rf"(?:(?P<figures>{_FIGURES})(?: ?(?P<scale>{_any_of(set(_SCALES))})(?![a-z]))?|(?P<words>{CHINESE}))"
_DIGIT = r"[\d一二两三四五六七八九壹贰叁肆伍陆柒捌玖]"
_CHANGE = rf"(?:(?<=[元圆块])(?:零|(?P<tenths>{_DIGIT})[毛角]?)(?:(?P<cents>{_DIGIT})分?)?)?整?"
_AMOUNT = rf"(?P<minus>-)?(?P<before>{_SIGN})? ?(?P<inner>-)?{_NUMBER}(?: ?(?P<after>{_SIGN})(?![a-z]){_CHANGE})?"


class Amount(NamedTuple):
    value: Decimal
    currencies: frozenset[str]
    """The codes that its sign can stand for: several for `$`, and none if it has no sign."""


def read_amount(text: str) -> Amount:
    match = compiled(_AMOUNT).fullmatch(tidy(text).lower())
    if not match or (match["minus"] and match["inner"]):
        raise Unreadable(f"it is not one exact amount. {_HOW}")
    signs = {match["before"], match["after"]} - {None}
    currencies = frozenset(code for code, names in _SIGNS.items() if signs and signs <= set(names))
    if signs and not currencies:
        raise Unreadable(f"it names two currencies. {_HOW}")
    value = Decimal(read_count(match["words"]) if match["words"] else _plain(match["figures"], "EUR" in currencies))
    if match["scale"]:
        value = Decimal(f"{value.scaleb(_SCALES[match['scale']]):f}")
    if match["tenths"] or match["cents"]:
        value += Decimal(f"0.{read_count(match['tenths'] or '0')}{read_count(match['cents'] or '0')}")
    return Amount(value.copy_negate() if match["minus"] or match["inner"] else value, currencies)


def find_amounts(sentence: str) -> list[Span]:
    """Only numbers with a sign or name of a currency, since a bare one may be anything."""
    bare = re.sub(r"\?P<\w+>", "?:", _NUMBER)
    pattern = rf"(?<![a-z\d.])(?:(?<!\d)-)?(?:{bare} ?{_SIGN}(?![a-z]){_CHANGE}|(?![元圆块]){_SIGN} ?{bare})"
    return spans(pattern, sentence)


def _plain(figures: str, european: bool) -> str:
    if european and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", figures):
        raise Unreadable(f"it is ambiguous whether the separator marks thousands or decimals. {_HOW}")
    if re.fullmatch(r"(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?", figures):
        return re.sub("[, ']", "", figures)
    if re.fullmatch(r"(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d\d?)?", figures):
        return re.sub("[. ']", "", figures).replace(",", ".")
    raise Unreadable(f"it is ambiguous what its separators mark. {_HOW}")
