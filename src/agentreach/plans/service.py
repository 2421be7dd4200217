"""The entry point for running plans."""

import asyncio
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import TypeVar

from agentreach.access.checks import Checks
from agentreach.access.grants import Grants
from agentreach.arguments.stage import admit
from agentreach.core.adapter import Environment
from agentreach.core.builtin_names import RUN_PLAN
from agentreach.core.call import HOLD_ASKED_FOR, Call, Proceed
from agentreach.core.caveats import merged
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, StoreError
from agentreach.core.fingerprints import canonical
from agentreach.core.outcome import Outcome, StepReport
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.idempotency.replay import KEY_USED, UNDELIVERED, key_reused, overtaken
from agentreach.idempotency.table import JournalTable
from agentreach.plans.adapter import PlanAdapter, PlanSettings, bind_input
from agentreach.plans.plan import Origin, Plan, first_asked
from agentreach.plans.resume import Around, PausedPlans
from agentreach.plans.runner import Runner
from agentreach.plans.steps import Step, ends, parse
from agentreach.plans.table import PlanTable
from agentreach.plans.validation import Checker
from agentreach.plans.values import Caveats
from agentreach.registry.registry import Registry
from agentreach.results.replays import replayed
from agentreach.results.service import Results
from agentreach.results.store import check_name
from agentreach.storage.store import Store
from agentreach.util.cohorts import in_cohort
from agentreach.util.threads import INLINE_BYTES, run_in_thread

T = TypeVar("T")


def tool_of_own(spec: ToolSpec, environment: Environment, timeout: float, *, reads: bool = False) -> Tool:
    """Returns a tool for a call that only makes other calls, which the stages that guard, word and audit it need."""
    return Tool(
        name=spec.name,
        wire_name=spec.name,
        spec=spec,
        adapter=PlanAdapter(PlanSettings(steps=[]), environment),
        effect="read" if reads else "write",
        idempotency="safe" if reads else "none",
        timeout=timeout,
    )


