"""From scores to an order, a verdict, and the reasons for both."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from agentreach.routing.explanation import Explanation, Reason
from agentreach.routing.search import confidence
from agentreach.routing.search.confidence import Evidence
from agentreach.routing.search.postings import Rows
from agentreach.routing.search.rules import Pin
from agentreach.routing.search.scoring import Scores

_SHORTLIST = 25
_CONTEXT = 0.4
"""How much the whole request counts in the ranking for one of its parts."""
_PART_DISCOUNT, _LEAST_FOR_PART = 0.75, 0.15
_HALF_MATCH_LEAD = 0.4
_AFTER_RULE = 0.5
_DOUBT = 1.0


def shortlist(scores: Scores, limit: int, pins: Mapping[int, Pin]) -> Rows:
    """The few tools that the finer steps look at."""
    kept = min(max(limit, _SHORTLIST), scores.total.shape[1])
    # Negated, since selecting from the top is slow when most scores tie at the bottom.
    best = np.argpartition(-scores.total, kept - 1, axis=1)[:, :kept]
    rows = np.array(sorted({*best.ravel().tolist(), *pins}), np.intp)
    return rows.compress(np.isfinite(scores.total[0, rows]))


class Ranking:
    """Orders a shortlist. Each `at` is a place in `rows`."""

    def __init__(self, scores: Scores, rows: Rows, pins: Mapping[int, Pin], habit: Callable[[str], float]) -> None:
        self._scores, self._rows = scores, rows
        self._fused = scores.request.embedded is not None
        self._names = [scores.index.tools[row].name for row in rows.tolist()]
        self._pins = {at: pins[row] for at, row in enumerate(rows.tolist()) if row in pins}
        self._doubts = np.array([scores.history.doubt.get(name, 0) for name in self._names])
        self._habits = np.array([habit(name) for name in self._names]) - _DOUBT * self._doubts
        totals = scores.total[:, rows] + self._habits
        totals[1:] = (1 - _CONTEXT) * totals[1:] + _CONTEXT * totals[0]
        odds = np.exp(np.maximum(totals - totals.max(axis=1, keepdims=True, initial=-np.inf), -60))
        self._whole = totals[0]
        self._by_text = odds / odds.sum(axis=1, keepdims=True) * scores.fitting(rows)
        self._by_text[1:] *= _PART_DISCOUNT
        self._shares = self._by_text[0] + self._by_text[1:].sum(axis=0) / max(len(totals) - 1, 1)
        """Each tool's chance for the whole request, and for an average part."""

    def explain(self, limit: int) -> Explanation:
        order = self._order()[:limit]
        if not order:
            return Explanation([], 0.0, self._fused)
        first = order[0]
        if self._pins:
            evidence = None
            chance = 1 / sum(pin.rank == self._pins[first].rank for pin in self._pins.values())
            scale = chance * _AFTER_RULE
        else:
            evidence = self._evidence(first)
            chance = confidence.probability(evidence, confidence.FUSED if self._fused else confidence.LEXICAL)
            chance *= 1 - float(self._doubts[first]) ** 2
            scale = chance / self._shares[first]
        own = [chance if at in self._pins else min(chance, scale * self._shares[at]) for at in order]
        falling = np.maximum.accumulate(own[::-1])[::-1]
        reasons = [self._reason(at, score, at == first) for at, score in zip(order, falling, strict=True)]
        return Explanation(reasons, chance, self._fused, evidence or ())

    def _order(self) -> list[int]:
        pinned = sorted(self._pins, key=lambda at: (self._pins[at].rank, self._whole[at]), reverse=True)
        leader = [int(self._by_text[0].argmax())] if self._by_text[0].any() else []
        # However many tools share one part, the best for another is not left behind them all.
        answers_a_part = np.zeros(len(self._rows))
        for part in self._by_text[1:]:
            if part.max(initial=0) > _LEAST_FOR_PART:
                answers_a_part[part.argmax()] = 1
        found = np.lexsort((-self._whole, -self._shares, -answers_a_part)).tolist()
        fitting = np.count_nonzero(self._shares)
        # Once anything fits, the rest are worth showing too where vectors can tell them apart.
        return list(dict.fromkeys([*pinned, *leader, *(found if fitting and self._fused else found[:fitting])]))

    def _evidence(self, at: int) -> Evidence:
        scores, row = self._scores, self._rows[at]
        margin = math.log(self._shares[at] / np.delete(self._shares, at).max(initial=1e-9))
        # Even a tool with no rivals leads only by as much as it scores.
        lead = math.log1p(max(min(margin, self._whole[at]), 0))
        if scores.half_matches(row):
            lead = min(lead, _HALF_MATCH_LEAD)
        # Order numbers, dates and amounts are arguments, which no description could explain.
        asked = scores.index.words.worth(filter(str.isalpha, scores.request.terms[0].words))
        of_request, of_tool = (
            math.sqrt(min(scores.words[0, row] / full, 1)) if full else 0
            for full in (asked, scores.index.full_scores[row])
        )
        return Evidence(lead, lead * of_request, lead * of_tool, float(scores.similarity[0, row]))

    def _reason(self, at: int, score: float, is_first: bool) -> Reason:
        scores, row = self._scores, self._rows[at]
        text = 0 if is_first else self._by_text[:, at].argmax()
        return Reason(
            name=self._names[at],
            score=round(float(score), 4),
            rule=self._pins[at].why if at in self._pins else None,
            lexical=float(scores.lexical[0, row]),
            dense=float(scores.dense[0, row]),
            learned=float(scores.learned[0, row] + self._habits[at]),
            standing=float(scores.standing[row]),
            part=scores.request.texts[text] if text else None,
        )
