"""Writes the digest of prose and logs: the passages that bear on the question, with errors kept and repeats counted."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, compress, count, islice, pairwise, zip_longest
from typing import NamedTuple

from agentreach.results.budget import Budget
from agentreach.results.digest.layout import Layout, Line
from agentreach.results.digest.outliers import mentions_error
from agentreach.results.digest.question import Matches, Question, Term, rarity
from agentreach.util.threads import BLOCK, blocks

FEW_STATES = 8

_CHARACTERS, _SAMPLE = 50_000, 2000
_LONGEST, _WRAPPED = 400, 50
_PIECE = re.compile(r".{100,400}(?:$|[.!?;] |[。！？；])|.{200,400} |.{1,400}")
_VARYING = re.compile(r"[0-9][\w.:-]*")
_QUANTITY = re.compile(r"[0-9][0-9.:/-]*")
_LEVELS = (
    (
        ("FATAL", "PANIC", "CRITICAL", "ERROR", "FAIL", "FAILED", "Traceback"),
        ("Error:", "error:", "Exception:", "panic:", "fatal:", "=error"),
    ),
    (("WARN", "WARNING"), ("=warn",)),
)
"""The whole words, and the parts of words, that mark an error and a warning."""
_AMOUNT = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)(?:%|([KMGT])i?B?)?")
_LEADING_WORDS, _FIRST_LINES = 12, 5
_STATE = re.compile(r"\W?(?:[A-Za-z][\w-]*|\d{1,3})\W?")


def passages(text: str, *, verbatim: bool = False) -> tuple[list[int], list[str]]:
    """Splits a text into passages, and returns the number of each passage's first line and the passages.

    A long line becomes several passages, and a sentence that was wrapped over several lines becomes one.
    With `verbatim`, no lines are joined, and each keeps the spaces at its end.
    """
    is_prose = not verbatim and _has_few_digits(text)
    numbers: list[int] = []
    texts: list[str] = []
    first = 1
    for lines in _lines(text, verbatim=verbatim):
        if not is_prose and max(map(len, lines)) <= _LONGEST:
            numbers += compress(count(first), lines)
            texts += filter(None, lines)
        else:
            for number, passage in _regrouped(lines, first, is_prose=is_prose):
                numbers.append(number)
                texts.append(passage)
        first += len(lines)
    return numbers, texts


def _has_few_digits(text: str) -> bool:
    """Returns whether a text has as few digits as prose has. Several parts are read, since contents have many."""
    step = max(len(text) // 10, _SAMPLE)
    sample = "".join(text[at : at + _SAMPLE] for at in range(0, len(text), step))
    return sum(map(sample.count, "0123456789")) < len(sample) / 30


def _regrouped(lines: list[str], first: int, *, is_prose: bool) -> Iterator[tuple[int, str]]:
    start, held = 0, ""
    for number, line in enumerate(lines, first):
        if held and is_prose and len(held) + len(line) < _LONGEST and _runs_on(held, line.lstrip()):
            # Chinese is wrapped in the middle of words, and has no spaces between them.
            held += ("" if min(held[-1], line.lstrip()[0]) >= "\u3000" else " ") + line.lstrip()
            continue
        if held:
            yield start, held
        start, held = number, line
        if len(line) > _LONGEST:
            yield from ((number, found[0]) for found in _PIECE.finditer(line))
            held = ""
    if held:
        yield start, held


def _runs_on(line: str, following: str) -> bool:
    is_full = len(line) > _WRAPPED or len(line.encode(errors="replace")) > 1.5 * _WRAPPED
    return is_full and line[-1] not in ".!?:|>。！？：" and following[:1].isalpha() and "   " not in following


def _lines(text: str, *, verbatim: bool) -> Iterator[list[str]]:
    """Yields the text's lines in batches, since no other thread can run during one long call into C."""
    start = 0
    while start <= len(text):
        end = text.find("\n", start + _CHARACTERS)
        end = len(text) if end < 0 else end
        lines = text[start:end].split("\n")
        yield ["" if line.isspace() else line for line in lines] if verbatim else list(map(str.rstrip, lines))
        start = end + 1


