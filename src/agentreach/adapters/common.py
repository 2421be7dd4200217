"""The outcome of a large answer, made without holding up other calls.

What adapters with connections of their own do around sending.

What an HTTP status says of the request.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any

from agentreach.core.call import Call
from agentreach.core.errors import Busy, CallError, ConfigError, Declined, Interrupted
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.util.large_json import encode_in_chunks
from agentreach.util.threads import run_outside_deadline


async def outcome_in_thread(call: Call, make: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Also encodes its data, which the pipeline would do on the loop, not knowing how large that is."""

    def made() -> Outcome:
        outcome = make(*arguments)
        # The pipeline meets this again, and reports it.
        with suppress(RecursionError, ValueError):
            outcome.payload(encode_in_chunks)
        return outcome

    return await run_outside_deadline(call, made)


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


def failure_of(status: int, message: str, retry_after: str | None) -> CallError:
    if status >= 500:
        return Interrupted(message, retry_after=_seconds(retry_after))
    return Busy(message, retry_after=_seconds(retry_after)) if status in (408, 429) else Declined(message)


def _seconds(value: str | None) -> float | None:
    """Of Retry-After, from a count of them or from an HTTP date."""
    value = (value or "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time())
    return None
