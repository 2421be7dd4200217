"""A call's position in the plans above it, by which an approval finds the plans that wait for the call."""

import re
from typing import Self

from msgspec import Struct

DETACHED = ".aside"
"""In a trace id, marks a call that a tool makes through a session other than its own. No plan waits for such a call."""

_STEP = re.compile(r"\.step(\d+)")
_ENDS_IN_STEP = re.compile(r"\.step\d+(\.approval)*$")


class PlanPosition(Struct, frozen=True):
    """The plan steps that a call is within."""

    steps: tuple[tuple[str, int], ...] = ()
    """Each plan's id and the index of its step, outermost first."""
    is_step: bool = False
    """Whether the call is itself the innermost step, and not a call that the step's tool or fallback makes."""

    def step(self, plan_id: str, index: int) -> "PlanPosition":
        """Returns the position of a step of the plan that runs at this position."""
        return PlanPosition((*self.steps, (plan_id, index)), is_step=True)

    def inside(self) -> "PlanPosition":
        """Returns the position of any other call that is made for the call at this position."""
        return PlanPosition(self.steps)

    @classmethod
    def from_trace_id(cls, trace_id: str) -> Self:
        """Recovers the position of a call that version 0.1 stored, which recorded positions only in trace ids."""
        found = _STEP.finditer(trace_id, trace_id.rfind(DETACHED) + 1)
        steps = tuple((trace_id[: step.start()], int(step[1]) - 1) for step in found)
        return cls(steps, bool(_ENDS_IN_STEP.search(trace_id)))


OUTSIDE_PLANS = PlanPosition()