def kinds(texts: list[str]) -> list[str]:
    """Returns each line without its numbers and ids, so that repeats of one message are equal."""
    return [kind for block in blocks(texts) for kind in _VARYING.sub("0", "\n".join(block)).split("\n")]


def log_level(text: str) -> int:
    """Returns 0 for a line that is marked as an error, 1 for a warning, and 2 for any other line."""
    for rank, (words, parts) in enumerate(_LEVELS):
        if any(map(text.__contains__, parts)) or any(
            word in text and re.search(rf"\b{word}\b", text) for word in words
        ):
            return rank
    return len(_LEVELS)


def extremes(alike: list[str]) -> Iterator[tuple[float, int]]:
    """Yields the lines with the highest and lowest values of each number in similar lines, each after its weight."""
    best: dict[tuple[int, bool], list[tuple[float, int]]] = {}
    for start, block in zip(count(0, BLOCK), blocks(alike)):
        for slot, column in enumerate(islice(zip(*map(_QUANTITY.findall, block), strict=False), 12)):
            # Times, addresses and versions are no quantities.
            with suppress(ValueError):
                values = list(zip(map(float, column), count(start)))
                best[slot, True] = heapq.nlargest(3, chain(best.get((slot, True), ()), values))
                best[slot, False] = heapq.nsmallest(1, chain(best.get((slot, False), ()), values))
    for (_, is_highest), entries in best.items():
        # Where lines tie, one stands for them all.
        for rank, (_, at) in enumerate(entries[: 1 if entries[0][0] == entries[-1][0] else None]):
            yield 0.8**rank if is_highest else 0.8, at


def ranked_words(texts: list[str], most: int) -> Iterator[tuple[float, int]]:
    """Yields the extreme lines of each column of widely varying numbers, such as sizes, after their weights."""
    for position, sample in _sampled_words(texts):
        words = list(filter(_AMOUNT.fullmatch, sample))
        if len(words) >= len(sample) * 0.8 and len(set(words)) > min(31, len(sample) / 3):
            cells = ((at, text.split(None, position + 1)[position : position + 1]) for at, text in enumerate(texts))
            found = ((at, _AMOUNT.fullmatch(cell[0])) for at, cell in cells if cell)
            amounts = [(float(each[1]) * 1024 ** " KMGT".index(each[2] or " "), at) for at, each in found if each]
            for weight, pick in ((1, heapq.nlargest), (0.85, heapq.nsmallest)):
                yield from ((weight * 0.97**rank, at) for rank, (_, at) in enumerate(pick(most, amounts)))


class States(NamedTuple):
    """The words at one position of a text's lines."""

    counts: Counter[str]
    firsts: dict[str, list[int]]
    """While there are few words, the first lines that have each."""


def log_columns(texts: list[str]) -> dict[int, States]:
    """Finds the word positions at which most lines have one of a few words, such as a level or a status."""
    found = {
        position: States(Counter(), {})
        for position, sample in _sampled_words(texts)
        if sum(times for word, times in Counter(sample).most_common(4) if _STATE.fullmatch(word)) >= len(sample) * 0.7
    }
    splits = max(found, default=0) + 1
    for start, block in zip(count(0, BLOCK), blocks(texts if found else [])):
        for position, words in enumerate(zip_longest(*[text.split(None, splits) for text in block], fillvalue="")):
            if position in found:
                counts, firsts = found[position]
                counts.update(filter(None, words))
                for word in counts if len(counts) <= FEW_STATES else ():
                    if len(lines := firsts.setdefault(word, [])) < min(counts[word], _FIRST_LINES):
                        holders = (at for at, each in enumerate(words, start) if each == word)
                        lines += islice(holders, _FIRST_LINES - len(lines))
    return found


