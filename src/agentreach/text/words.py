"""Turns text into search terms: English stems, the words inside identifiers, and pairs of Chinese characters."""

import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

import Stemmer

from agentreach.core.identifiers import UNSPACED, split_identifier

_RUN = re.compile(rf"([{UNSPACED}]+)|([^\W_{UNSPACED}]+)")
_FILLER = frozenset(
    """a about also am an and any are as at be been being but by can could d did do does for from had has have he her
    here him his how i if in into is it its just ll m may me might my of on or our please re s shall she should so some
    such t than that the their them then there these they this those to us ve very was we were what when where which
    who whom why will with would you your want need like help know tell hi hello hey thanks
    的 了 吗 呢 吧 啊 我 你 您 他 她 它 们 是 在 和 与 或 请 帮 想 要 能 一 个 下 些 这 那 有 把 给""".split()  # noqa: SIM905
)
_CHANGES = frozenset({"create", "add", "update", "delete", "cancel", "send", "write"})
"""Verbs that go with any subject. The glossary has their synonyms and their Chinese."""
_FRAGMENT = 4

LONGEST_TEXT = 2000
"""How much of a request or a description is searched."""


class Terms(NamedTuple):
    """The search terms of one text."""

    words: list[str]
    """Stems, and pairs of Chinese characters."""
    pairs: list[str]
    """Neighbouring stems, which tell `order status` from a text that merely has both words."""
    fragments: list[str]
    """Runs of letters, which find a misspelt word or one inside `weatherapi`."""


def searchable(text: str) -> str:
    """Cuts a text to the length that is searched, and replaces lone surrogates, which cannot be stored or embedded."""
    return text.strip()[:LONGEST_TEXT].encode(errors="replace").decode()


class _Glossary:
    def __init__(self) -> None:
        self.english: dict[str, list[str]] = {}
        self.synonyms: dict[str, set[str]] = {}
        self.changes: set[str] = set()
        for line in (files(__package__) / "glossary.txt").read_text("utf-8").splitlines():
            if not line.startswith("#"):
                english, chinese = line.split(":")
                self.english |= dict.fromkeys(chinese.split(), english.replace("-", " ").split())
                stems = _stemmed([word for word in english.split() if "-" not in word])
                for stem in stems:
                    self.synonyms.setdefault(stem, set()).update(stems)
                if not _CHANGES.isdisjoint(english.split()):
                    self.changes.update(stems, chinese.split())
        self.chinese = re.compile("|".join(sorted(self.english, key=len, reverse=True)))


_glossary = cache(_Glossary)


def in_english(chinese: str) -> list[str]:
    """Returns the English words for the Chinese words in a text, as far as the glossary has them."""
    glossary = _glossary()
    return [english for word in glossary.chinese.findall(chinese) for english in glossary.english[word]]


def synonyms(stems: list[str]) -> set[str]:
    """Returns other stems for the same things, as `inventory` is for `stock`."""
    known = _glossary().synonyms
    return {other for stem in stems for other in known.get(stem, ())}.difference(stems)


def changes(words: list[str]) -> set[str]:
    """Returns the words that ask for a change without saying to what, such as `delete` and 修改."""
    return _glossary().changes.intersection(words)


def is_chinese(text: str) -> bool:
    """Returns whether a text has more Chinese, Japanese or Korean characters than it has other words."""
    return not text.isascii() and sum(len(unspaced) or -1 for unspaced, _ in _RUN.findall(text)) > 0


def spaced(name: str) -> str:
    """Writes an identifier as words, so that `getHTTPStatus_v2` becomes `get HTTP Status v2`."""
    return " ".join(split_identifier(name))


def terms(text: str) -> Terms:
    """Returns the search terms of a text. Chinese words also give the stems of their English translations."""
    found = Terms([], [], [])
    stems: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            found.words.extend(map("".join, pairwise(unspaced)) if len(unspaced) > 1 else unspaced)
            found.fragments.extend(character for character in unspaced if character not in _FILLER)
        for each in [word] if word else in_english(unspaced):
            own_stems, fragments = _analysed(each)
            stems += own_stems
            found.fragments.extend(fragments)
    found.words.extend(stems)
    found.pairs.extend(map(" ".join, pairwise(stems)))
    return found


@lru_cache(maxsize=8192)
def _analysed(word: str) -> tuple[list[str], list[str]]:
    """Returns a word's stems and fragments, so that `GitHub` is found by `git`, `hub` and `github`."""
    split = split_identifier(word)
    parts = [part for part in map(str.casefold, split) if part not in _FILLER]
    whole = [word.casefold()] if len(split) > 1 else []
    marked = [f"<{part}>" for part in parts if part.isalpha()]
    fragments = [part[at : at + _FRAGMENT] for part in marked for at in range(len(part) - _FRAGMENT + 1)]
    return _stemmed([*parts, *whole]), fragments


def _stemmed(words: list[str]) -> list[str]:
    # A stemmer may not be shared between threads.
    return list(Stemmer.Stemmer("english", 0).stemWords(words))
