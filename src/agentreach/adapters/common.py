"""Helpers that adapters share for sending a call and for reporting how it ended."""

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
    """Builds the outcome of a large response in a thread, so that other calls are not held up.

    The data is encoded in that thread too. The pipeline does not know its size, and would encode it on the event loop.

    Args:
        call: The call that the response answers.
        make: The blocking function that builds the outcome.
        *arguments: The arguments for `make`.
    """

    def made() -> Outcome:
        outcome = make(*arguments)
        # The pipeline gets the same error when it encodes the data, and reports it then.
        with suppress(RecursionError, ValueError):
            outcome.payload(encode_in_chunks)
        return outcome

    return await run_outside_deadline(call, made)


class Unauthenticated(Declined):
    """The back end rejected the credential."""


@contextmanager
def still_unsent(call: Call) -> Iterator[None]:
    """Marks a call as not yet sent while the adapter connects or signs in.

    A timeout inside the block is then known to have had no effect, unless an earlier attempt reached the back end.
    """
    call.sent = any(attempt.error != "tool_offline" for attempt in call.attempts)
    yield
    call.sent = True


def call_headers(call: Call) -> dict[str, str]:
    """Returns the headers that carry a call's idempotency key and trace context."""
    headers = {}
    if call.upstream_key and not (placement := call.tool.spec.idempotency_key).argument:
        headers[placement.header.lower()] = call.upstream_key
    if parent := call.traceparent:
        headers["traceparent"] = parent
    return headers


def check_key_is_sent(spec: ToolSpec, used: Collection[str]) -> None:
    """Checks that a tool on a protocol without headers passes its idempotency key as an argument.

    A write with a key is retried, which is safe only if the back end gets the key.

    Args:
        spec: The tool's settings.
        used: The names of the arguments that the adapter sends.

    Raises:
        ConfigError: The tool has `idempotency: key`, and the key would not be sent.
    """
    if spec.idempotency == "key" and spec.idempotency_key.argument not in used:
        raise ConfigError(
            "no header can carry `idempotency: key` here. Name an argument in `idempotency_key.argument`, and use it."
        )


def failure_of(status: int, message: str, retry_after: str | None) -> CallError:
    """Returns the error for a failed HTTP status. The error's class says whether the request may have run.

    Args:
        status: The HTTP status code.
        message: The error's message.
        retry_after: The value of the Retry-After header, if the response has that header.
    """
    if status >= 500:
        return Interrupted(message, retry_after=_seconds(retry_after))
    return Busy(message, retry_after=_seconds(retry_after)) if status in (408, 429) else Declined(message)


def _seconds(value: str | None) -> float | None:
    """Parses a Retry-After header, which holds either a number of seconds or an HTTP date."""
    value = (value or "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time())
    return None
