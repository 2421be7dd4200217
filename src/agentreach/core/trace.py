"""Tracing: how a call's trace id follows from the call above it, and the W3C trace that a request arrived with."""

import re
from contextvars import ContextVar

from agentreach.core.call import Call
from agentreach.core.nesting import above
from agentreach.core.position import DETACHED


def attach(call: Call) -> str | None:
    """Places a new call beneath the call that it is made for or within, if there is one.

    Returns:
        What the new call's trace id must begin with.
    """
    if not (outer := above(call)):
        return None
    if not (call.parent or call.caller.frame):
        return outer.trace_id + DETACHED
    call.position = outer.position.inside()
    return outer.trace_id


def step_trace(plan_id: str, index: int) -> str:
    """Returns the trace id of a plan's step."""
    return f"{plan_id}.step{index + 1}"


incoming: ContextVar[str | None] = ContextVar("traceparent", default=None)
"""The trace that the current request arrived with. Every call made for the request continues that trace."""

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?")


def continue_trace(traceparent: object) -> None:
    """Sets `incoming` for the rest of this task. A malformed value is dropped, since back ends would be sent it."""
    found = _TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None
    incoming.set(found and f"00-{found[1]}")


TRACING_SDK = "opentelemetry.sdk.trace"
"""Until this module is imported, no span can be recorded, so Reach makes none."""
