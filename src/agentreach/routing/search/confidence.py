"""How likely the first candidate is to be the tool that was meant.

It is a logistic model, fitted by `python -m benchmarks.routing` on public requests, some of them out of scope,
against catalogues from three tools to thousands.
"""

import math
from typing import NamedTuple


class Evidence(NamedTuple):
    """What is known of the first candidate."""

    lead: float
    """How far it is ahead of the next, for the request and its parts. 0 in a tie."""
    explained: float
    """The lead, by how much of the request the tool matches. Leading tools that fit even less says little."""
    covered: float
    """The lead, by how much of the tool the request matches."""
    similarity: float
    constant: float = 1


LEXICAL = Evidence(lead=-0.94, explained=3.48, covered=3.28, similarity=0, constant=-2.01)
FUSED = Evidence(lead=1.14, explained=0.74, covered=0.34, similarity=8.28, constant=-4.82)
_STEEPEST = 4


def probability(evidence: Evidence, weights: Evidence) -> float:
    odds = math.fsum(weight * value for weight, value in zip(weights, evidence, strict=True))
    # However well two tools fit, a tie between them is at best an even chance.
    return 1 / (1 + math.exp(-min(odds, _STEEPEST * evidence.lead)))
