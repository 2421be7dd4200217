"""The resolve stage: from the name that was asked for to one version of one tool."""

from collections.abc import Awaitable, Callable

from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Access
from agentreach.core.errors import CallError
from agentreach.core.outcome import Candidate, Outcome
from agentreach.core.tool import Tool
from agentreach.registry.registry import Registry


class Resolve:
    def __init__(self, registry: Registry, access: Access, near: Callable[[Call], Awaitable[list[Candidate]]]) -> None:
        self._registry = registry
        self._access = access
        self._near = near

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = self._granted(call)
        if tool is None or not tool.version or call.version:
            return self._slowly(call, proceed)
        call.tool, call.resolved = tool, True
        return proceed(call)

    def _granted(self, call: Call) -> Tool | None:
        """To an agent, a tool that it was not granted does not exist."""
        tool = self._registry.named(call.name)
        return tool if tool and self._access.allows(call.caller, tool) else None

    async def _slowly(self, call: Call, proceed: Proceed) -> Outcome:
        await self._registry.listed(call.name)
        if tool := self._granted(call):
            await self._registry.number(tool)
            call.tool, call.resolved = tool, True
            if call.version not in (None, tool.version):
                raise CallError("conflict", f"{tool.name} has changed since the call was held. Make the call again.")
            return await proceed(call)
        if self._registry.named(call.name):
            call.facts["not_granted"] = True
        candidates = await self._near(call)
        advice = "Call one of the candidates instead." if candidates else "Search for a tool by what it does."
        outcome = Outcome.failure(CallError("tool_not_found", f"There is no tool named '{call.name[:100]}'. {advice}"))
        outcome.candidates = candidates
        return outcome
