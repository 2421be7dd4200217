"""A call's place in plans, which its trace id carries.

The trace that a request arrived with. Interfaces set it, and every call made for that request continues it.
"""

import re
from contextvars import ContextVar

from agentreach.core.call import Call
from agentreach.core.nesting import above

_MARK = re.compile(r"\.step(\d+)")
_ASIDE = ".aside"
"""Marks a call that a tool makes through a session that it was not lent. No plan above it waits for such a call."""
_OWN = re.compile(r"\.step\d+(\.approval)*$")


def stem(call: Call) -> str | None:
    """What the call's trace id begins with, if it is made for or within another."""
    if not (outer := above(call)):
        return None
    return outer.trace_id if call.parent or call.caller.frame else outer.trace_id + _ASIDE


def step_trace(plan_id: str, index: int) -> str:
    return f"{plan_id}.step{index + 1}"


def is_step(trace_id: str) -> bool:
    """Whether a call is itself a step, as opposed to one that a step's tool or fallback makes."""
    return bool(_OWN.search(trace_id))


def places(trace_id: str) -> list[tuple[str, int]]:
    """The plans that a call is within, outermost first: each one's id, and the step's index in it."""
    marks = _MARK.finditer(trace_id, trace_id.rfind(_ASIDE) + 1)
    return [(trace_id[: mark.start()], int(mark[1]) - 1) for mark in marks]


incoming: ContextVar[str | None] = ContextVar("traceparent", default=None)

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?")


def continue_trace(traceparent: object) -> None:
    """For the rest of this task. What is not a W3C `traceparent` counts as none, since it would be sent on."""
    found = _TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None
    incoming.set(found and f"00-{found[1]}")
