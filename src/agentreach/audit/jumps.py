"""Whether a tool is doing much worse than it used to."""

import math
from typing import Literal

from msgspec import Struct

from agentreach.storage.figures import Counts, microseconds_at

_FEWEST_RECENT = 10
_FEWEST_PAST = 30
_SLOWER = 2
_NOTICEABLE_MILLISECONDS = 20
_MORE_ERRORS = 0.05
_STANDARD_ERRORS = 3


class Jump(Struct):
    tool: str
    kind: Literal["latency", "errors"]
    before: float
    """The geometric mean in milliseconds, or the share of calls that the back end failed."""
    now: float


def jumps_of(tool: str, recent: Counts, past: Counts) -> list[Jump]:
    if recent.ran < _FEWEST_RECENT or past.ran < _FEWEST_PAST:
        return []
    found = []
    before, now = _milliseconds(past), _milliseconds(recent)
    if now >= max(before * _SLOWER, before + _NOTICEABLE_MILLISECONDS):
        found.append(Jump(tool, "latency", before, now))
    before, now = _faults(past), _faults(recent)
    # The usual test of two proportions, so that one failure among a few calls raises no alarm.
    pooled = _faults(Counts.total([past, recent]))
    noise = math.sqrt(pooled * (1 - pooled) * (1 / past.ran + 1 / recent.ran))
    if now - before >= max(_MORE_ERRORS, _STANDARD_ERRORS * noise) and recent.ran - recent.ok > 2:
        found.append(Jump(tool, "errors", before, now))
    return found


def _milliseconds(counts: Counts) -> float:
    return microseconds_at(counts.buckets / counts.ran + 0.5) / 1000


def _faults(counts: Counts) -> float:
    return 1 - counts.ok / counts.ran
