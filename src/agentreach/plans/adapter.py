"""A plan that is saved as a tool. Its steps run as the caller's own calls, so it grants nothing by itself.

In a saved plan, `input` names the tool's own arguments. Its result is that of the one step that no other takes, or a
map of them if there are several. Its effect is its steps' strongest. The caller needs a grant for the plan and for
every step, and approval is asked at the step that needs it. Timeouts, retries, masks, caches and fallbacks belong on
the steps' tools. To let its writes run together, write `plan: {parallel: true, steps: [...]}`.

As a step of another plan, an agent or a saved plan that ran in part has `executed: yes`.
"""

from agentreach.config.origin import Misplaced
from agentreach.core import codec
from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Footprint
from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.plans.steps import Step, parse, source
from agentreach.plans.values import Caveats, Compute, part_of, query_of
from agentreach.results import references
from agentreach.text import paths
from agentreach.util.schema_paths import shape_at

INPUT = "input"

_OF_STEPS = frozenset({"timeout", "retry", "mask", "fallback", "cache", "idempotency", "task"})


class PlanSettings(AdapterSettings):
    shorthand = "steps"

    steps: list[JsonObject]
    """Each has `id`, `tool` and `arguments`. `{$from: input.NAME}` is one of this tool's own arguments."""
    parallel: bool = False
    """Lets writes overlap and overtake each other, so that a step waits only for the steps that it depends on."""

    def footprint(self) -> Footprint:
        return Footprint(local=False)


class PlanAdapter(Adapter[PlanSettings]):
    """Runs a saved plan as a tool, with the tool's arguments available to the steps as `input`."""

    Settings = PlanSettings

    def __init__(self, settings: PlanSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        self.calls = [str(step.get("tool")) for step in settings.steps]

    def check(self, spec: ToolSpec) -> None:
        """Refuses invalid steps, and settings that belong on the steps' own tools."""
        for key in sorted(_OF_STEPS):
            if getattr(spec, key) != ToolSpec.model_fields[key].get_default(call_default_factory=True):
                raise Misplaced(f"a plan has no `{key}` of its own. Set it on the steps' tools", key)
        try:
            steps = parse(self.settings.steps)
        except CallError as error:
            raise Misplaced(error.message, "plan", "steps") from None
        for index, step in enumerate(steps):
            try:
                _check_step(step, [INPUT, *(each.id for each in steps)], spec.input)
            except (CallError, ConfigError) as error:
                raise Misplaced(str(error), "plan", "steps", index) from None

    async def call(self, call: Call) -> Outcome:
        """Runs the plan with the call's arguments. A plan that is a step of itself is refused."""
        call.deadline.pause()  # Each step has its own.
        outer = call.parent
        while outer:
            if outer.name in (call.tool.name, call.tool.wire_name):
                raise CallError("conflict", f"{call.tool.name} is a step of itself. Tell the operator.")
            outer = outer.parent
        return await self.environment.run_plan(call, self.settings.steps, self.settings.parallel)


def _check_step(step: Step, names: list[str], schema: JsonObject) -> None:
    if step.id == INPUT:
        raise ConfigError(f"'{INPUT}' names the tool's own arguments, so a step needs another id")
    for reference in references.found_in(step.arguments):
        name, _ = source(reference)
        path = paths.parse(query_of(reference).path or "")
        if name not in names:
            raise ConfigError(f"'{name}' is neither a step nor `{INPUT}`. {suggest(name, names)}")
        if name == INPUT and path and not schema.get("additionalProperties"):
            known = shape_at(schema, []).get("properties", {})
            if path[0] not in list(known):
                raise ConfigError(f"the tool has no argument '{path[0]}'. {suggest(str(path[0]), known)}")


async def bind_input(
    steps: list[Step], arguments: JsonObject, of_arguments: list[Caveat], compute: Compute
) -> tuple[JsonObject, Caveats]:
    """Gives the values and caveats of the references to `input`. A step goes without an argument that was left out."""
    given: JsonObject = {}
    caveats: Caveats = {}
    for step in steps:
        kept = dict(step.arguments)
        for reference in references.found_in(step.arguments):
            name, path = source(reference)
            if name != INPUT:
                continue
            digest = codec.digest(reference)
            if paths.reaches(arguments, paths.parse(path)):
                given[digest], own = await part_of(arguments, reference, compute)
                caveats[digest] = [*of_arguments, *own]
            else:
                given[digest] = None
                kept = {key: value for key, value in kept.items() if value is not reference}
        step.arguments = kept
    return given, caveats
