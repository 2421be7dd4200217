"""What adapters with connections of their own do around sending."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentreach.core.call import Call


@contextmanager
def still_unsent(call: Call) -> Iterator[None]:
    """For connecting and signing in: a timeout in this block leaves no doubt about the call itself."""
    call.sent = any(attempt.error != "tool_offline" for attempt in call.attempts)
    yield
    call.sent = True


def labels(call: Call) -> dict[str, str]:
    """The headers that carry a call's idempotency key and trace."""
    headers = {}
    if call.upstream_key and not (placement := call.tool.spec.idempotency_key).argument:
        headers[placement.header.lower()] = call.upstream_key
    if parent := call.facts.get("traceparent"):
        headers["traceparent"] = parent
    return headers
