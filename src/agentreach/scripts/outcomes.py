"""Wording a script's state as an `Outcome`, which says exactly which calls ran."""

import re
from collections.abc import Iterable
from itertools import groupby

from msgspec.structs import replace

from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Error, Outcome, StepReport
from agentreach.plans.outcomes import LABELS, executed_by, state_of
from agentreach.scripts.script import Script

_MOST_RUNS = 20
_LONGEST_CAUSE = 300
_PRINTED_WITH_ERROR = 1000
_NOT_UNDONE = "Calls that ran are not undone: leave them out of a new script."


def outcome_of(script: Script) -> Outcome:
    """Returns a script's current state as an outcome."""
    reports = list(script.reports.values())
    outcome = state_of(script, lambda: [tally(reports)])
    if script.is_paused():
        return outcome
    if stopped := script.stopped:
        executed = executed_by(script)
        wrote = any(script.reports[id].executed != "no" for id in script.writes)
        printed = script.printed and f"It printed: {script.printed[-_PRINTED_WITH_ERROR:]}"
        causes = [cause for cause in _causes(reports) if cause.partition(": ")[2] not in stopped.message]
        parts = [stopped.message, tally(reports), *causes, _NOT_UNDONE if wrote else "", printed]
        code = "outcome_unknown" if executed == "unknown" else stopped.code
        outcome.status = "error"
        outcome.error = Error(code, "\n".join(filter(None, parts)), executed, stopped.retry_after)
        return outcome
    outcome.data, outcome.text = script.output, script.printed.rstrip("\n")
    if causes := _causes(reports):
        others = tally(report for report in reports if report.status != "ok")
        outcome.add_caveats([Caveat("backend", " ".join(["The script went on after a failure.", others, *causes]))])
    return outcome


def tally(reports: Iterable[StepReport]) -> str:
    """Says what became of each call, with neighbouring calls of one tool as a range, as in `Ran: step2-13 close`."""
    numbered: dict[str, list[tuple[int, str]]] = {label: [] for label in ("Ran", "May have run", *LABELS.values())}
    for report in reports:
        label = "May have run" if report.executed == "unknown" else LABELS.get(report.status, "May have run")
        numbered[label].append((int(report.id.removeprefix("step")), report.tool))
    return " ".join(f"{label}: {_ranges(calls)}." for label, calls in numbered.items() if calls)


def _ranges(calls: list[tuple[int, str]]) -> str:
    runs = [[*run] for _, run in groupby(enumerate(calls), lambda each: (each[1][0] - each[0], each[1][1]))]
    words = []
    for run in runs:
        (first, tool), (last, _) = run[0][1], run[-1][1]
        words.append(f"step{first}{f'-{last}' if last > first else ''} {tool[:100]}")
    if len(words) > _MOST_RUNS:
        half = _MOST_RUNS // 2
        words[half:-half] = [f"{sum(map(len, runs[half:-half]))} more"]
    return ", ".join(words)


def _causes(reports: list[StepReport]) -> list[str]:
    """Gives the errors of the last few calls that failed."""
    return [f"{each.id} failed: {each.error.message[:_LONGEST_CAUSE]}" for each in reports if each.error][-3:]


def with_recorded_steps(outcome: Outcome, trace_id: str, records: Iterable[JsonObject]) -> Outcome:
    """Adds the calls that the audit has of a script to its outcome, for a script whose process died while it ran."""
    own = re.compile(rf"{re.escape(trace_id)}\.step(\d+)(\.retry\d+)?(\.approval)*")
    reports: dict[int, StepReport] = {}
    for record in records:
        if found := own.fullmatch(record["trace_id"]):
            reports[int(found[1])] = _report(f"step{found[1]}", record)
    steps = [reports[number] for number in sorted(reports)]
    said = f"{tally(steps)} No other write was sent. {_NOT_UNDONE}".lstrip()
    error = outcome.error and replace(outcome.error, message=f"{outcome.error.message}\n{said}")
    return replace(outcome, steps=steps, error=error, text=f"{outcome.text}\n{said}")


def _report(id: str, record: JsonObject) -> StepReport:
    report = StepReport(id, record["tool"], trace_id=record["trace_id"])
    if record["status"] == "ok":
        report.status, report.executed = "ok", "yes"
    elif record["status"] == "running" or record["code"] == "outcome_unknown":
        report.status, report.executed = "error", "unknown"
    elif error := record.get("error"):
        report.status, report.executed = "error", error["executed"]
    return report
