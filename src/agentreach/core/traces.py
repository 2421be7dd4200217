"""The trace that a request arrived with. Doors set it, and every call made for that request continues it."""

import re
from contextvars import ContextVar

incoming: ContextVar[str | None] = ContextVar("traceparent", default=None)

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?")


def continue_trace(traceparent: object) -> None:
    """For the rest of this task. What is not a W3C `traceparent` counts as none, since it would be sent on."""
    found = _TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None
    incoming.set(found and f"00-{found[1]}")