class PlanTools:
    """Makes the tool of a plan's own call. Plans with the same ids and tools share one, and what is derived from it."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._cached = lru_cache(256)(self._make)

    def attach(self, call: Call, steps: list[Step], tools: Mapping[str, Tool]) -> None:
        """Gives a plan's own call its tool.

        The tool is a read only if every step is a read. Its view shows the final steps' results as their own tools
        would.
        """
        ids, last = tuple([step.id for step in steps]), tuple([step.id for step in ends(steps) if step.id in tools])
        call.tool, call.resolved = self._cached(call.name, ids, last, tuple(tools.items())), True
        mask_as(call, tools)

    def _make(self, name: str, ids: tuple[str, ...], last: tuple[str, ...], used: tuple[tuple[str, Tool], ...]) -> Tool:
        tools = dict(used)
        specs = {id: tools[id].spec for id in last}
        drop = [f"$.{id}" for id in ids if id not in specs]
        drop += [pattern for id, spec in specs.items() for pattern in _beneath(id, spec.drop)]
        keep = [pattern for id, spec in specs.items() for pattern in _beneath(id, spec.keep) or [f"$.{id}"]]
        budgets = [spec.budget for spec in specs.values() if spec.budget]
        shown = ToolSpec(
            name=name,
            drop=drop,
            keep=keep if any(spec.keep for spec in specs.values()) else [],
            budget=sum(budgets) if specs and len(budgets) == len(specs) else None,
        )
        reads = len(tools) == len(ids) and all(tool.effect == "read" for tool in tools.values())
        return tool_of_own(shown, self._environment, sum(tool.timeout for tool in tools.values()), reads=reads)


def fingerprint(call: Call, steps: list[Step], tools: Mapping[str, Tool]) -> str:
    """Gives a hash that is the same for identical plans, however their steps name tools and spell arguments."""
    spelled = [
        [step.id, tool.name, canonical(tool, step.arguments), sorted(step.after)]
        if (tool := tools.get(step.id))
        else step
        for step in steps
    ]
    return call.caller.fingerprint(call.name, spelled)


def mask_as(call: Call, tools: Mapping[str, Tool]) -> None:
    """Applies the steps' masks to the plan's audit row, which has their arguments even if the steps never run."""
    if masking := {tool.name for tool in tools.values() if tool.spec.mask}:
        call.masked_as = sorted(masking)


async def _over_plan(call: Call, work: Callable[[], T]) -> T:
    """Runs work that goes through the whole plan, in a thread if the plan is large."""
    return work() if call.size < INLINE_BYTES else await run_in_thread(work, heavy=True)


def _beneath(id: str, patterns: list[str]) -> list[str]:
    return [f"$.{id}{pattern[1:]}" if pattern.startswith("$.") else pattern for pattern in patterns]


_FROM_A_SENTENCE = "the call was made from a sentence, and is not a read"


class Plans:
    """Checks, previews and runs plans, and answers the repeat of a stored plan without running the plan again."""

    def __init__(
        self,
        store: Store,
        run: Proceed,
        around: Around,
        registry: Registry,
        grants: Grants,
        checks: Checks,
        results: Results,
        environment: Environment,
    ) -> None:
        self._clock = store.clock
        self._around = around
        self._registry = registry
        self._tools = PlanTools(environment)
        self._table = PlanTable(store)
        self._journal = JournalTable(store)
        self._checker = Checker(registry, grants, checks, results)
        self._results = results
        self._runner = Runner(store, run, registry, self._table, results)
        self.paused = PausedPlans(store, self._table, self._runner, around, self._resolve)

    async def run(self, call: Call) -> Outcome:
        """Runs the plan in the call's arguments `steps`, `preview` and `parallel`, and returns the plan's outcome.

        A plan that writes is journalled as one write.
        """
        try:
            admit(call)
            if call.options.save_as is not None:
                check_name(call.caller, call.options.save_as)
            # The steps alone identify a plan, so a repeat is recognised whichever way it asks for them to run.
            preview, parallel = call.arguments.pop("preview", False), call.arguments.pop("parallel", False)
            if not isinstance(parallel, bool):
                raise CallError("invalid_params", "`parallel` must be true or false.")
            steps = await _over_plan(call, partial(parse, call.arguments.get("steps")))
        except CallError as error:
            return await self._refuse(call, error)
        except asyncio.CancelledError as error:
            call.arguments = {}
            return await self._refuse(call, error)
        try:
            tools = await self._checker.tools(call, steps)
        except (StoreError, asyncio.CancelledError) as error:
            # Without the tools, their masks are unknown.
            call.arguments = {}
            return await self._refuse(call, error)
        if preview:
            mask_as(call, tools)
            return await self._around(call, lambda _: self._preview(call, steps, tools))
        try:
            await _over_plan(call, partial(self._tools.attach, call, steps, tools))
            call.stands_for = await _over_plan(call, partial(fingerprint, call, steps, tools))
        except asyncio.CancelledError as error:
            mask_as(call, tools)
            return await self._refuse(call, error)
        once = call.tool.effect != "read" or bool(call.options.idempotency_key)
        outcome = await self._around(call, lambda _: self._start(call, steps, tools, {}, {}, parallel), once=once)
        outcome.version = None
        return outcome

    async def run_saved(self, call: Call, saved: list[JsonObject], parallel: bool) -> Outcome:
        """Runs the steps of a plan that is saved as a tool, with the call's arguments as the plan's `input`."""
        declared = call.tool.spec.input.get("properties", {})
        own = {name: each["default"] for name, each in declared.items() if isinstance(each, dict) and "default" in each}
        steps = parse(saved)
        given, caveats = await bind_input(
            steps, own | call.arguments, call.caveats, partial(self._results.compute, call)
        )
        mask_as(call, tools := await self._checker.tools(call, steps))
        return await self._start(call, steps, tools, given, caveats, parallel)

    async def _start(
        self, call: Call, steps: list[Step], tools: dict[str, Tool], given: JsonObject, caveats: Caveats, parallel: bool
    ) -> Outcome:
        """Checks the steps, and runs them as far as they can go without a person."""
        origin = Origin.of(call)
        if earlier := await self.earlier(call, origin):
            return earlier
        if question := await self._checker.check(call, steps, tools, given, caveats):
            return question
        writes = [id for id, tool in tools.items() if tool.effect != "read"]
        reason = call.hold_reason or (_FROM_A_SENTENCE if call.route == "ask" else None)
        if call.options.hold and call.name == RUN_PLAN:
            reason = reason or HOLD_ASKED_FOR
        plan = Plan(
            call.trace_id, origin, steps, given, _unrun(steps), writes, reason, caveats=caveats, ordered=not parallel
        )
        if parallel:
            call.record.facts["parallel"] = True
        return await in_cohort(call, partial(self.paused.run_new, plan=plan))

    async def _refuse(self, call: Call, error: BaseException) -> Outcome:
        async def fail(_: Call) -> Outcome:
            raise error

        return await self._around(call, fail)

    async def earlier(self, call: Call, origin: Origin) -> Outcome | None:
        """Returns the outcome of the stored plan that this call repeats, or None.

        The journal forgets a call that is held, but a paused plan has already run steps that a repeat must not run
        again.
        """
        asked = first_asked(call)
        if origin.key:
            row = await self._table.by_key(asked)
        elif origin.fingerprint and call.tool.effect != "read":
            row = await self._table.find_identical(asked)
        else:
            return None
        if row is None:
            return None
        if not asked.has_fingerprint(row.fingerprint):
            raise key_reused()
        # A plan that waits for an account needs a new link, or can go on by now.
        retried = await self.paused.retry(row.id, undelivered=False)
        await self._table.set_undelivered(row.id, False)
        seconds, is_over = self._clock.now() - row.changed, row.state == "ended"
        if is_over and not origin.key and await self._journal.is_overtaken(asked, row.id, row.saved_ns):
            call.hold_reason = overtaken(seconds)
            return None
        outcome = self.paused.outcome(plan := await self.paused.load(row.id))
        is_paused = outcome.approval or outcome.auth
        why = "This is how it stands." if is_paused else KEY_USED if origin.key else UNDELIVERED
        call.replay_of = row.id
        if retried and not is_paused:
            return outcome
        call.caveats.insert(0, replayed(outcome, seconds, why, what=plan.kind))
        return outcome

    async def _preview(self, call: Call, steps: list[Step], tools: dict[str, Tool]) -> Outcome:
        call.record.facts["preview"] = True
        caveats: Caveats = {}
        if question := await self._checker.check(call, steps, tools, {}, caveats):
            return question
        call.caveats = merged(*caveats.values())
        shown = [{"id": step.id, "tool": step.tool, "arguments": step.arguments, "after": step.after} for step in steps]
        data = {"steps": shown, "effects": {id: tool.effect for id, tool in tools.items()}}
        return Outcome(data=data, text="The plan passes its checks. Nothing was run.", steps=[*_unrun(steps).values()])

    async def _resolve(self, call: Call, plan: Plan) -> None:
        tools = await self._checker.tools(call, plan.steps)
        self._tools.attach(call, plan.steps if call.name == RUN_PLAN else [], tools)
        if call.name != RUN_PLAN:
            call.tool = self._registry.named(call.name) or call.tool


def _unrun(steps: list[Step]) -> dict[str, StepReport]:
    return {step.id: StepReport(step.id, step.tool) for step in steps}
