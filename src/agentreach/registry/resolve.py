"""The resolve stage: from the name that was asked for to one version of one tool."""

from collections.abc import Awaitable, Callable

from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Access
from agentreach.core.errors import CallError
from agentreach.core.fingerprints import canonical
from agentreach.core.lifecycle import Rollout
from agentreach.core.outcome import Candidate, Outcome
from agentreach.core.tool import Tool
from agentreach.registry.choice import drawn
from agentreach.registry.registry import Registry


class Resolve:
    def __init__(self, registry: Registry, access: Access, near: Callable[[Call], Awaitable[list[Candidate]]]) -> None:
        self._registry = registry
        self._choice = registry.choice
        self._retirement = registry.retirement
        self._access = access
        self._near = near

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = self._granted(call, call.name)
        if tool is None or not tool.version or call.version or not self._choice.is_plain(call, tool):
            return self._slowly(call, proceed)
        return self._run(call, tool, proceed)

    def _run(self, call: Call, tool: Tool, proceed: Proceed) -> Awaitable[Outcome]:
        call.tool, call.resolved = tool, True
        return self._retirement.counted(call, proceed) if tool.adapter in self._retirement.calls else proceed(call)

    def _granted(self, call: Call, name: str) -> Tool | None:
        """To an agent, a tool that it was not granted does not exist."""
        tool = self._registry.named(name)
        return tool if tool and self._access.allows(call.caller, tool) else None

    async def _slowly(self, call: Call, proceed: Proceed) -> Outcome:
        call.mark("resolve")
        await self._registry.listed(call.name)
        while tool := self._granted(call, call.name):
            chosen = await self._choose(call, tool)
            # It may have been replaced meanwhile, and its adapter closed.
            if self._registry.named(call.name) is tool:
                call.mark("gate")
                return await self._run(call, chosen, proceed)
        if self._registry.named(call.name):
            call.facts["not_granted"] = True
        candidates = await self._near(call)
        advice = "Call one of the candidates instead." if candidates else "Search for a tool by what it does."
        outcome = Outcome.failure(CallError("tool_not_found", f"There is no tool named '{call.name[:100]}'. {advice}"))
        outcome.candidates = candidates
        return outcome

    async def _choose(self, call: Call, tool: Tool) -> Tool:
        await self._registry.versions.number([tool])
        if rollout := self._choice.rollout(tool):
            call.facts["rollout"] = tool.name
        if call.version:
            if approved := await self._choice.approved(call, tool, call.version):
                return approved
            call.tool, call.resolved = tool, True
            raise CallError("conflict", f"{tool.name} has changed since the call was held. Make the call again.")
        if rollout and (other := self._other_provider(call, tool, rollout)):
            await self._registry.versions.number([tool := other])
        return await self._choice.served(call, tool)

    def _other_provider(self, call: Call, tool: Tool, rollout: Rollout) -> Tool | None:
        other = self._granted(call, rollout.tool) if rollout.tool and call.route != "fallback" else None
        if other is None or (tool.effect == "read" and other.effect != "read"):
            return None
        # A repeated write must meet the provider that has its first attempt on record.
        repeatable = call.idempotency_key or (tool.effect != "read" and [canonical(tool, call.arguments)])
        if not drawn(rollout, tool.name, call.caller.scope if call.caller.session else repeatable, call.intent):
            return None
        return other if tool.effect != "read" or self._registry.online(other) else None
