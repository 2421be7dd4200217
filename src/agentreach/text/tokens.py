"""Estimates how many tokens a text costs, without a tokenizer's vocabulary.

A byte-pair tokenizer first splits text into words, groups of digits and runs of punctuation, and spends one token on
most such pieces. Pieces that no language has, as in ids and hashes, cost more. The weights were fitted to o200k.
"""

import re
import string
from math import ceil

_PIECE = re.compile(
    rb"[^\r\n\w\x80-\xff]?+_?+(?:[A-Z]?+[a-z]{1,10}+|[A-Z]{1,4}(?![a-z]))|\d{1,3}+| ?+([-=_*#.])\1{3,15}"
    rb"| ?+[!-/:-@\[-`{-~]{1,4}+[\r\n]{0,2}+| {0,32}+[\r\n]{1,4}| {1,32}(?![^ ])|\t{1,8}|[\0-\x7f]"
)
"""The possessive repeats change no match, and save a quarter of the time."""


def _classes(**members: str) -> bytes:
    """Builds a table for `bytes.translate` that turns each character into the one-letter name of its class."""
    names = {member: name for name, group in members.items() for member in group}
    return "".join(names.get(chr(byte), " ") for byte in range(256)).encode()


def _cased(letters: str) -> str:
    return letters + letters.upper()


_SURCHARGES = (
    (_classes(c=_cased("bcdfghjklmnpqrstvwxz")), {b"cccc": 2.0}),
    (_classes(r=_cased("jqzxvw"), c=_cased("bcdfgkmpt")), {b"rr": 2.0, b"rc": 0.9}),
    (
        _classes(a=string.ascii_lowercase, A=string.ascii_uppercase, d=string.digits, j="-._", p="!#$%&*+,/:;<=>?@|~"),
        dict.fromkeys([b"apa", b"Apa", b"ajA", b"AjA"], 0.65)
        | dict.fromkeys([b"apA", b"ApA", b"dpA", b"dpa", b"dja", b"djA"], 1.2),
    ),
    (_classes(s="!#$%&*+;?@^`|~", p="\"'(),-./:<=>[\\]_{}"), {b"ss": 0.9, b"sp": 0.7, b"ps": 0.7}),
    # A vocabulary has most long words with a space before them, and few with anything else.
    (
        _classes(a=string.ascii_lowercase, j="-./", u="_", q='"'),
        {b"jaaaaaa": 0.4, b"jaaaaaaaa": 0.7, b"uaaaaaa": 0.5, b"qu": 1.0, b"qj": 0.5},
    ),
)
_HANZI = re.compile("[\u4e00-\u9fff]+")
_FREQUENT_HANZI = (
    "一上下不与业个中为主么义之习了事于些交产人什从代以们件任份优会传估位体何作你使例供保信修候值做元先入全公关其具"
    "内况出分划列创别到制前加务动包化区升单去参及反发取变可号司合同名后吗否含启告员周和品响唯器回因国在地场址型域基"
    "境增备复多大天失好如子存学它安完定实客家容对将小工市帮常平年并应度建开式当录影心态怎性息情想意感成我或户所手执"
    "找技报括持指据掉接控推提支收改效数文新方旅日时是更最月有服期本术机权来析果查标样格检模次正段每比气水法注活流测"
    "源点版物特状率环现理生用电略的监目相看知码确示种称程符第等策算管类系级线组细经结给统编网置署美考者能自色节范荐"
    "获行表要规解计议记设证评识该详请调败资路车过运近这进选通道邮部配里重量金错长问间队限险集需面项预频题风食馈验高"
)
_SCRIPTS = (
    (re.compile("[\u0386-\u045f\u05d0-\u05ea\u0621-\u064a\u0900-\u097f\u0e01-\u0e4e]+"), 0.5),
    (re.compile(f"[{_FREQUENT_HANZI}]+"), 0.55),
    (_HANZI, 1.3),
    (re.compile("[\xa0-\u017f\u2010-\u2026\u3000-\u30ff\uac00-\ud7a3\uff01-\uff1f]+"), 1.0),
)
_COMMON_HANZI = _classes(c="".join(map(chr, range(0xB0, 0xD8))))
_BEYOND = re.compile(rb"[\x80-\xff]+")
_ASCII = re.compile("[\0-\x7f]+")


def estimate(text: str) -> int:
    """Returns the tokens in a text, usually to within a tenth, and never more than its length in UTF-8."""
    encoded = text.encode(errors="replace")
    # What is not ASCII is counted apart, so here one byte stands for each run of it.
    runs = encoded if text.isascii() else _BEYOND.sub(b"\x80", encoded)
    total = float(len(_PIECE.findall(runs)))
    for table, surcharges in _SURCHARGES:
        classes = runs.translate(table)
        for pattern, cost in surcharges.items():
            total += cost * classes.count(pattern)
    if not text.isascii():
        total += _beyond_ascii(_ASCII.sub("", text))
    return min(ceil(total), len(encoded))


def _beyond_ascii(text: str) -> float:
    # The first level of GB 2312 is the hanzi in daily use. The others take two tokens.
    hanzi = "".join(_HANZI.findall(text))
    total = 0.6 * (len(hanzi) - hanzi.encode("gb2312", "ignore")[::2].translate(_COMMON_HANZI).count(b"c"))
    for script, cost in _SCRIPTS:
        rest = script.sub("", text)
        total += cost * (len(text) - len(rest))
        text = rest
    return total + len(text.encode(errors="replace"))


def roughly(size: int) -> int:
    """Estimates the tokens of a text from its size in bytes, where a real count is not worth its time."""
    return size // 3 + 1
