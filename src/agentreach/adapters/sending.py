"""What adapters with connections of their own do around sending."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from agentreach.core.call import Call
from agentreach.core.errors import ConfigError, Declined
from agentreach.core.spec import ToolSpec


class Unauthenticated(Declined):
    """The back end would not take the credential."""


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


def check_key_is_sent(spec: ToolSpec, used: Collection[str]) -> None:
    """For protocols without headers. A keyed write is retried, which is safe only if the back end gets the key."""
    if spec.idempotency == "key" and spec.idempotency_key.argument not in used:
        raise ConfigError(
            "no header can carry `idempotency: key` here. Name an argument in `idempotency_key.argument`, and use it."
        )
