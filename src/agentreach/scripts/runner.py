"""Runs a script: lets its code go on until it waits, makes the calls that it waits for, and gives it the answers.

A paused script has the status `needs_approval` or `needs_auth`, and is stored encrypted. An approval answers with the
script's outcome. A rejection or an expiry ends the script, which cannot catch either. So does a new mask or a withdrawn
grant on a tool whose data the script holds.

The `tool` of a shared approval is `run_code`, and its `arguments` have `calls`: a list of each call's `tool`,
`arguments` and any `reason`. A call that needs another approver, or whose tool has a fallback, waits for a later
approval.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from agentreach.approvals.service import resumed_call
from agentreach.config.settings import ScriptSettings
from agentreach.core import codec, limits
from agentreach.core.builtin_names import READ, RUN_CODE
from agentreach.core.call import HOLD_ASKED_FOR, Call, Proceed
from agentreach.core.caveats import merged
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, needs_extra
from agentreach.core.nesting import provenance_of
from agentreach.core.options import CallOptions
from agentreach.core.outcome import Error, Outcome
from agentreach.core.provenance import Provenance
from agentreach.pipeline import Pipeline
from agentreach.plans.plan import Plan
from agentreach.plans.resume import PausedPlans
from agentreach.plans.runner import Runner
from agentreach.plans.steps import Step
from agentreach.redaction.withheld import texts_in
from agentreach.registry.registry import Registry
from agentreach.results import references
from agentreach.results.service import Results
from agentreach.results.store import Stored
from agentreach.scripts.downloads import keep_download, with_original_bytes
from agentreach.scripts.inputs import note_inputs
from agentreach.scripts.outcomes import outcome_of
from agentreach.scripts.paging import follow_pages
from agentreach.scripts.script import Script, ToolError
from agentreach.scripts.values import as_json
from agentreach.storage.approvals import HeldCall
from agentreach.storage.store import Store
from agentreach.text.plurals import counted
from agentreach.util import large_json
from agentreach.util.threads import INLINE_BYTES, run_in_thread

if TYPE_CHECKING:
    from agentreach.scripts.sandbox import Request, Sandbox

_READS_AT_ONCE = 32
_OUTPUT_BYTES = 16 * 1024 * 1024
_SNAPSHOT_BYTES = 32 * 1024 * 1024
_OPTIONS = {"intent", "pages"}
_USAGE = 'Write `await call("tool_name", {"argument": value})`.'


class ScriptRunner(Runner):
    """Runs scripts. Each of their calls goes through the whole pipeline, as a plan's step does."""

    state = Script

    def __init__(
        self,
        settings: ScriptSettings,
        store: Store,
        pipeline: Pipeline,
        registry: Registry,
        paused: PausedPlans,
        results: Results,
    ) -> None:
        super().__init__(store, pipeline.run, registry, paused.table, results)
        self._settings = settings
        self._pipeline = pipeline
        self._registry = registry
        self._paused = paused
        self._sandbox: Sandbox | None = None

    def sandbox(self) -> Sandbox:
        """Returns the sandbox, or raises ConfigError without the extra. No worker starts before the first script."""
        if self._sandbox is None:
            with needs_extra("code"):
                from agentreach.scripts.sandbox import Sandbox
            self._sandbox = Sandbox(self._settings, self._store.clock)
        return self._sandbox

    async def close(self) -> None:
        """Stops the sandbox's workers."""
        if self._sandbox:
            await self._sandbox.close()

    def outcome(self, plan: Plan) -> Outcome:
        """Returns a script's current state as an outcome."""
        assert isinstance(plan, Script)
        return outcome_of(plan)

    async def recall(self, call: Call, plan: Plan) -> None:
        """Does nothing, since data inside the interpreter cannot be masked again. `advance` checks it instead."""

    async def run_decided(self, plan: Plan, step: Step, decided: Call, work: Proceed) -> Outcome:
        """Runs or refuses a held call. Of calls that were approved together it runs the first, and frees the rest."""
        assert isinstance(plan, Script)
        if not (step.id in plan.together and decided.decision and decided.decision.approved and decided.parent):
            return await _as_plain_json(await work(decided))
        plan.decision = decided.decision
        plan.release()
        return await _as_plain_json(await self._run(self._call_for(decided.parent, plan, step)))

    async def advance(self, call: Call, plan: Plan) -> None:
        """Runs a new or paused script until it ends, or pauses for an approval or an account."""
        assert isinstance(plan, Script)
        call.caveats = merged(call.caveats, *plan.caveats.values())
        try:
            await self._interpret(call, plan)
        except CallError as error:
            if plan.is_paused():
                await self._paused.stop(plan, _blame(plan, error))
            else:
                plan.stop(_blame(plan, error))
        plan.origin = structs.replace(plan.origin, provenance=provenance_of(call))

    async def _interpret(self, call: Call, script: Script) -> None:
        # A running script is stored before each call, and a crash ends it, so its snapshot is left out meanwhile.
        snapshot, script.snapshot = script.snapshot, None
        await self._make_calls(call, script)
        if script.is_paused():
            script.snapshot = snapshot
            return
        if snapshot:
            printed, script.printed = script.printed, ""
            await self._results.recall.require_unchanged(call.caller, provenance_of(call))
            script.printed = printed
        async with self.sandbox().interpreter(call.caller, script, partial(self._add_step, call, script)) as code:
            finished = await (code.restore(snapshot) if snapshot else code.start())
            while finished is None:
                await self._make_calls(call, script)
                if script.is_paused():
                    script.snapshot = _storable(await code.save())
                    return
                await self._note_inputs(call, script)
                answered = [script.trace_of(step) for step in script.waiting()]
                finished = await code.answer(_answers(call, script))
                # Only the sandbox has these results now, and it has a limit of its own.
                for trace_id in answered:
                    call.request_budget().reserve(trace_id, 0)
        if script.awaited:
            line = script.lines[min(script.awaited.values())]
            raise CallError("invalid_params", f"Line {line}: this call was never awaited, so it did not run. {_USAGE}")
        script.output, _ = await self._json(call, finished.value, "The script's result", _OUTPUT_BYTES)

    async def _note_inputs(self, call: Call, script: Script) -> None:
        """Keeps out of the audit log what the code may compute from the answers that it is about to get."""
        lineage, provenance = self._results.lineage, provenance_of(call)
        if lineage.record_masker(provenance):
            await self._results.compute(call, partial(note_inputs, script, provenance, lineage))
            provenance.public = provenance.public | texts_in(call.arguments)

    async def _add_step(self, call: Call, script: Script, request: Request) -> None:
        """Notes a call that the code has made. The call runs once the code waits."""
        where, most = f"Line {request.line}", self._settings.calls
        if len(script.steps) >= most:
            raise CallError(
                "too_large", f"{where}: a script may make {counted(most, 'call', commas=True)}. Split the work."
            )
        call.request_budget().count()
        given = [request.positional, request.keywords]
        (positional, keywords), size = await self._json(call, given, f"{where}: the call", limits.REQUEST_BYTES)
        named = dict(zip(("tool", "arguments"), positional, strict=False))
        named |= {name: keywords.pop(name) for name in ("tool", "arguments") if name in keywords and name not in named}
        name, arguments = named.get("tool"), {} if named.get("arguments") is None else named["arguments"]
        if len(positional) > 2 or keywords.keys() - _OPTIONS or not (type(name) is str and type(arguments) is dict):
            raise CallError("invalid_params", f"{where}: `call` takes a tool's name and a dict. {_USAGE}")
        await self._registry.wait_for_sources(name)
        tool = self._registry.named(name)
        try:
            msgspec.convert(keywords, CallOptions)
        except msgspec.ValidationError as error:
            raise CallError("invalid_params", f"{where}: {error}") from None
        is_read = name == READ or (tool is not None and tool.effect == "read")
        step = script.add(request.id, request.line, name[:1000], arguments, is_read=is_read)
        call.request_budget().reserve((script.id, step.id), size)
        if keywords:
            script.keywords[step.id] = keywords

    async def _json(self, call: Call, value: object, what: str, most: int) -> tuple[Json, int]:
        """Converts a small value on the event loop, and any other in a thread, on the request's time."""
        with suppress(CallError):
            return as_json(value, what, INLINE_BYTES)
        return await self._results.compute(call, partial(as_json, value, what, most))

    async def _make_calls(self, call: Call, script: Script) -> None:
        """Makes the calls that the code waits for, in the order of a plan's steps.

        Neighbouring reads run together, and a write runs alone. A write that fails leaves the later writes unrun.
        """
        waiting, held = script.waiting(), dict[str, HeldCall]()
        writes = {step.id for step in waiting if step.id in script.writes}
        while not (held or script.is_paused()) and (left := _left(script, waiting, writes)):
            steps = [*islice(takewhile(lambda step: step.id not in writes, left), _READS_AT_ONCE)] or left[:1]
            is_write = steps[0].id in writes
            if is_write and call.route != "approval" and not self._pipeline.journal.has_sent(call):
                await self._pipeline.journal(call, _nothing)
            await self.begin(call, script, steps)
            shares = not script.together and (len(steps) > 1 or any(step.id in writes for step in left[1:]))
            making = [self._make_call(call, script, step, held if shares else None) for step in steps]
            await (making[0] if len(making) == 1 else asyncio.gather(*making))
            call.request_budget().count(0)
        if held:
            later = [step for step in _left(script, waiting, writes) if step.id in writes]
            await self._hold_together(call, script, held, later)

    async def _make_call(
        self, call: Call, script: Script, step: Step, held: dict[str, HeldCall] | None, *, only_hold: bool = False
    ) -> Call:
        """Makes a step's call, and returns the call.

        If `held` is given, a call that needs approval is put there, and gets no approval of its own.
        """
        inner = self._call_for(call, script, step)
        inner.held_together = None if held is None else []
        if only_hold:
            inner.options = inner.options.replace(hold=True)
        outcome = await (self._pipeline.around(inner, self._read) if step.tool == READ else self._run(inner))
        if masker := self._results.lineage.record_masker(provenance_of(call)):
            # The code may have these values as literals, under no name that a mask would know.
            private = await run_in_thread(masker.field_values, inner.arguments)
            provenance_of(call).absorb(Provenance(private=private), grants=False)
        if outcome.error and outcome.candidates:
            outcome.error.message += f" Candidates: {', '.join(each.name for each in outcome.candidates)}."
        if held is not None and inner.held_together:
            held[step.id] = inner.held_together[0]
            report = script.reports[step.id]
            report.status, report.trace_id = "needs_approval", outcome.trace_id
        else:
            script.note(step, await _as_plain_json(outcome))
            call.caveats = merged(call.caveats, found) if (found := script.caveats[step.id]) else call.caveats
            if outcome.ok and inner.page and not inner.fell_back:
                follow_pages(call, script, step, inner.page)
        return inner

    def _call_for(self, call: Call, script: Script, step: Step) -> Call:
        index = script.index_of(step)
        if script.decision and step.id in script.together:
            inner = resumed_call(script.together.pop(step.id), script.decision, call.caller.context)
            inner.parent, inner.abandoned = call, False
            inner.on_progress, inner.ask_user = call.on_progress, call.ask_user
        else:
            arguments = with_original_bytes(script, step, self._registry.named(step.tool))
            inner = call.beneath(step.tool, arguments, "script")
            inner.trace_id, inner.position = script.trace_of(step), call.position.step(script.id, index)
            inner.hold_reason = script.launch(step)
            inner.reads_only |= step.id not in script.writes
            if keywords := script.keywords.get(step.id):
                inner.options = inner.options.replace(**keywords)
            if tools := provenance_of(call).tools:
                provenance_of(inner).absorb(Provenance(dict(tools)), grants=False)
            if provenance_of(call).withheld:
                public = texts_in(step.arguments) & script.public
                provenance_of(inner).absorb(Provenance(withheld=True, public=public), grants=False)
        inner.record.facts |= {"step": step.id, "line": script.lines[index]}
        return inner

    async def _read(self, call: Call) -> Outcome:
        """Reads a stored result whole, with any query. The script has no need of pages."""
        await self._pipeline.rate_limit.count_read(call)
        options = {name: value for name, value in call.arguments.items() if value is not None}
        if not isinstance(handle := options.pop("handle", None), str):
            raise CallError("invalid_params", f"{READ} needs `handle`, which is a result's handle or name.")
        loaded: dict[str, Stored] = {}
        found = await self._results.fetch(call, options | {references.KEY: handle}, loaded)
        call.received(found.size)
        provenance_of(call).absorb(found.provenance, grants=True)
        whole = None if options else loaded.get(handle)
        file = whole.provenance.file if whole and whole.provenance else None
        return Outcome(data=found.value, caveats=found.caveats, file=file)

    async def _hold_together(self, call: Call, script: Script, held: dict[str, HeldCall], later: list[Step]) -> None:
        """Asks for one approval of the calls that are held and of the writes that wait behind them.

        Each of those writes goes through the pipeline as far as the approval stage, so the approver sees its final
        arguments. The first write that cannot share the decision ends the group, and is made again in its turn.
        """
        first = next(step for step in script.waiting() if step.id in held)
        role, room = held[first.id].approver, limits.REQUEST_BYTES

        def may_share(each: HeldCall) -> bool:
            return each.approver == role or (each.approver is None and each.reason == HOLD_ASKED_FOR)

        for step in later:
            # A fallback would get an approval of its own, which could be given out of turn.
            if room < 0 or ((tool := self._registry.named(step.tool)) and tool.spec.fallback):
                break
            room -= (await self._make_call(call, script, step, held, only_hold=True)).size
            if script.reports[step.id].auth:
                script.put_back(step)
            if not (step.id in held and may_share(held[step.id])):
                break
        for step in script.waiting():
            if step.id in held and may_share(held[step.id]):
                script.together[step.id] = held[step.id]
            elif step.id in held:
                script.put_back(step)
        script.decision = None
        asking = _call_to_hold(call, [*script.together.values()])
        outcome = await self._pipeline.around(asking, partial(self._pipeline.approval.hold_for, held[first.id]))
        if outcome.error:
            raise CallError(outcome.error.code, outcome.error.message, retry_after=outcome.error.retry_after)
        script.reports[first.id].approval = outcome.approval


