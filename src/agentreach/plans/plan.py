"""A plan: its steps, the references between the steps, its state while it runs, and its outcome."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentreach.core import codec, limits
from agentreach.core.builtin_names import RUN_PLAN
from agentreach.core.call import Call
from agentreach.core.caveats import Caveat, inherited, merged, messages
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Executed
from agentreach.core.outcome import Approval, Error, Outcome, StepReport
from agentreach.core.snapshot import CallSnapshot
from agentreach.core.trace import step_trace
from agentreach.idempotency.table import key_digest
from agentreach.results import references
from agentreach.results.query.options import Query
from agentreach.results.query.select import select
from agentreach.results.service import caveats_of
from agentreach.text import paths
from agentreach.util.threads import run_in_thread

_ID = re.compile(r"[\w-]{1,64}")
_EXAMPLE = '[{"id":"a","tool":"…","arguments":{}},{"id":"b","tool":"…","arguments":{"x":{"$from":"a.field"}}}]'


class Step(Struct, forbid_unknown_fields=True):
    """One tool call in a plan, as the caller wrote it."""

    tool: str
    id: str = ""
    arguments: JsonObject = {}
    after: list[str] = []
    """The steps that must succeed first. `parse` adds those that the arguments refer to."""


def parse(given: Json) -> list[Step]:
    """Reads a plan's steps, gives each an id, and adds the dependencies that the steps' references imply.

    Raises:
        CallError: The steps are malformed, too many, or depend on each other in a cycle.
    """
    if isinstance(given, list) and len(given) > limits.PLAN_STEPS:
        raise CallError("too_large", f"A plan has at most {limits.PLAN_STEPS} steps. Split it.")
    if isinstance(given, list):
        given = [_without_nulls(step) for step in given]
    try:
        steps = msgspec.convert(given, list[Step])
    except msgspec.ValidationError as error:
        raise _invalid(f"The steps are not valid: {str(error)[:300]}. Write them as {_EXAMPLE}.") from None
    if not steps:
        raise _invalid(f"The plan has no steps. Write them as {_EXAMPLE}.")
    ids: set[str] = set()
    for number, step in enumerate(steps, 1):
        step.id = step.id or f"step{number}"
        if not _ID.fullmatch(step.id):
            raise _invalid(f"'{step.id[:100]}' cannot be a step's id. Use up to 64 letters, digits, _ and -.")
        if step.id in ids:
            raise _invalid(f"Two steps have the id '{step.id}'. Give each its own.")
        ids.add(step.id)
    for step in steps:
        if unknown := set(step.after) - ids:
            raise _invalid(f"Step '{step.id}' is to run after '{min(unknown)[:100]}', which is not a step.")
        step.after = list(dict.fromkeys([*step.after, *(name for name in sources(step.arguments) if name in ids)]))
    try:
        TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except CycleError as error:
        raise _invalid(f"The steps wait for each other in a cycle: {' -> '.join(error.args[1])}. Break it.") from None
    return steps


def source(reference: JsonObject) -> tuple[str, str]:
    """Returns the name that a reference starts from, and the reference's path from there."""
    return references.split(reference[references.KEY])


def sources(value: Json) -> list[str]:
    """Returns the names that the references in a value start from."""
    return [source(reference)[0] for reference in references.found_in(value)]


def ends(steps: list[Step]) -> list[Step]:
    """Returns the steps whose results no other step takes. These results are what the plan is run for."""
    taken = {name for step in steps for name in sources(step.arguments)}
    return [step for step in steps if step.id not in taken]


def _without_nulls(step: Json) -> Json:
    """Drops a step's null keys, since models and typed clients write null for a key that they leave out."""
    return {key: value for key, value in step.items() if value is not None} if isinstance(step, dict) else step


def _invalid(message: str) -> CallError:
    return CallError("invalid_params", message)


_QUERY_SECONDS = 5.0

Caveats = dict[str, list[Caveat]]
"""The caveats of a plan's values: a result's by its step's id, and a given value's by its reference's digest."""


def query_of(reference: JsonObject) -> Query:
    """Returns a reference as a query, whose `path` leads all the way from the named value."""
    name, path = source(reference)
    query = Query.of({key: value for key, value in reference.items() if key != references.KEY} | {"handle": name})
    query.path = paths.join(path, query.path or "").removeprefix(".") or None
    return query


