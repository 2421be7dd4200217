"""Analyses a question: which terms to look for in a result, and how well a text or a field's name matches them.

No word is taken as a sign of what kind of answer is wanted, since there are too many ways to ask for each kind.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, pairwise
from math import log, sqrt

import Stemmer

from agentreach.core.identifiers import split_identifier
from agentreach.text import time_columns
from agentreach.text.reading import Unreadable
from agentreach.text.words import in_english
from agentreach.util.threads import BLOCK, blocks

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}]+(?:[-.:/@+][^\W{_UNSPACED}]+)*)")
_ACCENTED = re.compile("[\xc0-\u024f\u1e00-\u1eff]")
_MOST_TERMS = 40
_SMALL = re.compile("[1-9]|1[0-9]|20")
_DATE = re.compile(
    r"\b(?:[a-z]{3,9}\.? \d\d?[a-z]{0,2}|\d\d?[a-z]{0,2}(?: of)? [a-z]{3,9}),? \d{4}|\d{4}年\d\d?月\d\d?[日号]",
    re.IGNORECASE,
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "what which who whose when where why how, many much most least there, is are was were be been, "
        "do does did have has had can could should would will, the a an this that these those it its one ones, "
        "i me my we our you they them their, of in on at to for from by with about into than as and or not no, "
        "any all each every some still ever anything please show tell give list find get s t",
    )
)
_CHINESE_FILLER = re.compile("多少|什么|怎么样?|如何|哪[些个里一]?|请问|一共|[的了吗呢是]")


def _unaccented(text: str) -> str:
    """Removes accents from Latin letters, since people type Zurich for Zürich."""
    return text if text.isascii() else _ACCENTED.sub(lambda found: unicodedata.normalize("NFD", found[0])[0], text)


@dataclass(eq=False, slots=True)
class Term:
    """A word of the question, with its weight in a match."""

    word: str
    stem: str
    """A beginning of `word` that its other forms share."""
    weight: float

    def quality(self, text: str, question: str) -> float:
        """Scores from 0 to 1 how well a lower-case text that contains the stem matches this term.

        The score is 1 if the question spells out the whole text, perhaps with an ending such as a plural's.
        """
        if text == self.word or (self.word in text and text in question and self.weight > 0.5):
            return 1
        if self.word.startswith(text) and self.word.isalpha() and len(self.word) - len(text) < 3:
            return 1
        # A qualified name is known by its last part.
        if text.endswith(self.word) and text[-len(self.word) - 1] in "/.:" and self.word[0].isalpha():
            return 0.95
        best, at = 0.0, text.find(self.stem)
        for _ in range(4):
            best = max(best, self._quality_at(text, at))
            if best > 0.7 or (at := text.find(self.stem, at + 1)) < 0:
                break
        return best * (0.6 + 0.4 * sqrt(len(self.word) / max(len(text), len(self.word))))

    def _quality_at(self, text: str, at: int) -> float:
        if self.word >= "\u3040" and self.word[0] <= "\u9fff":
            return 0.9
        starts = at == 0 or not _continues(text, at - 1, -1)
        if starts and text.startswith(self.word, at) and not _continues(text, at + len(self.word), 1):
            return 0.9
        if not self.word.isalpha():
            return 0.4 if starts and len(self.word) > 5 else 0
        if starts and len(self.stem) > 2 and not text[at + len(self.stem) :][:4].ljust(4).isalpha():
            return 0.7
        return 0.4 if len(self.stem) > 4 or (starts and len(self.stem) > 3) else 0


Matches = dict[Term, dict[int, float]]
"""For each term that occurs: the positions of the texts that hold it, and how well."""


def _continues(text: str, at: int, direction: int) -> bool:
    """Returns whether the character at `at` is part of the adjoining word. A point between digits is."""
    character = text[at : at + 1]
    if character == ".":
        return text[at + direction : at + direction + 1].isdigit() and text[at - direction].isdigit()
    return character.isalnum() and character < "\u3040"


def rarity(holders: int, among: int) -> float:
    """Returns the BM25 inverse document frequency of a term that `holders` of `among` texts contain."""
    return log(1 + (max(among - holders, 0) + 0.5) / (holders + 0.5))


class Question:
    """A question's terms, and the means to find them in a result."""

    def __init__(self, text: str) -> None:
        text = _unaccented(text[:1000])
        self._lowered = text.lower()
        self._stem = Stemmer.Stemmer("english", 0).stemWord
        self._names: dict[str, dict[str, float]] = {}
        self._words: dict[str, dict[str, float]] = {}
        weights: dict[str, float] = {}
        for word, weight in _words(_DATE.sub(_with_iso_date, text)):
            weights[word] = max(weight, weights.get(word, 0))
        strongest = sorted(weights, key=lambda word: -weights[word])[:_MOST_TERMS]
        self.terms = [Term(word, self._stem_of(word), weights[word]) for word in strongest]
        words = re.findall(r"\w+", self._lowered)
        self._beside = {word: words[max(at - 1, 0) : at + 2] for at, word in enumerate(words) if _SMALL.fullmatch(word)}
        self.places = max([3, *map(int, self._beside)][:2])
        """How many of a column's highest and lowest values to favour: three, or a small number in the question."""

    def find(self, texts: Sequence[str], terms: list[Term] | None = None) -> Matches:
        """Returns the texts that match each term, and how well. `terms` defaults to all of the question's terms."""
        found: Matches = defaultdict(dict)
        terms = self.terms if terms is None else terms
        for start, block in zip(count(0, BLOCK), blocks(texts if terms else ())):
            joined = _unaccented(written := "\n".join(block)).lower()
            present = [term for term in terms if term.stem in joined]
            plain = block if written.isascii() else map(_unaccented, block)
            lowered = [text.lower() for text in plain] if present else []
            for term in present:
                stem = term.stem
                holding = {at: text for at, text in enumerate(lowered, start) if stem in text}
                if len(holding) > BLOCK * 0.9 and stem.isalpha():
                    # A word that nearly every text has ranks none of them, and is not worth weighing in each.
                    if usual := term.quality(next(iter(holding.values())), "") * 0.9:
                        found[term] |= dict.fromkeys(holding, usual)
                else:
                    found[term] |= {
                        at: fit for at, text in holding.items() if (fit := term.quality(text, self._lowered))
                    }
        return {term: fits for term, fits in found.items() if fits}

    def densest(self, text: str, length: int) -> int:
        """Returns the offset of the stretch of this length that matches the question best."""
        step = max(length // 4, 1)
        scores = Counter[int]()
        for term, positions in self.find([text[at : at + step + 20] for at in range(0, len(text), step)]).items():
            weight = term.weight * rarity(len(positions), len(text) // step + 1)
            scores.update({max(at - back, 0): weight for at in positions for back in range(3)})
        return max(sorted(scores), key=scores.__getitem__, default=0) * step

    def may_be_a_count(self, word: str, field: str) -> bool:
        """Returns whether a word is a small number with no word of the field's name beside it.

        The 3 of "the 3 heaviest" says how many rows are wanted, and the 3 of "3 engines" is a value to look for.
        """
        return word in self._beside and self.in_name(field).keys().isdisjoint(self._beside[word])

    def in_name(self, name: str) -> dict[str, float]:
        """Returns the question's words that a field's name contains, each with a score.

        Other words in the name lower the scores.
        """
        if name not in self._names:
            words = [word.lower() for word in split_identifier(_unaccented(name[:100]), digits_apart=True)]
            matches = [found for word in words if (found := self._in_word(word))]
            share = (len(matches) / len(words)) ** 0.4 if matches else 0
            self._names[name] = {word: fit * share for found in matches for word, fit in found.items()}
            if len(words) > 1:
                self._names[name] |= {term.word: 1.5 for term in self.terms if term.word == name.lower()}
        return self._names[name]

    def _in_word(self, word: str) -> dict[str, float]:
        if word not in self._words:
            found = self._words[word] = {}
            for term in self.terms:
                if word.startswith(term.stem) or term.word.startswith(word):
                    if word == term.word or self._stem_of(word) == term.stem:
                        found[term.word] = 1
                    elif len(word) > 2 and len(term.stem) > 3:
                        found[term.word] = 0.7
                elif not word.isascii() and term.word in word:
                    found[term.word] = 1
        return self._words[word]

    def _stem_of(self, word: str) -> str:
        if not (word.isascii() and word.isalpha()):
            return word
        # The stemmer may respell an ending, and what is searched for must be the word's own letters.
        stem: str = self._stem(word)
        while not word.startswith(stem):
            stem = stem[:-1]
        return stem if len(stem) > 2 else word


def _with_iso_date(written: re.Match[str]) -> str:
    """Adds the ISO form after a date that is written in words, since data mostly has dates in that form."""
    with suppress(Unreadable, KeyError):
        return f"{written[0]} {time_columns.read_times([written[0]]).moments[written[0]].date()} "
    return written[0]


def _words(text: str) -> Iterator[tuple[str, float]]:
    """Yields the question's search words with their weights. Chinese is split into overlapping pairs of characters."""
    for unspaced, token in _TOKEN.findall(text):
        for run in _CHINESE_FILLER.split(unspaced):
            pairs = ["".join(pair) for pair in pairwise(run)]
            yield from ((pair, 0.7) for pair in pairs or filter(None, [run]))
        yield from ((english, 0.5) for english in (in_english(unspaced) if unspaced else ()))
        parts = split_identifier(token, digits_apart=True)
        if token and (token.lower() not in _FILLER or (token.isupper() and len(token) > 1)):
            yield token.lower(), 1.5 if len(parts) > 1 or token.isdigit() else 1
        if len(parts) > 1:
            yield from (
                (part.lower(), 0.6 if "-" in token else 0.3) for part in parts if part.isalpha() and len(part) > 2
            )