def _call_to_hold(call: Call, members: list[HeldCall]) -> Call:
    """Returns the one call that an approver decides on, whose arguments list the calls that are held together."""
    calls = [
        {"tool": each.tool, "arguments": each.arguments}
        | ({} if each.reason == HOLD_ASKED_FOR else {"reason": each.reason})
        for each in members
    ]
    asking = call.beneath(RUN_CODE, {"calls": calls}, "script")
    asking.trace_id, asking.position = f"{members[0].trace_id}.together", members[0].plan_position()
    asking.caveats = merged(*(each.caveats for each in members))
    asking.size = len(codec.encode(calls))
    for source in filter(None, [call.provenance, *(each.provenance for each in members)]):
        provenance_of(asking).absorb(source, grants=False)
    provenance_of(asking).public |= {"calls", "tool", "arguments", "reason", *(each.tool for each in members)}
    return asking


def _left(script: Script, waiting: list[Step], writes: set[str]) -> list[Step]:
    """Returns the waiting steps that have yet to run, without the writes that come after a failed write."""
    left, has_failed = [], False
    for step in waiting:
        status = script.reports[step.id].status
        if status == "not_run" and not (has_failed and step.id in writes):
            left.append(step)
        has_failed |= status == "error" and step.id in writes
    return left


def _answers(call: Call, script: Script) -> dict[int, Json | ToolError]:
    """Takes the results and errors of the steps that the code waits for, which the script then no longer keeps."""
    answers: dict[int, Json | ToolError] = {}
    for id, step in zip(script.awaited, script.waiting(), strict=True):
        report = script.reports[step.id]
        if report.status == "ok":
            keep_download(script, step)
            answers[id] = script.results.pop(step.id)
        elif report.error:
            answers[id] = ToolError(f"{report.error.code}: {report.error.message}")
        else:
            answers[id] = ToolError("conflict: Not run, because an earlier write that was made with it failed.")
        if script.media.pop(step.id, None):
            script.warnings.append(f"Step '{step.id}': its images and other media are left out. Call it by itself.")
        step.arguments = {}
        call.request_budget().reserve((script.id, step.id), 0)
    script.awaited, script.together = {}, {}
    return answers


async def _as_plain_json(outcome: Outcome) -> Outcome:
    """Replaces an outcome's data with its decoded JSON, since a Python tool may return any object that has one."""
    if outcome.ok and outcome.data is not None:
        payload, decode = outcome.payload(), large_json.decode
        data = decode(payload) if len(payload) < large_json.SMALL else await run_in_thread(decode, payload, heavy=True)
        return structs.replace(outcome, data=data)
    return outcome


def _blame(script: Script, error: CallError) -> Error:
    """Returns a script's error. A ToolError that the code did not catch keeps the code of the call that failed."""
    failures = (report.error for report in reversed(script.reports.values()) if report.error)
    cause = next((each for each in failures if f"ToolError: {each.code}: " in error.message), error)
    return Error(cause.code, error.message, retry_after=cause.retry_after)


def _storable(snapshot: bytes) -> bytes:
    if len(snapshot) > _SNAPSHOT_BYTES:
        message = (
            f"A script can pause only while it holds under {_SNAPSHOT_BYTES:,} bytes. Delete what it is done with."
        )
        raise CallError("too_large", message)
    return snapshot


async def _nothing(call: Call) -> Outcome:
    return Outcome()
