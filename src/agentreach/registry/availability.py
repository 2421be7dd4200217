"""The availability stage: an offline tool fails at once, and a deprecated one says so."""

from collections.abc import Awaitable
from functools import partial

from agentreach.core.call import Call, Proceed, Stage
from agentreach.core.clock import Clock
from agentreach.core.errors import Unreachable
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.registry.health import Health


class Availability:
    def __init__(self, health: Health, clock: Clock, fallbacks: Stage) -> None:
        """The fallback is taken from here, so that nobody is asked to approve a call that cannot run."""
        self._health = health
        self._clock = clock
        self._fallbacks = fallbacks

    def concerns(self, tool: Tool) -> bool:
        return tool.spec.deprecate_after is not None or self._health.can_fail(tool)

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = call.tool
        if (since := tool.spec.deprecate_after) and self._clock.now() > since.timestamp():
            call.warnings.append(f"{tool.name} is deprecated since {since:%Y-%m-%d}, and may be withdrawn.")
        if fault := self._health.fault(tool):
            return self._fallbacks(call, partial(_refuse, fault))
        return proceed(call)


async def _refuse(fault: str, call: Call) -> Outcome:
    call.outage = True
    raise Unreachable(f"{call.tool.wire_name} is offline: {fault}. Use another tool, or try again later.")
