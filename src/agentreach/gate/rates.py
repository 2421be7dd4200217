"""The rate limit stage."""

import math
from collections.abc import Awaitable, Mapping
from typing import Protocol

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError
from agentreach.core.model import Window
from agentreach.core.outcome import Outcome
from agentreach.gate.grants import Grants


class Counters(Protocol):
    async def take(self, limits: Mapping[str, Window]) -> tuple[str, float] | None: ...


class RateLimit:
    def __init__(self, grants: Grants, counters: Counters) -> None:
        self._grants = grants
        self._counters = counters

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        agent = self._grants.agents.get(call.caller.agent or "")
        limited = call.grant.rate or call.tool.spec.rate or (agent and (agent.rate or agent.session_rate))
        # An approved call was counted when it was held.
        return self._count(call, proceed) if limited and not call.decision else proceed(call)

    async def _count(self, call: Call, proceed: Proceed) -> Outcome:
        call.mark("limits")
        name = call.caller.agent
        agent = self._grants.agents.get(name or "")
        rates = {
            f"tool {call.tool.name}": call.tool.spec.rate,
            f"grant {codec.digest([name, call.grant.tools, call.grant.tags])}": call.grant.rate,
            f"agent {name}": agent.rate if agent else None,
            f"session {call.caller.scope}": agent.session_rate if agent else None,
        }
        limits = {f"{key} {rate}": rate for key, rate in rates.items() if rate}
        if full := await self._counters.take(limits):
            key, wait = full
            message = (
                f"The {key.split()[0]}'s limit of {limits[key]} is used up. Try again in {math.ceil(wait)} seconds."
            )
            raise CallError("rate_limited", message, retry_after=wait)
        return await proceed(call)
