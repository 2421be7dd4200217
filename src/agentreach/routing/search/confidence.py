"""Estimates how likely the first candidate is to be the tool that was meant.

The estimate is a logistic model. `python -m benchmarks.routing` fits it on public requests, some of them out of scope,
against catalogues from three tools to thousands. Among the many look-alike operations of a large API, the same evidence
means less, so `python -m benchmarks.operation_weights` fits other weights for those.
"""

import math
from typing import NamedTuple


class Evidence(NamedTuple):
    """The features of the first candidate. The model's weights have the same shape."""

    lead: float
    """How far the candidate is ahead of the runner-up, for the request and its parts. It is 0 in a tie."""
    explained: float
    """The lead, scaled by how much of the request the tool matches. A lead over worse misfits says little."""
    covered: float
    """The lead, scaled by how much of the tool's text the request matches."""
    similarity: float
    constant: float = 1


LEXICAL = Evidence(lead=-0.94, explained=3.48, covered=3.28, similarity=0, constant=-2.01)
FUSED = Evidence(lead=1.14, explained=0.74, covered=0.34, similarity=8.28, constant=-4.82)
LEXICAL_API = Evidence(lead=1.26, explained=1.46, covered=0.32, similarity=0.0, constant=-1.7)
FUSED_API = Evidence(lead=1.79, explained=0.49, covered=0.16, similarity=3.06, constant=-2.95)
LARGE_API = 30
"""The number of operations from which the weights for an API apply."""
_STEEPEST = 4


def probability(evidence: Evidence, weights: Evidence) -> float:
    """Returns the probability that the first candidate is right, using one of the sets of weights above."""
    odds = math.fsum(weight * value for weight, value in zip(weights, evidence, strict=True))
    # However well two tools fit, a tie between them is at best an even chance.
    return 1 / (1 + math.exp(-min(odds, _STEEPEST * evidence.lead)))
