"""The retry stage. What may be sent again depends on what the tool does, and on how far the request got.

With no connection within 4 s, or a certificate that is not trusted, an HTTP request did not execute and is always
retried. After a 408 or a 429 it did not execute, and is retried after `Retry-After` if its `idempotency` is `safe` or
`key`. After any other 4xx it did not execute, and is never retried. After a 5xx or a link that broke after sending, its
outcome is unknown, and it is retried if it is `safe` or `key`. After an envelope's error code it executed, and is never
retried.
"""

import random

from agentreach.core.call import Call, Proceed
from agentreach.core.clock import Clock
from agentreach.core.errors import CallError, Unreachable
from agentreach.core.outcome import Outcome


class Retry:
    """The stage that tries a call again after an outage, with exponential backoff, within the call's deadline.

    A write is tried again only if it is idempotent or never reached the back end. The stage needs `call.deadline`, and
    sets nothing.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        retries, failure = 0, None
        while True:
            try:
                return await proceed(call)
            except CallError as error:
                if failure and error.code == "circuit_open":
                    # Our own attempts opened the breaker; their cause says more.
                    raise failure from None
                wait = _wait_before_retry(call, error, retries)
                if wait is None:
                    raise
                retries, failure = retries + 1, error
            call.mark("retry")
            await self._clock.sleep(wait)


def _wait_before_retry(call: Call, error: CallError, retries: int) -> float | None:
    """Returns the seconds to wait before the next attempt, or None if there must be no further attempt."""
    policy = call.tool.spec.retry
    repeatable = call.tool.idempotency != "none" or isinstance(error, Unreachable)
    if not (error.outage and repeatable and retries < policy.times):
        return None
    wait: float = max(error.retry_after or 0, policy.backoff * 2**retries * random.uniform(0.75, 1.25))
    return wait if wait < call.deadline.remaining() else None