def _sampled_words(texts: list[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yields each of the first word positions, with the words that a sample of the lines have there."""
    sample = texts[:: len(texts) // 200 + 1] if len(texts) >= 20 else []
    positions = zip_longest(*[text.split(None, _LEADING_WORDS) for text in sample], fillvalue="")
    return enumerate(islice(positions, _LEADING_WORDS))


_HEADING = re.compile(r"#{1,6} |\d{1,2}(?:\.\d{1,2})+\.\s")
_GROUP_BYTES, _SMALLEST_GROUP = 500, 80
_WELL_COVERED = 0.99
_WEIGHT_OF_WORDS = 0.1
_SECTION_REACH = 40
_NEIGHBOURS = {-2: 0.35, -1: 0.55, 1: 0.7, 2: 0.6, 3: 0.5, 4: 0.4}


class Passages:
    """Chooses the passages of a text to show.

    Args:
        text: The whole text.
        asked: The question.
        numbered: Whether to show each passage's line number.
        verbatim: Whether each passage must be an exact part of one line of the text.
    """

    def __init__(self, text: str, asked: str, *, numbered: bool, verbatim: bool = False) -> None:
        self._question, self._numbered = Question(asked), numbered
        self._numbers, self._texts = passages(text, verbatim=verbatim)
        self._kinds = kinds(self._texts)
        self._alike: dict[str, list[int]] = defaultdict(list)
        for at, kind in enumerate(self._kinds):
            self._alike[kind].append(at)
        self._is_repetitive = len(self._alike) < len(self._texts) * 0.6
        self._is_prose = not self._is_repetitive and _has_few_digits(text)
        self._layout = Layout()
        self._lines: dict[int, Line] = {}
        self._folded: set[str] = set()
        self._ranked: set[int] = set()
        self._names_a_line = False
        """Whether the question has an id that few lines have. Extremes, which are slow to find, are then left out."""

    def view(self, budget: Budget, similarities: Mapping[str, float]) -> str:
        """Returns the best passages that fit the budget, in their original order.

        Args:
            budget: The tokens that the passages may use.
            similarities: For any texts that `candidates` returned, how close each is to the question in meaning.
        """
        found = self._question.find(self._texts)
        most = budget.tokens // 6
        self._names_a_line = not self._is_prose and any(
            term.weight > 1 and 0 < sum(fit > 0.4 for fit in fits.values()) <= 3 for term, fits in found.items()
        )
        if similarities:
            self._offer_similar(similarities)
        self._offer_matches(found, most, 0.85 if similarities else 1)
        self._offer_landmarks(most)
        self._offer_counts(found)
        self._offer_rankings()
        return self._layout.fill(budget)

    def candidates(self, most: int) -> list[str]:
        """Returns up to `most` stretches of prose to compare with the question by meaning, the likeliest first.

        There are none for a log, or if one stretch has all of the question's words, since that is the answer.
        """
        if not self._is_prose:
            return []
        coverage = {text: share for _, text, share in self._groups()}
        if max(coverage.values(), default=1) >= _WELL_COVERED:
            return []
        return heapq.nlargest(most, coverage, key=coverage.__getitem__)

    def _groups(self) -> list[tuple[range, str, float]]:
        """Joins short passages. Returns each group's positions, its text, and the share of the question that it has."""
        starts, size = [0], 0
        for at, text in enumerate(self._texts):
            length = len(text.encode(errors="replace"))
            if size > _SMALLEST_GROUP and (size + length > _GROUP_BYTES or _HEADING.match(text)):
                starts.append(at)
                size = 0
            size += length
        groups = [range(*ends) for ends in pairwise([*starts, len(self._texts)])]
        texts = [" ".join(" ".join(self._texts[group.start : group.stop]).split()) for group in groups]
        found, scores, whole = self._question.find(texts), [0.0] * len(texts), 0.0
        for term in self._question.terms:
            fits = found.get(term, {})
            whole += (weight := term.weight * rarity(len(fits) or 1, len(texts) + 1))
            for at, fit in fits.items():
                scores[at] += weight * min(fit * 2, 1)
        return [
            (group, text, score and score / whole) for group, text, score in zip(groups, texts, scores, strict=True)
        ]

    def _offer_similar(self, similarities: Mapping[str, float]) -> None:
        scores = {
            group: similarities[text] + _WEIGHT_OF_WORDS * share
            for group, text, share in self._groups()
            if text in similarities
        }
        for rank, group in enumerate(sorted(scores, key=scores.__getitem__, reverse=True)):
            for at in group:
                self._offer(at, 1 / (1 + rank / 12))

    def _offer(self, at: int, priority: float) -> None:
        if at not in self._lines:
            kind = self._kinds[at]
            alike = len(self._alike[kind]) if kind not in self._folded and len(kind) > 12 else 1
            self._folded.add(kind)
            head = f"{self._numbers[at]}: " if self._numbered else ""
            self._lines[at] = Line((1, at), head, f"  [×{alike} lines like this]" if alike > 2 else "")
        self._layout.offer(priority, self._lines[at], self._texts[at])

    def _offer_matches(self, found: Matches, most: int, ceiling: float) -> None:
        weights = {term: term.weight * rarity(len(fits), len(self._texts) + 1) for term, fits in found.items()}
        own = [0.0] * len(self._texts)
        for term, weight in weights.items():
            for at, fit in found[term].items():
                own[at] += weight * fit
        for at in self._contents(compress(count(), own)) if self._is_prose else ():
            own[at] = 0
        near: dict[int, dict[Term, float]] = defaultdict(dict)
        for seed in heapq.nlargest(5 * most, compress(count(), own), key=own.__getitem__):
            surroundings = self._surroundings(seed)
            for term, score in [(term, weights[term] * fits[seed]) for term, fits in found.items() if seed in fits]:
                for at, share in surroundings:
                    if score * share > near[at].get(term, 0):
                        near[at][term] = score * share
        # In prose, a full paragraph says more than a heading or a caption with the same words.
        scores = {
            at: sum(terms.values()) * len(self._texts[at]) ** (0.1 * self._is_prose) for at, terms in near.items()
        }
        best = heapq.nlargest(2 * most, sorted(scores), key=scores.__getitem__)
        seen = Counter[str]()
        for at in best:
            kind, priority = self._kinds[at], ceiling * scores[at] / scores[best[0]]
            is_repeat = seen[self._texts[at]] > 0
            if not is_repeat:
                self._offer(at, priority * 0.6 ** seen[kind])
            if not seen[kind] and len(alike := self._alike[kind]) > 2 and priority > 0.5:
                self._layout.defer(priority * 0.7, partial(self._offer_extremes, alike, priority * 0.7))
            for each in {kind, self._texts[at]}:
                seen[each] += 1

    def _contents(self, among: Iterable[int]) -> list[int]:
        """Returns those of the passages that only repeat a heading, as a table of contents does."""
        headings = {tuple(text.split()) for text in self._texts if _HEADING.match(text)}
        return [at for at in among if self._texts[at][0].isspace() and tuple(self._texts[at].split()) in headings]

    def _surroundings(self, seed: int) -> list[tuple[int, float]]:
        """Returns the passages near a match, each with its share of the score. A heading shares with its section."""
        texts, shares = self._texts, [(seed, 1.0)]
        # A long passage can be understood alone.
        damping = 0.6 if self._is_repetitive else min(1, (100 / len(texts[seed])) ** 0.3)
        shares += [(seed + step, share * damping) for step, share in _NEIGHBOURS.items()]
        if texts[seed][0] in " \t":
            # An indented line belongs to the unindented ones above it, as a commit's message does to its header.
            above = range(seed - 1, max(seed - _SECTION_REACH, -1), -1)
            shares += [(at, 0.6) for at in islice((at for at in above if texts[at][0] not in " \t"), 3)]
        if _HEADING.match(texts[seed]):
            for at in range(seed + 1, min(seed + _SECTION_REACH, len(texts))):
                if _HEADING.match(texts[at]) and at > seed + 1:
                    break
                shares.append((at, 0.9 - (at - seed) / 100))
        return [(at, share) for at, share in shares if 0 <= at < len(texts)]

    def _offer_extremes(self, alike: list[int], priority: float) -> None:
        if self._names_a_line or alike[0] in self._ranked:
            return
        self._ranked.add(alike[0])
        self._offer(alike[-1], priority * 0.9)
        for weight, at in extremes([self._texts[at] for at in alike]):
            self._offer(alike[at], priority * weight)

    def _offer_rankings(self) -> None:
        for weight, at in () if self._is_repetitive else ranked_words(self._texts, self._question.places):
            self._offer(at, 0.8 * weight)

    def _offer_landmarks(self, most: int) -> None:
        """Offers what any reader would want: errors, both ends, the headings, and one line of each kind."""
        groups = list(self._alike.values())
        troubles = [
            (log_level(self._texts[group[0]]), len(group), group[0])
            for kind, group in self._alike.items()
            if mentions_error(kind)
        ]
        for rank, (level, _, at) in enumerate(heapq.nsmallest(most, troubles)):
            self._offer(
                at,
                ((0.3 if self._is_prose else 0.8) if level < 2 else 0.5 if self._is_repetitive else 0.2)
                / (1 + rank / 10),
            )
        for rank, at in enumerate(range(len(self._texts))[:-4:-1]):
            self._offer(at, (0.2 if self._is_prose else 0.8) * 0.7**rank)
        for rank, group in enumerate(heapq.nlargest(10, groups, key=len)):
            if len(group) > 5 and len(self._kinds[group[0]]) > 12:
                self._offer(group[0], (0.2 if self._is_prose else 0.6) / (1 + rank / 8))
                if rank < 2 and not self._is_prose:
                    self._layout.defer(0.65, partial(self._offer_extremes, group, 0.65))
        for rank, group in enumerate(sorted(groups, key=len)[:most] if self._is_repetitive else groups[:most]):
            self._offer(group[0], 0.3 / (1 + rank / 20))
        for at in [at for at, text in enumerate(self._texts) if text[0] == "#" and _HEADING.match(text)][:most]:
            self._offer(at, 0.25)
        if self._texts:
            self._offer(0, 0.55 if self._is_prose else 0.75)

    def _offer_counts(self, found: Matches) -> None:
        priority = 0.3 if self._is_prose else 0.9
        line = Line((0, 0), "Lines with ")
        lines = {
            term.word: {self._numbers[at] for at, fit in fits.items() if fit > 0.4} for term, fits in found.items()
        }
        ordered = [term.word for term in self._question.terms if len(lines.get(term.word, ())) > 1]
        for word in ordered:
            self._layout.offer(priority, line, f'"{word}": {len(lines[word])}')
        for first, second in pairwise(ordered):
            if 1 < (both := len(lines[first] & lines[second])) < min(len(lines[first]), len(lines[second])):
                self._layout.offer(priority * 0.9, line, f'"{first}" and "{second}": {both}')
        # A long line is several passages, and counts once.
        starts = zip(self._texts, self._numbers, chain([0], self._numbers), strict=False)
        columns = log_columns([text if number != before else "" for text, number, before in starts])
        for position, (counts, firsts) in columns.items():
            line = Line((0, 1 + position), f"Word {position + 1} of each line: ", parts=len(counts))
            for rank, (word, times) in enumerate(counts.most_common(FEW_STATES) if len(counts) > 1 else ()):
                self._layout.offer(priority * (0.9 - 0.04 * rank), line, f"{word[:30]} ×{times}")
                if len(counts) <= FEW_STATES and times <= max(3, len(self._texts) // 200):
                    for place, at in enumerate(firsts[word]):
                        self._offer(at, priority * (0.67 - 0.05 * place))
