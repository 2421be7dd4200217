"""Cohort scheduling: under load, calls pass each part of their path together, instead of each running on alone.

A processor's caches and branch predictor hold about a thousand bytecodes' worth of the interpreter, and run longer code
at half the speed or less. A whole call is several times that long. So at a few points on its path, a call yields to the
calls behind it, which then run the same code while it is warm. Without load there is nobody to yield to, and nothing
yields.
"""

from collections.abc import Awaitable, Generator
from types import coroutine

from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome


class Load:
    """Whether this process has many calls under way. Group commit notices that, and sets it."""

    is_high = False


load = Load()


@coroutine
def yield_to_other_calls() -> Generator[None, None, None]:
    """Lets the other calls catch up, as `asyncio.sleep(0)` does but in one frame instead of two."""
    yield


def in_cohort(call: Call, proceed: Proceed) -> Awaitable[Outcome]:
    """The stage that yields on a call's way down and on its way up, if the load is high. It needs and sets nothing."""
    return _between_yields(call, proceed) if load.is_high else proceed(call)


async def _between_yields(call: Call, proceed: Proceed) -> Outcome:
    await yield_to_other_calls()
    outcome = await proceed(call)
    await yield_to_other_calls()
    return outcome
