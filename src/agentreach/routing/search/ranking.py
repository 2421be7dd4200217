"""From scores to an order, a verdict, and the reasons for both."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from agentreach.routing.explanation import Explanation, Reason
from agentreach.routing.search import confidence
from agentreach.routing.search.confidence import Evidence
from agentreach.routing.search.postings import Floats, Rows
from agentreach.routing.search.rules import Pin
from agentreach.routing.search.scoring import Scores

_SPARE_ROWS = 20
_CONTEXT = 0.25
"""How much the whole request counts in the ranking for one of its parts."""
_PART_DISCOUNT = 0.75
_WIDEST_LEAD = 6.0
_AFTER_RULE = 0.5
_DOUBT = 2.0


def shortlist(scores: Scores, limit: int, pins: Mapping[int, Pin]) -> Rows:
    """The few tools that the finer steps look at."""
    kept = min(limit + _SPARE_ROWS, scores.total.shape[1])
    best = np.argpartition(scores.total, -kept, axis=1)[:, -kept:]
    rows = np.array(sorted({*best.ravel().tolist(), *pins}), np.intp)
    return rows[np.isfinite(scores.total[0, rows])]


def rank(scores: Scores, rows: Rows, pins: Mapping[int, Pin], habit: Callable[[str], float], limit: int) -> Explanation:
    tools = [scores.index.tools[row] for row in rows.tolist()]
    doubts = np.array([scores.history.doubt.get(tool.name, 0) for tool in tools])
    habits = np.array([habit(tool.name) for tool in tools])
    totals = scores.total[:, rows] + habits - _DOUBT * doubts
    totals[1:] = (1 - _CONTEXT) * totals[1:] + _CONTEXT * totals[0]
    fits = scores.fitting(rows)
    by_text = _shares(totals) * fits
    by_text[1:] *= _PART_DISCOUNT
    shares = by_text.max(axis=0)

    pinned = sorted(
        (at for at, row in enumerate(rows.tolist()) if row in pins),
        key=lambda at: (pins[rows[at]].rank, totals[0, at]),
        reverse=True,
    )
    # Once anything fits, the rest are worth showing too where vectors can tell them apart.
    found = np.lexsort((-totals[0], -shares))[: None if scores.fused and shares.any() else np.count_nonzero(shares)]
    leader = [int(by_text[0].argmax())] if by_text[0].any() else []
    order = list(dict.fromkeys([*pinned, *leader, *found.tolist()]))
    if not order:
        return Explanation([], 0.0, scores.fused)

    first, evidence = order[0], None
    if pinned:
        level = [at for at in pinned if pins[rows[at]].rank == pins[rows[first]].rank]
        chance = 1 / len(level)
    else:
        evidence = _evidence(scores, int(rows[first]), by_text[0, first], np.delete(shares, first).max(initial=0))
        chance = confidence.probability(evidence, confidence.FUSED if scores.fused else confidence.LEXICAL)
        chance *= 1 - float(doubts[first]) ** 2

    reasons, score = [], chance
    for at in order[:limit]:
        row = rows[at]
        if row not in pins:
            score = min(score, chance * float(shares[at] * _AFTER_RULE if pinned else shares[at] / shares[first]))
        reasons.append(
            Reason(
                name=tools[at].name,
                score=round(score, 4),
                rule=pins[row].why if row in pins else None,
                lexical=float(scores.lexical[0, row]),
                dense=float(scores.dense[0, row]),
                learned=float(scores.learned[0, row] + habits[at] - _DOUBT * doubts[at]),
                standing=float(scores.standing[row]),
                part=scores.request.texts[text] if (text := by_text[:, at].argmax()) and at != first else None,
            )
        )
    return Explanation(reasons, chance, scores.fused, evidence=evidence or ())


def _shares(totals: Floats) -> Floats:
    odds = np.exp(np.maximum(totals - totals.max(axis=1, keepdims=True, initial=-np.inf), -60))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares


def _evidence(scores: Scores, row: int, share: float, rival: float) -> Evidence:
    worth = scores.index.words.worth(scores.request.terms[0].words)
    return Evidence(
        lead=min(math.log(max(share, 1e-3) / max(1 - share, 1e-9)), _WIDEST_LEAD),
        rival=float(rival),
        lexical=math.log1p(scores.lexical[0, row]),
        explained=math.sqrt(min(scores.words[0, row] / worth, 1)) if worth else 0,
        similarity=float(scores.similarity[0, row]),
        choices=math.log(scores.choices),
    )
