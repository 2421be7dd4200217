"""Joining stages into one callable."""

from collections.abc import Awaitable, Sequence
from time import perf_counter_ns

from agentreach.core.call import Call, Check, Proceed, Stage
from agentreach.core.outcome import Outcome

Step = tuple[str | None, Stage]
"""A stage, and the name under which the audit times it and the unnamed stages after it."""


def chain(steps: Sequence[Step], last: Proceed) -> Proceed:
    for name, stage in reversed(steps):
        last = _link(name, stage, last)
    return last


def _link(name: str | None, stage: Stage, rest: Proceed) -> Proceed:
    # A bound method is called faster than an instance is.
    run: Stage = stage if hasattr(stage, "__name__") else stage.__call__  # type: ignore[operator]
    if name is None:
        return lambda call: run(call, rest)

    def marked(call: Call) -> Awaitable[Outcome]:
        call.marks.append((name, perf_counter_ns()))
        return run(call, rest)

    return marked


def timed(name: str, last: Proceed) -> Proceed:
    def marked(call: Call) -> Awaitable[Outcome]:
        call.marks.append((name, perf_counter_ns()))
        return last(call)

    return marked


def checks(*checks: Check) -> Stage:
    def stage(call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        for check in checks:
            check(call)
        return proceed(call)

    return stage
