"""The view of prose and logs: the passages that bear on the question, with errors kept and repeats folded."""

import heapq
import re
from collections import Counter, defaultdict
from itertools import chain, compress, count, islice

from agentreach.results.budget import Budget
from agentreach.results.shaping import patterns
from agentreach.results.shaping.question import Matches, Question, Term, rarity
from agentreach.results.shaping.sheet import Line, Sheet
from agentreach.results.shaping.vocabulary import tells_of_trouble

_HEADING = re.compile(r"#{1,6} ")
_SECTION_REACH = 40
_NEIGHBOURS = {-2: 0.35, -1: 0.55, 1: 0.7, 2: 0.6, 3: 0.5, 4: 0.4}


class Passages:
    def __init__(self, text: str, asked: str, *, numbered: bool) -> None:
        self._question, self._numbered = Question(asked), numbered
        self._numbers, self._texts = patterns.passages(text)
        self._kinds = patterns.kinds(self._texts)
        self._alike: dict[str, list[int]] = defaultdict(list)
        for at, kind in enumerate(self._kinds):
            self._alike[kind].append(at)
        self._is_repetitive = len(self._alike) < len(self._texts) * 0.6
        self._sheet = Sheet()
        self._lines: dict[int, Line] = {}
        self._folded: set[str] = set()
        self._ranked: set[int] = set()

    def view(self, budget: Budget) -> str:
        found = self._question.find(self._texts)
        most = budget.tokens // 6
        self._offer_matches(found, most)
        self._offer_landmarks(most)
        self._offer_counts(found)
        self._offer_rankings()
        return self._sheet.fill(budget)

    def _offer(self, at: int, priority: float) -> None:
        if at not in self._lines:
            kind = self._kinds[at]
            alike = len(self._alike[kind]) if kind not in self._folded and len(kind) > 12 else 1
            self._folded.add(kind)
            head = f"{self._numbers[at]}: " if self._numbered else ""
            self._lines[at] = Line((1, at), head, f"  [×{alike} lines like this]" if alike > 2 else "")
        self._sheet.offer(priority, self._lines[at], self._texts[at])

    def _offer_matches(self, found: Matches, most: int) -> None:
        weights = {term: term.weight * rarity(len(fits), len(self._texts) + 1) for term, fits in found.items()}
        own = [0.0] * len(self._texts)
        for term, weight in weights.items():
            for at, fit in found[term].items():
                own[at] += weight * fit
        near: dict[int, dict[Term, float]] = defaultdict(dict)
        for seed in heapq.nlargest(5 * most, compress(count(), own), key=own.__getitem__):
            surroundings = self._surroundings(seed)
            for term, score in [(term, weights[term] * fits[seed]) for term, fits in found.items() if seed in fits]:
                for at, share in surroundings:
                    if score * share > near[at].get(term, 0):
                        near[at][term] = score * share
        scores = {at: sum(terms.values()) for at, terms in near.items()}
        best = heapq.nlargest(2 * most, sorted(scores), key=scores.__getitem__)
        seen = Counter[str]()
        for at in best:
            kind, priority = self._kinds[at], scores[at] / scores[best[0]]
            is_repeat = seen[self._texts[at]] > 0
            if not is_repeat:
                self._offer(at, priority * 0.6 ** seen[kind])
            if not seen[kind] and len(alike := self._alike[kind]) > 2 and self._question.ranks and priority > 0.5:
                self._offer_extremes(alike, priority)
            for each in {kind, self._texts[at]}:
                seen[each] += 1

    def _surroundings(self, seed: int) -> list[tuple[int, float]]:
        """The passages that share in a match, and how much. All that is under a heading is about it."""
        texts, shares = self._texts, [(seed, 1.0)]
        damping = 0.6 if self._is_repetitive else 1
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
        if alike[0] in self._ranked:
            return
        self._ranked.add(alike[0])
        self._offer(alike[-1], priority * 0.9)
        for rank, at in patterns.extremes([self._texts[at] for at in alike], lowest=self._question.lowest):
            self._offer(alike[at], priority * (0.95 - 0.1 * rank))

    def _offer_rankings(self) -> None:
        question = self._question
        if question.ranks and not self._is_repetitive:
            for lines in patterns.ranked_words(self._texts, question.places, lowest=question.lowest):
                for rank, at in enumerate(lines):
                    self._offer(at, 0.9 - 0.02 * rank)

    def _offer_landmarks(self, most: int) -> None:
        """What a reader would want whatever the question: errors, both ends, the outline, and each kind of line."""
        groups, question = list(self._alike.values()), self._question
        troubles = [
            (patterns.mildness(self._texts[group[0]]), len(group), group[0])
            for kind, group in self._alike.items()
            if tells_of_trouble(kind)
        ]
        for rank, (mildness, _, at) in enumerate(heapq.nsmallest(most, troubles)):
            self._offer(at, (0.8 if mildness < 2 else 0.5 if self._is_repetitive else 0.2) / (1 + rank / 10))
        for rank, at in enumerate(range(len(self._texts))[:-4:-1]):
            self._offer(at, (0.85 if question.ranks else 0.5 if self._is_repetitive else 0.2) * 0.7**rank)
        for rank, group in enumerate(heapq.nlargest(10, groups, key=len)):
            if len(group) > 5 and len(self._kinds[group[0]]) > 12:
                self._offer(group[0], (0.7 if question.counts else 0.45) / (1 + rank / 8))
                if question.ranks and rank < 2:
                    self._offer_extremes(group, 0.7)
        for rank, group in enumerate(sorted(groups, key=len)[:most] if self._is_repetitive else groups[:most]):
            self._offer(group[0], 0.3 / (1 + rank / 20))
        for at in [at for at, text in enumerate(self._texts) if text[0] == "#" and _HEADING.match(text)][:most]:
            self._offer(at, 0.25)
        if self._texts:
            self._offer(0, 0.8 if question.lowest else 0.55)

    def _offer_counts(self, found: Matches) -> None:
        priority = 0.95 if self._question.counts else 0.35
        line = Line((0, 0), "Lines with ")
        for term, fits in found.items() if self._question.counts else ():
            lines = {self._numbers[at] for at, fit in fits.items() if fit > 0.4}
            self._sheet.offer(priority, line, f'"{term.word}": {len(lines)}')
        # A long line is several passages, and counts once.
        starts = zip(self._texts, self._numbers, chain([0], self._numbers), strict=False)
        columns = patterns.columns([text if number != before else "" for text, number, before in starts])
        for position, (counts, firsts) in columns.items():
            line = Line((0, 1 + position), f"Word {position + 1} of each line: ", parts=len(counts))
            for rank, (word, times) in enumerate(counts.most_common(patterns.FEW_STATES) if len(counts) > 1 else ()):
                self._sheet.offer(priority * (0.9 - 0.04 * rank), line, f"{word[:30]} ×{times}")
                if len(counts) <= patterns.FEW_STATES and times <= max(3, len(self._texts) // 200):
                    for place, at in enumerate(firsts[word]):
                        self._offer(at, 0.6 - 0.05 * place)
