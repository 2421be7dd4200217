"""The pipeline stages that find the tool for a call, and check that the tool is available."""

from collections.abc import Awaitable, Callable
from functools import partial

from agentreach.core.call import Call, Proceed, Stage
from agentreach.core.caller import Access
from agentreach.core.clock import Clock
from agentreach.core.errors import CallError, Unreachable
from agentreach.core.fingerprints import canonical
from agentreach.core.outcome import Candidate, Outcome
from agentreach.core.spec import Rollout
from agentreach.core.tool import Tool
from agentreach.registry.health import Health
from agentreach.registry.outages import explain, missing_sources
from agentreach.registry.registry import Registry
from agentreach.registry.rollout import in_share


class Resolve:
    """The stage that turns the requested name into one version of one tool.

    It needs the call's name and caller, and sets `call.tool` and `call.resolved`. A name that is unknown, or not
    granted to the caller, ends the call with `tool_not_found` and a list of similar tools.
    """

    def __init__(self, registry: Registry, access: Access, near: Callable[[Call], Awaitable[list[Candidate]]]) -> None:
        self._registry = registry
        self._selector = registry.selector
        self._retirement = registry.retirement
        self._access = access
        self._near = near

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = self._granted(call, call.name)
        if tool is None or not tool.version or call.version or not self._selector.is_plain(call, tool):
            return self._resolve_slow_path(call, proceed)
        return self._run(call, tool, proceed)

    def _run(self, call: Call, tool: Tool, proceed: Proceed) -> Awaitable[Outcome]:
        call.tool, call.resolved = tool, True
        return self._retirement.counted(call, proceed) if tool.adapter in self._retirement.calls else proceed(call)

    def _granted(self, call: Call, name: str) -> Tool | None:
        """Returns the named tool if the caller may use it. To an agent, a tool without a grant does not exist."""
        tool = self._registry.named(name)
        return tool if tool and self._access.allows(call.caller, tool) else None

    async def _resolve_slow_path(self, call: Call, proceed: Proceed) -> Outcome:
        """Resolves a call that may have to wait for a source, or to read a version or pin from the store."""
        call.mark("resolve")
        await self._registry.wait_for_sources(call.name)
        for feed in missing_sources(self._registry, self._access, call.caller, call.name):
            await feed.tried.wait()
        while tool := self._granted(call, call.name):
            chosen = await self._choose(call, tool)
            # The tool may have been replaced during the wait, and its adapter closed.
            if self._registry.named(call.name) is tool:
                call.mark("gate")
                return await self._run(call, chosen, proceed)
        if self._registry.named(call.name):
            call.record.facts["not_granted"] = True
        elif missing := missing_sources(self._registry, self._access, call.caller, call.name):
            for source in (feed.adapter for feed in missing):
                if source.waits_for_account and call.caller.user:
                    await source.environment.accounts().account(call.caller, source.waits_for_account)
            return Outcome.failure(Unreachable("\n".join(map(explain, missing))))
        await self._access.prepare(call.caller)
        candidates = await self._near(call)
        advice = (
            "Call a candidate only if it does what you meant." if candidates else "Search for a tool by what it does."
        )
        outcome = Outcome.failure(CallError("tool_not_found", f"There is no tool named '{call.name[:100]}'. {advice}"))
        outcome.candidates = candidates
        return outcome

    async def _choose(self, call: Call, tool: Tool) -> Tool:
        await self._registry.versions.number([tool])
        if rollout := self._selector.rollout(tool):
            call.record.facts["rollout"] = tool.name
        if call.version:
            if approved := await self._selector.approved(call, tool, call.version):
                return approved
            call.tool, call.resolved = tool, True
            raise CallError("conflict", f"{tool.name} has changed since the call was held. Make the call again.")
        if rollout and (other := self._other_provider(call, tool, rollout)):
            await self._registry.versions.number([tool := other])
        return await self._selector.served(call, tool)

    def _other_provider(self, call: Call, tool: Tool, rollout: Rollout) -> Tool | None:
        """Returns the other tool of a rollout between two tools, if this call falls in that tool's share."""
        other = self._granted(call, rollout.tool) if rollout.tool and call.route != "fallback" else None
        if other is None or (tool.effect == "read" and other.effect != "read"):
            return None
        # A repeated write must meet the provider that has its first attempt on record.
        repeatable = call.options.idempotency_key or (tool.effect != "read" and [canonical(tool, call.arguments)])
        if not in_share(
            rollout, tool.name, call.caller.scope if call.caller.session else repeatable, call.options.intent
        ):
            return None
        return other if tool.effect != "read" or self._registry.online(other) else None


class Availability:
    """The stage that fails a call to an offline tool at once, and warns of a deprecated tool.

    It needs `call.tool`. It adds to `call.warnings`, and sets `call.outage` when the tool is offline.
    """

    def __init__(self, health: Health, clock: Clock, fallbacks: Stage) -> None:
        """Takes the fallback stage, which runs from here so that nobody is asked to approve a call that cannot run."""
        self._health = health
        self._clock = clock
        self._fallbacks = fallbacks

    def concerns(self, tool: Tool) -> bool:
        """Returns whether this tool's calls need the stage."""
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
