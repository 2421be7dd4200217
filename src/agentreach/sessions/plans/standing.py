"""The tool that a plan's own call is a call to, for the stages that guard, word and record it."""

from collections.abc import Mapping

from agentreach.core import codec
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.fingerprints import canonical
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.sessions.plans.adapter import PlanAdapter, PlanSettings
from agentreach.sessions.plans.steps import Step, ends


def stand_in(call: Call, steps: list[Step], tools: Mapping[str, Tool], environment: Environment) -> None:
    """Its effect is what the steps' is, and its view shows the plan's ends as their own tools would."""
    last = {step.id: tools[step.id].spec for step in ends(steps) if step.id in tools}
    drop = [f"$.{step.id}" for step in steps if step.id not in last]
    drop += [pattern for id, spec in last.items() for pattern in _beneath(id, spec.drop)]
    keep = [pattern for id, spec in last.items() for pattern in _beneath(id, spec.keep) or [f"$.{id}"]]
    budgets = [spec.budget for spec in last.values() if spec.budget]
    spec = ToolSpec(
        name=call.name,
        drop=drop,
        keep=keep if any(spec.keep for spec in last.values()) else [],
        budget=sum(budgets) if last and len(budgets) == len(last) else None,
    )
    reads = len(tools) == len(steps) and all(tool.effect == "read" for tool in tools.values())
    call.resolved = True
    call.tool = Tool(
        name=call.name,
        wire_name=call.name,
        spec=spec,
        adapter=PlanAdapter(PlanSettings(steps=[]), environment),
        effect="read" if reads else "write",
        idempotency="safe" if reads else "none",
        timeout=sum(tool.timeout for tool in tools.values()),
    )
    mask_as(call, tools)


def fingerprint(call: Call, steps: list[Step], tools: Mapping[str, Tool]) -> str:
    """Gives a hash that is the same for identical plans, however their steps name tools and spell arguments."""
    spelled = [
        [step.id, tool.name, canonical(tool, step.arguments), sorted(step.after)]
        if (tool := tools.get(step.id))
        else step
        for step in steps
    ]
    return codec.digest([call.caller.scope, call.name, spelled])


def mask_as(call: Call, tools: Mapping[str, Tool]) -> None:
    """The plan's row has its steps' arguments and results, so their masks hold for it, even if they never run."""
    if masking := {tool.name for tool in tools.values() if tool.spec.mask}:
        call.facts["masked_as"] = sorted(masking)


def _beneath(id: str, patterns: list[str]) -> list[str]:
    return [f"$.{id}{pattern[1:]}" if pattern.startswith("$.") else pattern for pattern in patterns]
