"""Fits the model behind `confident`, and scores it on sets that it was not fitted on."""

import random
from typing import NamedTuple

import numpy as np

from agentreach.config.models import RoutingSettings
from agentreach.routing.search.confidence import Evidence, probability

AIM = 0.98
THRESHOLD = RoutingSettings().confidence
SMALL_CATALOGUES = {3: 24, 10: 12, 40: 4}
"""How many are drawn from each set, by size."""


class Sample(NamedTuple):
    family: str
    small: bool
    held_out: bool
    in_scope: bool
    right: bool
    evidence: tuple


async def samples(session, family, cases, held_out, *, small=False):
    found = []
    for case in cases:
        explanation = await session.engine.router.explain(session.caller, case.query)
        right = bool(explanation.reasons) and explanation.reasons[0].name in (*case.tools, *case.also_ok)
        found.append(Sample(family, small, held_out(case), bool(case.tools), right, explanation.evidence))
    return found


async def small_samples(reach, family, tools, cases, held_out):
    """Most gateways have few tools. A quarter of the requests to these draws are for a tool that was left out."""
    draw, session, found = random.Random(0), await reach.session(), []
    asked = {name for case in cases for name in case.tools}
    for size in (size for size, times in SMALL_CATALOGUES.items() for _ in range(times)):
        chosen = draw.sample([tool for tool in tools if tool["name"] in asked], min(size, len(asked) // 2))
        names = {tool["name"] for tool in chosen}
        inside = [case for case in cases if names & {*case.tools}]
        others = [case for case in cases if not names & {*case.tools, *case.also_ok}]
        outside = draw.sample(others, min(len(others), len(inside) // 3 + 1))
        await reach.register(*chosen)
        await reach.ready()
        found += await samples(session, family, inside, held_out, small=True)
        found += [
            each._replace(in_scope=False) for each in await samples(session, family, outside, held_out, small=True)
        ]
        await reach.register(*({**tool, "enabled": False} for tool in chosen))
    return found


def regression(evidence, right):
    """Logistic regression by Newton's method."""
    weights, ridge = np.zeros(evidence.shape[1]), 0.1 * np.eye(evidence.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-evidence @ weights))
        curvature = evidence.T * (chance * (1 - chance)) @ evidence + ridge
        weights += np.linalg.solve(curvature, evidence.T @ (right - chance) - ridge @ weights)
    return weights


def fit(known):
    """Returns the regression's weights, moved so that THRESHOLD meets AIM on small and large catalogues."""
    known = [each for each in known if each.evidence and not each.held_out]
    evidence, right = np.array([each.evidence for each in known]), np.array([each.right for each in known])
    weights = regression(evidence, right)
    odds, small = evidence @ weights, np.array([each.small for each in known])
    least = max(_least_odds(odds[group], right[group]) for group in (small, ~small))
    weights[-1] += np.log(THRESHOLD / (1 - THRESHOLD)) - least
    return Evidence(*weights.round(2).tolist())


def _least_odds(odds, right):
    order = np.argsort(-odds)
    precision = right[order].cumsum() / np.arange(1, len(order) + 1)
    return odds[order][np.flatnonzero(precision >= AIM).max(initial=0)]


def verdicts(scored, weights):
    return [(each, bool(each.evidence) and probability(each.evidence, weights) >= THRESHOLD) for each in scored]


def across_sets(known):
    """Each family of sets is judged by weights and a threshold that were fitted on the other families."""
    return [
        verdict
        for family in sorted({each.family for each in known})
        for verdict in verdicts(
            [each for each in known if each.family == family], fit([each for each in known if each.family != family])
        )
    ]


def precision_and_coverage(judged):
    sure = [each.right for each, confident in judged if confident]
    covered = [confident for each, confident in judged if each.in_scope]
    return f"{100 * np.mean(sure):.1f} / {100 * np.mean(covered):.1f}"
