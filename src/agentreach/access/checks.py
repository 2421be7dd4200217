"""The stage that checks a call's arguments, in a thread whenever the caller could make that slow."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from agentreach.access.conditions import may_apply, may_backtrack
from agentreach.access.grants import constrain
from agentreach.arguments.stage import Arguments
from agentreach.core import json_schema, limits
from agentreach.core.call import Call, Proceed, Stage
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.util.threads import INLINE_BYTES, run_in_thread

T = TypeVar("T")

_REPAIRED_INLINE_BYTES = 512
"""Repair takes several microseconds for each byte, which is far longer than validation does."""


class Checks:
    """Validates and repairs a call's arguments, and then checks them against the grants' constraints.

    Args:
        arguments: Validates and repairs.
        query_timeout: The setting of that name, which raises the time for checks if it is longer than their own.
    """

    def __init__(self, arguments: Arguments, query_timeout: float) -> None:
        self.arguments = arguments
        self._seconds = max(query_timeout, limits.CHECK_SECONDS)

    def of(self, tool: Tool) -> Stage:
        """Returns the stage for one tool. It needs the grants that the grant stage found, and sets `call.grant`."""
        return self._in_thread if _may_backtrack(tool) else self._inline_if_quick

    def is_quick(self, call: Call, size: int) -> bool:
        """Says whether so many bytes of arguments can be repaired and checked on the event loop.

        The call needs its tool and the grants that the grant stage found.
        """
        return size < _REPAIRED_INLINE_BYTES and not (call.tool.derived(_may_backtrack) or _grants_may_backtrack(call))

    def compute(self, call: Call, work: Callable[[], T]) -> Awaitable[T]:
        """Runs a check in a thread, on the time of the call's request."""
        return call.request_budget().run(partial(run_in_thread, heavy=True), self._seconds, work)

    def _inline_if_quick(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if call.size >= INLINE_BYTES or _grants_may_backtrack(call):
            return self._in_thread(call, proceed)
        if not self.arguments.pass_untouched(call):
            # A plan's steps start together, so even small repairs would add up.
            if call.size >= _REPAIRED_INLINE_BYTES or call.parent:
                return self._in_thread(call, proceed)
            self.arguments(call)
        constrain(call)
        return proceed(call)

    async def _in_thread(self, call: Call, proceed: Proceed) -> Outcome:
        await self.compute(call, partial(self._check, call))
        return await proceed(call)

    def _check(self, call: Call) -> None:
        self.arguments(call)
        constrain(call)
        # Later stages need these on the event loop, and find them ready.
        for rule in (call.grant.confirm, call.tool.spec.confirm):
            if isinstance(rule, dict):
                call.confirm_applies = may_apply(rule, call)
                break
        if call.tool.effect != "read" or call.tool.spec.cache:
            call.fingerprint()


def _may_backtrack(tool: Tool) -> bool:
    return json_schema.may_backtrack(tool.spec.input) or may_backtrack(tool.spec.confirm)


def _grants_may_backtrack(call: Call) -> bool:
    for grant in call.allowance.grants:
        if (grant.where or grant.confirm) and (may_backtrack(grant.where) or may_backtrack(grant.confirm)):
            return True
    return False
