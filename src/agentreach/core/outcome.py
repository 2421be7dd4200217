"""How every call ends, through every interface."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from agentreach.core import codec
from agentreach.core.caveats import Caveat, merged, messages
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ErrorCode, Executed
from agentreach.core.spec import Effect

Status = Literal["ok", "error", "needs_approval", "needs_input", "candidates", "pending"]


class Error(Struct):
    code: ErrorCode
    message: str
    executed: Executed = "no"
    retry_after: float | None = None


class Approval(Struct):
    """A held call, exactly as it will run."""

    id: str
    tool: str
    arguments: JsonObject
    expires_at: datetime
    reason: str = ""
    approver: str | None = None
    """The operator role that must decide, where the host may not."""
    agent: str | None = None
    session: str | None = None
    intent: str | None = None
    within: list[str] = []
    """The agents and tools through which the call came, outermost first."""
    warnings: list[str] = []
    """The caveats of the data that the arguments were made from, which the approver should see before deciding."""


class Candidate(Struct):
    name: str
    score: float
    summary: str = ""
    required: list[str] = []


class Found(Struct):
    """The answer to `find`."""

    candidates: list[Candidate]
    confident: bool
    text: str = ""


class ToolView(Struct):
    """A tool as one caller may use it."""

    name: str
    description: str
    input: JsonObject
    output: JsonObject | None
    effect: Effect
    tags: list[str]


class Progress(Struct):
    done: float | None = None
    total: float | None = None
    message: str | None = None
    frame: Any = None
    """One whole event of a streaming tool."""


class Task(Struct, omit_defaults=True):
    id: str
    state: str
    """working or input_required; then completed, failed or cancelled."""
    progress: Progress | None = None
    questions: dict[str, JsonObject] = {}
    """What the tool asks the user, as MCP elicitation params, by the key to answer under."""


class StepReport(Struct):
    """What became of one step of a plan."""

    id: str
    tool: str
    status: Literal["ok", "error", "needs_approval", "running", "not_run"] = "not_run"
    executed: Executed = "no"
    error: Error | None = None
    approval: Approval | None = None
    trace_id: str | None = None


class Outcome(Struct, kw_only=True, dict=True):
    status: Status = "ok"
    data: Any = None
    """The whole result, for programs."""
    text: str = ""
    """What the model should read, within the token budget."""
    media: list[JsonObject] = []
    """Images, audio and resources, as MCP content blocks. They are never cut."""
    handle: str | None = None
    error: Error | None = None
    approval: Approval | None = None
    candidates: list[Candidate] = []
    missing: list[str] = []
    task: Task | None = None
    steps: list[StepReport] = []
    warnings: list[str] = []
    caveats: list[Caveat] = []
    """The facts that change what `data` means. The message of each is also in `warnings`."""
    tool: str | None = None
    version: int | None = None
    trace_id: str | None = None

    _payload = (None, b"null")  # Not a field, since it has no annotation.

    @classmethod
    def failure(cls, error: CallError) -> Self:
        return cls(status="error", error=Error(error.code, error.message, error.executed, error.retry_after))

    @classmethod
    def refusal(cls, error: CallError) -> Self:
        """A failure outside the pipeline, where no view stage will write the text."""
        outcome = cls.failure(error)
        outcome.text = error.message
        return outcome

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def executed(self) -> Executed:
        if self.approval and self.tool in self.approval.within:
            return "yes"  # This tool ran. What is held is a call that it made.
        return self.error.executed if self.error else "yes" if self.status in ("ok", "pending") else "no"

    def add_caveats(self, caveats: Iterable[Caveat]) -> None:
        """Adds caveats, and makes `warnings` begin with the message of every caveat that the outcome now has.

        Args:
            caveats: The caveats to put before the outcome's own.
        """
        given = [*caveats, *self.caveats]
        self.caveats, said = merged(given), set(messages(given))
        others = [warning for warning in self.warnings if warning not in said]
        self.warnings = list(dict.fromkeys([*messages(self.caveats), *others]))

    def payload(self, encode: Callable[[Any], bytes] = codec.encode) -> bytes:
        """`data` as compact JSON, encoded once however many stages need it."""
        data, encoded = self._payload
        if data is not self.data:
            _, encoded = self._payload = self.data, encode(self.data)
        return encoded

    @classmethod
    def from_json(cls, value: JsonObject) -> Self:
        return msgspec.convert(value, cls)