async def part_of(value: Json, reference: JsonObject) -> tuple[Json, list[Caveat]]:
    """Gives the part of a value that a reference selects, and the caveats of the reference's own query."""
    name, path = source(reference)
    if len(reference) == 1 and not (path and isinstance(value, str)):
        notes: list[str] = []
        part = paths.follow(value, paths.parse(path), f"'{name}'", notes)
        return part, inherited([Caveat("query", note) for note in notes], references.label(reference))
    selection = await run_in_thread(select, value, query_of(reference), _QUERY_SECONDS)
    return selection.data, inherited(caveats_of(selection), references.label(reference))


async def filled(value: Json, results: JsonObject, given: JsonObject, caveats: Caveats) -> tuple[Json, list[Caveat]]:
    """Gives a copy of `value` with its references replaced, and the caveats of the data that took their place."""
    taken: list[Caveat] = []

    async def fetch(reference: JsonObject) -> Json:
        name, _ = source(reference)
        if name not in results:
            digest = codec.digest(reference)
            taken.extend(caveats.get(digest, ()))
            return given[digest]
        part, own = await part_of(results[name], reference)
        taken.extend([*caveats.get(name, ()), *own])
        return part

    return await references.resolve(value, fetch), merged(taken)


def is_empty(value: Json) -> bool:
    """Says whether a value is null or empty text."""
    return value is None or value == ""


def about(step: Step, error: CallError) -> CallError:
    """Returns an error that blames a step, and says that nothing was run."""
    return CallError(error.code, f"Nothing was run, because of step '{step.id}': {error.message}")


def first_asked(call: Call) -> Call:
    """Gives the call that a repeat would name: this one, or the call whose fallback it is."""
    while call.route == "fallback" and call.parent:
        call = call.parent
    return call


class Origin(CallSnapshot, frozen=True, kw_only=True):
    """The call that started a plan."""

    name: str
    reads_only: bool
    key: str | None
    fingerprint: str | None
    """None for a plan within another call, since no call can be a repeat of such a plan."""

    @classmethod
    def of(cls, call: Call) -> Self:
        """Takes a snapshot of the call that starts a plan."""
        who, asked = call.caller, first_asked(call)
        return cls.freeze(
            call,
            name=call.tool.name,
            # A resumed plan has no running tool above it to impose this.
            reads_only=call.reads_only or bool(who.frame and who.frame.call.tool.effect == "read"),
            # The plan is found by the digest of its key, and a resumed plan is no repeat of the first call.
            idempotency_key=None,
            key=key_digest(asked, asked.options.idempotency_key) if asked.options.idempotency_key else None,
            fingerprint=None if asked.parent else asked.fingerprint(),
        )


class Plan(Struct):
    """The state of a running plan, with everything that another process needs to continue the plan."""

    id: str
    """The trace id of the call that started it."""
    origin: Origin
    steps: list[Step]
    given: JsonObject
    """What the references to anything but steps stood for at the start, by each reference's digest."""
    reports: dict[str, StepReport]
    writes: list[str]
    """The steps that are not reads."""
    hold_reason: str | None
    """Why every step in `writes` needs approval, whatever the rule of the step's own tool."""
    results: JsonObject = {}
    media: dict[str, list[JsonObject]] = {}
    warnings: list[str] = []
    """The steps' warnings that are not caveats."""
    caveats: Caveats = {}
    missing: list[str] = []
    unsure: list[str] = []
    """Steps whose result is that of a call which their tool left held, and the steps that took such a result."""
    stopped: Error | None = None
    """What ended the whole plan: a rejection, an expiry or a crash."""
    view: tuple[str, str | None] | None = None
    """The text and handle of the plan's latest outcome, for whoever asks later."""
    stored: bool = False
    ordered: bool = False
    """Whether writes keep their listed order. Otherwise a step waits only for the steps in its `after`."""

    def trace_of(self, step: Step) -> str:
        """Returns a step's trace id."""
        return step_trace(self.id, self.steps.index(step))

    def held(self) -> list[Approval]:
        """Returns the steps' pending approvals.

        The approvals that the host may decide come first, so that an approval for an operator does not hide them.
        """
        waiting = [report.approval for report in self.reports.values() if report.approval]
        return sorted(waiting, key=lambda approval: approval.approver is not None)

    def launch(self, step: Step) -> str | None:
        """Notes that a step is about to run, and gives any reason why the plan needs it approved."""
        taken = next((name for name in sources(step.arguments) if name in self.unsure), None)
        if taken:
            self.unsure.append(step.id)
        doubt = taken and f"it takes the result of step '{taken}', which comes from work that was left unfinished"
        return (self.hold_reason or doubt) if step.id in self.writes else None

    def note(self, step: Step, outcome: Outcome) -> None:
        """Records a step's outcome: its report, result, warnings and caveats."""
        # A step that was held may have run in part, as an agent or a saved plan does. No later refusal undoes that.
        begun = any(each.executed == "yes" for each in (self.reports[step.id], *outcome.steps))
        executed = "yes" if begun and outcome.executed == "no" else outcome.executed
        report = self.reports[step.id] = StepReport(
            step.id, step.tool, "error", executed, outcome.error, outcome.approval, outcome.trace_id
        )
        label, said = f"Step '{step.id}'", messages(outcome.caveats)
        self.warnings += [f"{label}: {warning}" for warning in outcome.warnings if warning not in said]
        self.caveats[step.id] = inherited(outcome.caveats, label)
        self.missing += outcome.missing
        if outcome.ok:
            report.status = "ok"
            self.results[step.id] = outcome.text or None if outcome.data is None else outcome.data
            if outcome.media:
                self.media[step.id] = outcome.media
        elif outcome.approval:
            report.status = "needs_approval"
        elif not outcome.error:
            message = outcome.text or f"It ended as {outcome.status}."
            report.error = Error("invalid_params" if outcome.missing else "upstream_error", message, executed)

    def stop(self, why: Error) -> None:
        """Ends the plan early. Held steps will not run, and running steps get an unknown outcome."""
        self.stopped = why
        for report in self.reports.values():
            if report.approval and report.executed == "yes":
                report.status, report.approval = "error", None
                report.error = Error(why.code, "It ran in part: a call that it left held did not run.", "yes")
            elif report.approval:
                report.status, report.approval = "not_run", None
            elif report.status == "running":
                report.status, report.executed = "error", "unknown"
                report.error = Error("outcome_unknown", "It was under way, and may have taken effect.", "unknown")


