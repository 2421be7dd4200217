"""Wording a stored task as an `Outcome`."""

from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome, Progress, Task
from agentreach.storage.tasks import TaskRecord

PREFIX = "task_"
"""Every task's id starts with this, which tells it from the id of a held call."""

_LONGEST_QUOTE = 200


def task_outcome(record: TaskRecord) -> Outcome:
    """Returns a task's outcome if the task has ended, and otherwise a pending outcome with its progress."""
    report = record.report
    task = Task(record.id, "input_required" if report.questions else record.state, report.progress, report.questions)
    outcome = report.outcome or Outcome(
        status="pending", text=_pending(record), tool=record.tool, trace_id=record.trace_id
    )
    outcome.task = task
    return outcome


def orphaned_outcome(record: TaskRecord, journalled: Outcome | None) -> Outcome:
    """Returns the outcome of a task whose process died.

    An outcome from the journal has not been through the view stage, so its data is not put into the text.
    """
    outcome = journalled or Outcome.failure(_lost(record))
    unshown = f"{record.tool} ran, but Reach stopped before its result could be shown. Do not call it again for this."
    outcome.text = outcome.error.message if outcome.error else unshown
    outcome.tool, outcome.trace_id = outcome.tool or record.tool, record.trace_id
    return outcome


def _lost(record: TaskRecord) -> CallError:
    what = f"Reach stopped while {record.tool} was running."
    if record.effect == "read":
        return CallError("cancelled", f"{what} Make the call again.", executed="unknown")
    return CallError("outcome_unknown", f"{what} It may have taken effect: check first.", executed="unknown")


def _pending(record: TaskRecord) -> str:
    report = record.report
    lines = [f"{record.tool} is still running. Do not call it again: ask for its result with get_task, id {record.id}"]
    if progress := progress_text(report.progress):
        lines.append(f"Progress: {progress}")
    for question in report.questions.values():
        lines.append(f"It waits for the user's answer to: {str(question.get('message'))[:_LONGEST_QUOTE]}")
    return "\n".join(lines)


def progress_text(progress: Progress | None) -> str:
    """Describes progress in a few words, such as "3 of 10, copying"."""
    if progress is None:
        return ""
    counts = " of ".join(f"{number:,.10g}" for number in (progress.done, progress.total) if number is not None)
    parts = counts if progress.done is not None else "", (progress.message or "")[:_LONGEST_QUOTE]
    return ", ".join(filter(None, parts))


def running_task(outcome: Outcome) -> str | None:
    """The id of the task that this outcome promises."""
    task = outcome.task
    return task.id if task and outcome.status == "pending" and task.id.startswith(PREFIX) else None
