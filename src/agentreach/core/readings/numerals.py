"""Whole numbers in digits, in Chinese, and as small English words."""

import re

from agentreach.core.readings.text import Unreadable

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
COUNT = rf"(?:\b\d{{1,5}}|{CHINESE}|\b(?:{'|'.join(_WORDS)})(?= ))"


def read_count(text: str) -> int:
    if text.isascii():
        return _WORDS.get(text.lower()) or int(text)
    return _chinese(text)


def read_year(text: str) -> int:
    """A year is spelt digit by digit: 二〇二六."""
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