_CAUSE_LENGTH = 600


def outcome_of(plan: Plan) -> Outcome:
    """Returns a plan's current state as an outcome, which says exactly which steps ran."""
    reports = [replace(report) for report in plan.reports.values()]
    outcome = Outcome(steps=reports, warnings=list(plan.warnings), trace_id=plan.id, tool=plan.origin.name)
    outcome.add_caveats(caveat for id in plan.reports for caveat in plan.caveats.get(id, ()))
    failed = [report for report in reports if report.error]
    causes = [f"Step '{each.id}' failed: {each.error.message[:_CAUSE_LENGTH]}" for each in failed if each.error]
    if held := plan.held():
        outcome.status, outcome.approval = "needs_approval", held[0]
        asks = [f"{each.tool} needs approval {each.id}, because {each.reason}." for each in held]
        advice = "You cannot approve it. Tell the user: the plan then goes on by itself, and get_task gives its end."
        outcome.text = " ".join(["The plan is paused.", _tally(reports), *causes, *asks, advice])
    elif first := plan.stopped or next((report.error for report in failed), None):
        executed = _executed(plan)
        advice = "Steps that ran are not undone: leave them out of a new plan." if plan.results else ""
        why = plan.stopped.message if plan.stopped else ""
        message = " ".join(filter(None, [_tally(reports), why, *causes, advice]))
        code = "outcome_unknown" if executed == "unknown" else first.code
        outcome.status, outcome.missing = "error", list(plan.missing)
        outcome.error = Error(code, message, executed, first.retry_after)
    last = [step.id for step in ends(plan.steps)]
    outcome.media = [block for id in last for block in plan.media.get(id, ())]
    if plan.origin.name == RUN_PLAN:
        outcome.data = {step.id: plan.results[step.id] for step in plan.steps if step.id in plan.results} or None
    elif outcome.ok:
        outcome.data = plan.results[last[0]] if len(last) == 1 else {id: plan.results[id] for id in last}
    return outcome


def _executed(plan: Plan) -> Executed:
    """Says whether the plan ran.

    A read with an unknown outcome has changed nothing, so only writes count as unknown.
    """
    if any(plan.reports[id].executed == "unknown" for id in plan.writes):
        return "unknown"
    return "yes" if any(report.executed == "yes" for report in plan.reports.values()) else "no"


def _tally(reports: list[StepReport]) -> str:
    labels = {"ok": "Ran", "error": "Failed", "needs_approval": "Held", "not_run": "Not run"}
    groups = {label: [each.id for each in reports if each.status == status] for status, label in labels.items()}
    return " ".join(f"{label}: {', '.join(ids)}." for label, ids in groups.items() if ids)
