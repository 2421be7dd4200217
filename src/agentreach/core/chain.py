"""Joining stages into one callable."""

from collections.abc import Awaitable, Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, TypeVar

from agentreach.core.call import Call, Check, Proceed, Stage
from agentreach.core.outcome import Outcome

F = TypeVar("F", bound=Callable[..., Any])

Step = Stage | tuple[Check, ...] | None
"""A stage, some checks, or the place of a stage that is not needed."""


def chain(steps: Sequence[Step], last: Proceed) -> Proceed:
    for step in reversed(steps):
        if step:
            last = _checked(step, last) if isinstance(step, tuple) else _linked(step, last)
    return last


def _linked(stage: Stage, rest: Proceed) -> Proceed:
    """A copy of the stage whose last parameter defaults to `rest`. A wrapper would add a frame to every stage."""
    run = _bound(stage)
    function = run.__func__ if isinstance(run, MethodType) else run
    if not isinstance(function, FunctionType) or function.__defaults__ or function.__kwdefaults__:
        return lambda call: run(call, rest)
    copy = FunctionType(function.__code__, function.__globals__, None, (rest,), function.__closure__)
    return MethodType(copy, run.__self__) if isinstance(run, MethodType) else copy


def _checked(checks: tuple[Check, ...], rest: Proceed) -> Proceed:
    checks = tuple(map(_bound, checks))

    def run(call: Call) -> Awaitable[Outcome]:
        for check in checks:
            check(call)
        return rest(call)

    return run


def _bound(step: F) -> F:
    """A bound method is called faster than an instance is."""
    return step if hasattr(step, "__name__") else step.__call__  # type: ignore[operator]
