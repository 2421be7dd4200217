"""Joins a list of stages into one callable."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from agentreach.core.call import Call, Check, Proceed, Stage
from agentreach.core.outcome import Outcome

F = TypeVar("F", bound=Callable[..., Any])

Step = Stage | tuple[Check, ...] | None
"""A stage, some checks, or None in the place of a stage that is not needed."""


def chain(steps: Sequence[Step], last: Proceed) -> Proceed:
    """Returns a callable that takes a call through each of `steps` in order, and then to `last`."""
    for step in reversed(steps):
        if step:
            last = _checked(step, last) if isinstance(step, tuple) else _linked(step, last)
    return last


def _linked(stage: Stage, rest: Proceed) -> Proceed:
    run = _bound(stage)
    return lambda call: run(call, rest)


def _checked(checks: tuple[Check, ...], rest: Proceed) -> Proceed:
    checks = tuple(map(_bound, checks))

    def run(call: Call) -> Awaitable[Outcome]:
        for check in checks:
            check(call)
        return rest(call)

    return run


def _bound(step: F) -> F:
    """Returns a callable instance's `__call__` method, which Python calls faster than it calls the instance."""
    return step if hasattr(step, "__name__") else step.__call__  # type: ignore[operator]
