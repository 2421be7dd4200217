"""Wording a plan's state as an `Outcome`, which says exactly which steps ran."""

from collections.abc import Callable

from msgspec.structs import replace

from agentreach.core.account import NeedsAuth
from agentreach.core.builtin_names import RUN_PLAN
from agentreach.core.errors import Executed
from agentreach.core.outcome import Error, Outcome, StepReport
from agentreach.plans.plan import TASK_PREFIX, Plan
from agentreach.plans.steps import ends

_CAUSE_LENGTH = 600
LABELS = {"ok": "Ran", "error": "Failed", "needs_approval": "Held", "needs_auth": "Waiting", "not_run": "Not run"}
"""What a message says of a step, by the step's status."""


def state_of(plan: Plan, progress: Callable[[], list[str]]) -> Outcome:
    """Returns an outcome with the steps and caveats of a plan or a script, which is complete if that is paused.

    Args:
        plan: The plan or script.
        progress: Gives the sentences that say which steps have run.
    """
    reports = [replace(report) for report in plan.reports.values()]
    outcome = Outcome(steps=reports, warnings=list(plan.warnings), trace_id=plan.id, tool=plan.origin.name)
    if plan.warnings or any(plan.caveats.values()):
        outcome.add_caveats(caveat for id in plan.reports for caveat in plan.caveats.get(id, ()))
    paused, goes_on = f"The {plan.kind} is paused.", f"{plan.kind} then goes on by itself, and get_task"
    if held := plan.held():
        outcome.status, outcome.approval = "needs_approval", held[0]
        asks = [f"{each.tool} needs approval {each.id}, because {each.reason}." for each in held]
        advice = f"You cannot approve it. Tell the user: the {goes_on} gives its end."
        outcome.text = " ".join([paused, *progress(), *asks, advice])
    elif unconnected := plan.unconnected():
        outcome.status, outcome.auth = "needs_auth", replace(unconnected[0], task=TASK_PREFIX + plan.id)
        asks = [NeedsAuth(auth).message for auth in {each.credential: each for each in unconnected[::-1]}.values()]
        advice = f"The {goes_on} with the id {outcome.auth.task} gives its end."
        outcome.text = "\n".join([" ".join([paused, *progress()]), *asks, advice])
    return outcome


def outcome_of(plan: Plan) -> Outcome:
    """Returns a plan's current state as an outcome, which says exactly which steps ran."""
    reports = list(plan.reports.values())
    failed = [report for report in reports if report.error]
    causes = [f"Step '{each.id}' failed: {each.error.message[:_CAUSE_LENGTH]}" for each in failed if each.error]
    outcome = state_of(plan, lambda: [_tally(reports), *causes])
    if outcome.ok and (first := plan.stopped or next((report.error for report in failed), None)):
        executed = executed_by(plan)
        advice = "Steps that ran are not undone: leave them out of a new plan." if plan.results else ""
        why = plan.stopped.message if plan.stopped else ""
        message = " ".join(filter(None, [_tally(reports), why, *causes, advice]))
        code = "outcome_unknown" if executed == "unknown" else first.code
        outcome.status, outcome.missing = "error", list(plan.missing)
        outcome.error = Error(code, message, executed, first.retry_after)
    if plan.media:
        outcome.media = [block for step in ends(plan.steps) for block in plan.media.get(step.id, ())]
    if plan.origin.name == RUN_PLAN:
        outcome.data = {step.id: plan.results[step.id] for step in plan.steps if step.id in plan.results} or None
    elif outcome.ok:
        last = [step.id for step in ends(plan.steps)]
        outcome.data = plan.results[last[0]] if len(last) == 1 else {id: plan.results[id] for id in last}
    return outcome


def executed_by(plan: Plan) -> Executed:
    """Says whether the plan ran.

    A read with an unknown outcome has changed nothing, so only writes count as unknown.
    """
    if any(plan.reports[id].executed == "unknown" for id in plan.writes):
        return "unknown"
    return "yes" if any(report.executed == "yes" for report in plan.reports.values()) else "no"


def _tally(reports: list[StepReport]) -> str:
    groups = {label: [each.id for each in reports if each.status == status] for status, label in LABELS.items()}
    return " ".join(f"{label}: {', '.join(ids)}." for label, ids in groups.items() if ids)
