"""The state of a running script, which can be stored and continued in another process."""

from typing import NamedTuple

from msgspec import field

from agentreach.core.call import Decision
from agentreach.core.caveats import Caveat, inherited
from agentreach.core.codec import Json, JsonObject
from agentreach.core.outcome import Error, Outcome, StepReport
from agentreach.plans.plan import Plan
from agentreach.plans.steps import Step
from agentreach.storage.approvals import HeldCall

KIND = "script"


class ToolError(NamedTuple):
    """The answer to a call that failed, which the script gets as an exception."""

    message: str


class Script(Plan):
    """A plan whose steps are the calls that its code has made so far."""

    kind: str = KIND
    code: str = ""
    snapshot: bytes | None = None
    """The interpreter's state, while the script is paused."""
    awaited: dict[int, int] = field(default_factory=dict)
    """For each call that the code has had no answer to, the index of its step, by the interpreter's id for it."""
    lines: list[int] = field(default_factory=list)
    """The line on which each step was made."""
    keywords: dict[str, JsonObject] = field(default_factory=dict)
    """The options that the code gave to a step's `call`."""
    together: dict[str, HeldCall] = field(default_factory=dict)
    """The steps that share one approval and have not run, each exactly as the approver sees it."""
    decision: Decision | None = None
    """The decision on those steps, once they are approved."""
    public: set[str] = field(default_factory=set)
    """The texts in the code and in its data that no mask hides from the record. It is empty where no mask applies."""
    next_pages: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each call that would continue a series of pages, by its digest, the steps so far with their row counts."""
    read_to_end: set[str] = field(default_factory=set)
    """The tools of which the code has read a whole series of pages."""
    originals: dict[str, str | None] = field(default_factory=dict)
    """For each text file that the code has read, by the text's digest, its base64 if UTF-8 does not give that back."""
    has_recoded: bool = False
    """Whether the code has read a text file that is not plain UTF-8."""
    printed: str = ""
    slept: float = 0
    output: Json = None
    """The value of the last expression."""

    def add(self, id: int, line: int, tool: str, arguments: JsonObject, *, is_read: bool) -> Step:
        """Adds a call that the code has made as the next step."""
        self.awaited[id] = len(self.steps)
        step = Step(tool, f"step{len(self.steps) + 1}", arguments)
        self.steps.append(step)
        self.lines.append(line)
        self.reports[step.id] = StepReport(step.id, tool)
        self.writes += [] if is_read else [step.id]
        return step

    def note(self, step: Step, outcome: Outcome) -> None:
        """Records a step's outcome. That values are hidden is said once for all steps, since a loop may have many."""
        super().note(step, outcome)
        self.caveats[step.id] = [
            _of_any_call(each) if each.kind == "hidden" else each for each in self.caveats[step.id]
        ]

    def index_of(self, step: Step) -> int:
        """Returns a step's place in the list of steps, which its id gives without a search."""
        return int(step.id.removeprefix("step")) - 1

    def waiting(self) -> list[Step]:
        """Returns the steps that the code waits for, in the order that it made them."""
        return [self.steps[index] for index in self.awaited.values()]

    def open_reports(self) -> list[StepReport]:
        """Returns the reports of the steps that the code waits for. Earlier steps, which may be many, have ended."""
        return [self.reports[self.steps[index].id] for index in self.awaited.values()]

    def launch(self, step: Step) -> str | None:
        """Gives any reason why a step needs approval. Any step may be built on any earlier result."""
        doubt = self.unsure and f"the result of {self.unsure[0]} comes from work that was left unfinished"
        return (self.hold_reason or doubt or None) if step.id in self.writes else None

    def put_back(self, step: Step) -> None:
        """Has a step that did not run wait for its turn again."""
        self.reports[step.id] = StepReport(step.id, step.tool)
        self.retries[step.id] = self.retries.get(step.id, 0) + 1

    def release(self) -> None:
        """Marks the steps that were held together as waiting for their turn."""
        for id in self.together:
            if (report := self.reports[id]).status == "needs_approval":
                report.status, report.approval = "not_run", None

    def stop(self, why: Error) -> None:
        """Ends the script with an error, and deletes its saved state and results, since it will not be resumed."""
        self.release()
        super().stop(why)
        self.snapshot, self.together, self.results, self.public = None, {}, {}, set()
        self.files, self.originals = {}, {}


def _of_any_call(caveat: Caveat) -> Caveat:
    bare = Caveat(caveat.kind, caveat.message.removeprefix(f"{caveat.source}: "))
    return inherited([bare], "A call in the script")[0]
