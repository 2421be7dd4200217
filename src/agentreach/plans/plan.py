"""The state of a running plan, which can be stored and continued in another process."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from agentreach.core.account import Auth
from agentreach.core.call import Call
from agentreach.core.caveats import inherited, messages
from agentreach.core.codec import JsonObject
from agentreach.core.file import File
from agentreach.core.outcome import Approval, Error, Outcome, StepReport
from agentreach.core.snapshot import CallSnapshot
from agentreach.core.trace import step_trace
from agentreach.files.selection import file_to_keep
from agentreach.idempotency.table import key_digest
from agentreach.plans.steps import Step, sources
from agentreach.plans.values import Caveats

TASK_PREFIX = "plan_"
"""Begins the id under which `get_task` follows a plan that waits for an account."""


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
    files: dict[str, File] = {}
    """The downloads that the steps' results were read from."""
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
    retries: dict[str, int] = {}
    """How often each step has been made again after `needs_auth`."""
    connect_by: float = 0
    """When the plan stops waiting for an account."""
    kind: str = "plan"
    """What runs the steps, and what messages call the whole: a plan, or a script."""

    def index_of(self, step: Step) -> int:
        """Returns a step's place in the list of steps."""
        return self.steps.index(step)

    def trace_of(self, step: Step) -> str:
        """Returns a step's trace id."""
        trace_id = step_trace(self.id, self.index_of(step))
        return f"{trace_id}.retry{self.retries[step.id]}" if step.id in self.retries else trace_id

    def open_reports(self) -> Iterable[StepReport]:
        """Returns the reports of the steps that may be waiting for an approval or an account."""
        return self.reports.values()

    def unconnected(self) -> list[Auth]:
        """Returns the accounts that steps are waiting for."""
        return [report.auth for report in self.open_reports() if report.auth]

    def is_paused(self) -> bool:
        """Says whether any step waits for an approval or an account."""
        return any(report.approval or report.auth for report in self.open_reports())

    def held(self) -> list[Approval]:
        """Returns the steps' pending approvals.

        The approvals that the host may decide come first, so that an approval for an operator does not hide them.
        """
        waiting = [report.approval for report in self.open_reports() if report.approval]
        return sorted(waiting, key=lambda approval: approval.approver is not None)

    def launch(self, step: Step) -> str | None:
        """Notes that a step is about to run, and gives any reason why the plan needs it approved."""
        taken = next((name for name in sources(step.arguments) if name in self.unsure), None) if self.unsure else None
        if taken:
            self.unsure.append(step.id)
        doubt = taken and f"it takes the result of step '{taken}', which comes from work that was left unfinished"
        return (self.hold_reason or doubt) if step.id in self.writes else None

    def note(self, step: Step, outcome: Outcome) -> None:
        """Records a step's outcome: its report, result, warnings and caveats."""
        # A step that was held may have run in part, as an agent or a saved plan does. No later refusal undoes that.
        executed = outcome.executed
        if executed == "no" and any(each.executed == "yes" for each in (self.reports[step.id], *outcome.steps)):
            executed = "yes"
        report = self.reports[step.id] = StepReport(
            step.id, step.tool, "error", executed, outcome.error, outcome.approval, outcome.trace_id
        )
        self.caveats[step.id] = []
        if outcome.warnings or outcome.caveats:
            label, said = f"Step '{step.id}'", messages(outcome.caveats)
            self.warnings += [f"{label}: {warning}" for warning in outcome.warnings if warning not in said]
            self.caveats[step.id] = inherited(outcome.caveats, label)
        self.missing += outcome.missing
        if outcome.ok:
            report.status = "ok"
            if file := file_to_keep(outcome):
                self.files[step.id] = file
            self.results[step.id] = outcome.text or None if outcome.data is None else outcome.data
            if outcome.media:
                self.media[step.id] = outcome.media
        elif outcome.approval:
            report.status = "needs_approval"
        elif outcome.auth:
            report.status, report.auth = "needs_auth", outcome.auth
        elif not outcome.error:
            message = outcome.text or f"It ended as {outcome.status}."
            report.error = Error("invalid_params" if outcome.missing else "upstream_error", message, executed)

    def stop(self, why: Error) -> None:
        """Ends the plan early. Held steps will not run, and running steps get an unknown outcome."""
        self.stopped = why
        for report in self.reports.values():
            if (report.approval or report.auth) and report.executed == "yes":
                report.status, report.approval, report.auth = "error", None, None
                report.error = Error(why.code, "It ran in part: a call that it left held did not run.", "yes")
            elif report.approval or report.auth:
                report.status, report.approval, report.auth = "not_run", None, None
            elif report.status == "running":
                report.status, report.executed = "error", "unknown"
                report.error = Error("outcome_unknown", "It was under way, and may have taken effect.", "unknown")
