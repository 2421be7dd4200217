"""A plan under way: all that is needed to go on with it in another process."""

import re
from typing import Self

from msgspec import Struct

from agentreach.core import codec
from agentreach.core.call import Call, Door
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Approval, Error, Outcome, StepReport
from agentreach.sessions.plans.steps import Step

_STEP_MARK = re.compile(r"\.step(\d+)")
_OWN_STEP = re.compile(r"\.step\d+(\.approval)*$")


class Origin(Struct):
    """The call that started a plan."""

    name: str
    agent: str | None
    session: str | None
    hosted: bool
    context: JsonObject
    intent: str | None
    budget: int | None
    decision_id: str | None
    save_as: str | None
    door: Door
    reads_only: bool
    key: str | None
    fingerprint: str | None
    """None for a plan within another call, which no other call can be a repeat of."""

    @classmethod
    def of(cls, call: Call) -> Self:
        who = call.caller
        return cls(
            name=call.tool.name,
            agent=who.agent,
            session=who.session,
            hosted=who.hosted,
            context=dict(who.context),
            intent=call.intent,
            budget=call.budget,
            decision_id=call.decision_id,
            save_as=call.save_as,
            door=call.door,
            reads_only=call.reads_only,
            key=codec.digest([who.scope, call.idempotency_key]) if call.idempotency_key else None,
            fingerprint=None if call.parent else call.fingerprint(),
        )

    def call(self, trace_id: str, caller: Caller | None) -> Call:
        return Call(
            caller or Caller(self.agent, self.session, self.hosted, self.context),
            self.name,
            {},
            intent=self.intent,
            budget=self.budget,
            decision_id=self.decision_id,
            save_as=self.save_as,
            door=self.door,
            route="approval",
            reads_only=self.reads_only,
            trace_id=trace_id,
        )


class Plan(Struct):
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
    """Why each of those needs approval, whatever its tool's own rule."""
    results: JsonObject = {}
    media: dict[str, list[JsonObject]] = {}
    warnings: list[str] = []
    missing: list[str] = []
    stopped: Error | None = None
    """What ended the whole plan: a rejection, an expiry or a crash."""
    view: tuple[str, str | None] | None = None
    """The text and handle of its end, for whoever asks later."""
    stored: bool = False

    def trace_of(self, step: Step) -> str:
        return f"{self.id}.step{self.steps.index(step) + 1}"

    def held(self) -> list[Approval]:
        """Those that the host may decide on come first, so that one for an operator does not keep it from them."""
        waiting = [report.approval for report in self.reports.values() if report.approval]
        return sorted(waiting, key=lambda approval: approval.approver is not None)

    def ready(self) -> list[Step]:
        reports = self.reports
        fresh = [] if self.stopped else [step for step in self.steps if reports[step.id].status == "not_run"]
        return [step for step in fresh if all(name in self.results for name in step.after)]

    def note(self, step: Step, outcome: Outcome) -> None:
        report = self.reports[step.id] = StepReport(
            step.id, step.tool, "error", outcome.executed, outcome.error, outcome.approval, outcome.trace_id
        )
        self.warnings += [f"Step '{step.id}': {warning}" for warning in outcome.warnings]
        self.missing += outcome.missing
        if outcome.ok:
            report.status = "ok"
            self.results[step.id] = outcome.text or None if outcome.data is None else outcome.data
            if outcome.media:
                self.media[step.id] = outcome.media
        elif outcome.approval:
            # A saved plan that is held has run its own earlier steps.
            report.status = "needs_approval"
            report.executed = "yes" if any(inner.executed == "yes" for inner in outcome.steps) else outcome.executed
        elif not outcome.error:
            message = outcome.text or f"It ended as {outcome.status}."
            report.error = Error("invalid_params" if outcome.missing else "upstream_error", message, outcome.executed)

    def stop(self, why: Error) -> list[Approval]:
        """Gives the approvals that no longer have a plan to resume."""
        held, self.stopped = self.held(), why
        for report in self.reports.values():
            if report.approval:
                report.status, report.approval = "not_run", None
            elif report.status == "running":
                report.status, report.executed = "error", "unknown"
                report.error = Error("outcome_unknown", "It was under way, and may have taken effect.", "unknown")
        return held


def is_step(trace_id: str) -> bool:
    """Whether a call is itself a step, as opposed to one that a step's tool or fallback makes."""
    return bool(_OWN_STEP.search(trace_id))


def places(trace_id: str) -> list[tuple[str, int]]:
    """The plans that a call is within, outermost first: each one's id, and the step's index in it."""
    return [(trace_id[: mark.start()], int(mark[1]) - 1) for mark in _STEP_MARK.finditer(trace_id)]
