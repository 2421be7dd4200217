"""How many tokens a text costs, without a tokenizer's vocabulary.

A byte-pair tokenizer first splits text into words, groups of digits and runs of punctuation, and spends one token on
most such pieces. Pieces that no language has, as in ids and hashes, cost more. Weights were fitted to o200k.
"""

import re
import string
from math import ceil

_PIECE = re.compile(
    rb"[^\r\n\w\x80-\xff]?_?(?:[A-Z]?[a-z]{1,10}|[A-Z]{1,4}(?![a-z]))|\d{1,3}| ?([-=_*#.])\1{3,15}"
    rb"| ?[!-/:-@\[-`{-~]{1,4}[\r\n]{0,2}| {0,32}[\r\n]{1,4}| {1,32}(?![^ ])|\t{1,8}|[\0-\x7f]"
)


def _classes(**members: str) -> bytes:
    """A table for `bytes.translate` that turns each character into the one-letter name of its class."""
    names = {member: name for name, group in members.items() for member in group}
    return "".join(names.get(chr(byte), " ") for byte in range(256)).encode()


def _cased(letters: str) -> str:
    return letters + letters.upper()


_SURCHARGES = (
    (_classes(c=_cased("bcdfghjklmnpqrstvwxz")), {b"cccc": 2.0}),
    (_classes(r=_cased("jqzxvw"), c=_cased("bcdfgkmpt")), {b"rr": 2.0, b"rc": 0.9}),
    (
        _classes(a=string.ascii_lowercase, A=string.ascii_uppercase, d=string.digits, j="-._", p="!#$%&*+,/:;<=>?@|~"),
        {b"apa": 0.7, b"apA": 1.3, b"ApA": 1.3, b"Apa": 0.8, b"ajA": 0.6, b"AjA": 0.6, b"dpA": 1.3, b"dpa": 1.0}
        | {b"dja": 1.0, b"djA": 1.0, b"ppp": 1.0},
    ),
)
_SCRIPTS = (
    (re.compile("[\u0386-\u045f\u05d0-\u05ea\u0621-\u064a\u0900-\u097f\u0e01-\u0e4e]+"), 0.5),
    (re.compile("[\u4e00-\u9fff]+"), 0.85),
    (re.compile("[\xa0-\u017f\u2010-\u2026\u3000-\u30ff\uac00-\ud7a3\uff01-\uff1f]+"), 1.0),
)
_HANZI = _SCRIPTS[1][0]
_COMMON_HANZI = _classes(c="".join(map(chr, range(0xB0, 0xD8))))
_ASCII = re.compile("[\0-\x7f]+")


def estimate(text: str) -> int:
    """Usually within a tenth of the true count, and never above the length in UTF-8."""
    encoded = text.encode(errors="replace")
    total = float(_PIECE.subn(b"", encoded)[1])
    for table, surcharges in _SURCHARGES:
        classes = encoded.translate(table)
        for pattern, cost in surcharges.items():
            total += cost * classes.count(pattern)
    if not text.isascii():
        total += _beyond_ascii(_ASCII.sub("", text))
    return min(ceil(total), len(encoded))


def _beyond_ascii(text: str) -> float:
    # The first level of GB 2312 is the hanzi in daily use. The others take two tokens.
    hanzi = "".join(_HANZI.findall(text))
    total = 1.15 * (len(hanzi) - hanzi.encode("gb2312", "ignore")[::2].translate(_COMMON_HANZI).count(b"c"))
    for script, cost in _SCRIPTS:
        rest = script.sub("", text)
        total += cost * (len(text) - len(rest))
        text = rest
    return total + len(text.encode(errors="replace"))
