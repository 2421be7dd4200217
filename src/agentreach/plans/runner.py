"""Runs the steps whose turn has come, until each has ended, is held, or waits behind a held step."""

import asyncio
from collections.abc import Awaitable, Mapping
from functools import partial
from typing import Any

from msgspec import structs

from agentreach.core.call import Call, Proceed
from agentreach.core.caveats import inherited, merged
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.nesting import provenance_of
from agentreach.core.outcome import Error, Outcome
from agentreach.core.provenance import Provenance
from agentreach.core.tool import Catalog
from agentreach.plans.order import Schedule
from agentreach.plans.outcomes import outcome_of
from agentreach.plans.plan import Plan
from agentreach.plans.steps import Step, source
from agentreach.plans.table import PlanTable, State
from agentreach.plans.values import Compute, filled, is_empty, part_of
from agentreach.redaction.outcomes import VALUES_MASKED
from agentreach.results import references
from agentreach.results.service import Results
from agentreach.storage.step_records import StepRecords
from agentreach.storage.store import Store
from agentreach.util import large_json
from agentreach.util.threads import INLINE_BYTES


class Runner:
    """Runs a plan's steps, each as a call of its own through the whole pipeline."""

    state: type[Plan] = Plan
    """What a stored run of this kind is read back as."""

    def __init__(self, store: Store, run: Proceed, catalog: Catalog, table: PlanTable, results: Results) -> None:
        self._store = store
        self._results = results
        self._run = run
        self._catalog = catalog
        self._table = table

    def outcome(self, plan: Plan) -> Outcome:
        """Returns a plan's current state as an outcome."""
        return outcome_of(plan)

    async def run_decided(self, plan: Plan, step: Step, decided: Call, work: Proceed) -> Outcome:
        """Returns the outcome of a held step that has been decided. `work` runs or refuses the `decided` call."""
        return await work(decided)

    async def advance(self, call: Call, plan: Plan) -> None:
        """Runs steps until no more can start. `call` is the plan's own call.

        A plan is stored only from its first held step on, since until then nothing could resume the plan.
        """
        running: dict[asyncio.Task[Outcome], Step] = {}
        schedule = Schedule(plan)
        large: list[Step] = []
        try:
            while (ready := schedule.ready()) or running:
                await self.begin(call, plan, ready)
                for step, outcome in await self._next_ended(call, plan, ready, running):
                    plan.note(step, outcome)
                    if outcome.ok and step.id not in plan.writes and len(outcome.payload()) > large_json.SMALL:
                        large.append(step)
                if exceeded := call.request_budget().exceeded:
                    await _give_up_reads(plan, running, large, exceeded)
        finally:
            for task in running:
                task.cancel()
            if running:
                await asyncio.gather(*running, return_exceptions=True)

    async def _next_ended(
        self, call: Call, plan: Plan, ready: list[Step], running: dict[asyncio.Task[Outcome], Step]
    ) -> list[tuple[Step, Outcome]]:
        """Starts the ready steps, and waits until any step ends. A step that runs alone needs no task."""
        if len(ready) == 1 and not running:
            return [(ready[0], await self._step(call, plan, ready[0]))]
        running |= {asyncio.create_task(self._step(call, plan, step)): step for step in ready}
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        return [(running.pop(task), task.result()) for task in done]

    async def begin(self, call: Call, plan: Plan, steps: list[Step]) -> None:
        """Records that these steps are about to run."""
        if plan.origin.provenance is not provenance_of(call):
            plan.origin = structs.replace(plan.origin, provenance=call.provenance)
        for step in steps:
            report = plan.reports[step.id]
            report.status, report.approval, report.trace_id = "running", None, plan.trace_of(step)
        if plan.stored or plan.held():
            await self.save(plan, "running")
        call.step_records = call.step_records or StepRecords(self._store)
        if plan.writes and any(step.id in plan.writes for step in steps):
            await call.step_records.commit()
            call.sent = True

    def save(self, plan: Plan, state: State) -> Awaitable[None]:
        """Stores the plan in this state, with the earliest deadline of the steps that wait."""
        plan.stored = True
        deadlines = [approval.expires_at.timestamp() for approval in plan.held()]
        deadline = min([*deadlines, plan.connect_by] if plan.unconnected() else deadlines, default=0)
        origin = plan.origin
        return self._table.save(
            plan.id,
            plan,
            state,
            deadline=deadline,
            key=origin.key,
            fingerprint=origin.fingerprint,
            scope=origin.callers()[0].scope,
        )

    async def _step(self, call: Call, plan: Plan, step: Step) -> Outcome:
        inner = call.beneath(step.tool, step.arguments, "plan")
        try:
            call.request_budget().count()
            if taken := references.found_in(step.arguments):
                await self._fill(inner, call, plan)
        except CallError as error:
            return Outcome.failure(error)
        if taken and (empty := self._empty(step, inner.arguments)):
            message = f"It was not run, since the reference for {', '.join(empty)} led to an empty value."
            outcome = Outcome.failure(CallError("invalid_params", message))
            outcome.missing = empty
            return outcome
        inner.trace_id, inner.record.facts["step"] = plan.trace_of(step), step.id
        inner.position, inner.hold_reason = call.position.step(plan.id, plan.index_of(step)), plan.launch(step)
        if taken:
            await self._note_sources(inner, call, plan, taken)
        return await self._run(inner)

    async def _fill(self, inner: Call, call: Call, plan: Plan) -> None:
        """Replaces the references in the arguments of a step's call, which gets the caveats of their values."""
        compute, is_large = partial(self._results.compute, call), call.size >= INLINE_BYTES
        arguments: Any
        arguments, inner.caveats = await filled(
            inner.arguments, plan.results, plan.given, plan.caveats, compute, is_large=is_large, files=plan.files
        )
        inner.arguments = arguments

    async def _note_sources(self, inner: Call, call: Call, plan: Plan, taken: list[JsonObject]) -> None:
        """Has the masks of the results that a step's call takes from apply to the call's record."""
        lineage, compute = self._results.lineage, partial(self._results.compute, call)
        provenance_of(inner).absorb(Provenance(provenance_of(call).tools), grants=False)
        for reference in taken if lineage.record_masker(provenance_of(call)) else ():
            if (name := source(reference)[0]) in plan.results:
                await lineage.take(inner, call, plan.results[name], partial(_selected, reference, compute))

    async def recall(self, call: Call, plan: Plan) -> None:
        """Applies the present masks and grants to the results that a stored plan holds, before it goes on."""
        for id, stored in list(plan.results.items()):
            report = plan.reports[id]
            try:
                now = await self._results.recall.value(call.caller, report.tool, stored)
                if id in plan.media:
                    plan.media[id] = await self._results.recall.value(call.caller, report.tool, plan.media[id])
            except CallError as error:
                del plan.results[id]
                plan.media.pop(id, None)
                report.status, report.error = "error", Error(error.code, error.message, report.executed)
                continue
            if now is not stored:
                plan.results[id] = now
                plan.files.pop(id, None)
                plan.caveats[id] = merged(plan.caveats.get(id, ()), inherited([VALUES_MASKED], f"Step '{id}'"))
        ran = self._results.lineage.of_tools(plan.reports[id].tool for id in plan.results)
        provenance_of(call).tools |= ran.tools

    def _empty(self, step: Step, arguments: object) -> list[str]:
        tool = self._catalog.named(step.tool)
        if not (tool and isinstance(arguments, Mapping)):
            return []
        blank = [name for name in tool.spec.input.get("required", ()) if is_empty(arguments.get(name, True))]
        return [name for name in blank if references.found_in(step.arguments.get(name, step.arguments))]


async def _give_up_reads(plan: Plan, running: dict[asyncio.Task[Outcome], Step], large: list[Step], why: str) -> None:
    """Stops the running reads of a plan that is past its budget, and lets go of the large results of its other reads.

    A write that has begun runs to its end and keeps its result, since unlike a read it cannot be made again.
    """
    reads = {task: running.pop(task) for task, step in list(running.items()) if step.id not in plan.writes}
    for task in reads:
        task.cancel()
    await asyncio.gather(*reads, return_exceptions=True)
    for step in [*reads.values(), *large]:
        ran = plan.results.pop(step.id, None) is not None
        plan.media.pop(step.id, None)
        outcome = Outcome.failure(CallError("too_large", why, executed="yes" if ran else "unknown"))
        outcome.trace_id = plan.trace_of(step)
        plan.note(step, outcome)
    large.clear()


async def _selected(reference: JsonObject, compute: Compute, value: Json) -> Json:
    return (await part_of(value, reference, compute))[0]
