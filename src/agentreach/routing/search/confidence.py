"""How likely the first candidate is to be the tool that was meant.

It is a logistic model, fitted by `python -m benchmarks.routing` on public requests, some of them out of scope,
against catalogues from three tools to thousands.
"""

import math
from typing import NamedTuple


class Evidence(NamedTuple):
    """What is known of the first candidate."""

    lead: float
    """Log odds against all the other tools together."""
    rival: float
    """The best other tool's share, of the request or of any part of it."""
    explained: float
    """How much of the request, by its telling words, the tool matches."""
    similarity: float
    constant: float = 1


LEXICAL = Evidence(lead=0.48, rival=-1.16, explained=5.42, similarity=0, constant=-2.3)
FUSED = Evidence(lead=0.39, rival=-1.57, explained=1.04, similarity=7.03, constant=-3.4)


def probability(evidence: Evidence, weights: Evidence) -> float:
    odds = math.fsum(weight * value for weight, value in zip(weights, evidence, strict=True))
    return 1 / (1 + math.exp(-max(min(odds, 20), -20)))
