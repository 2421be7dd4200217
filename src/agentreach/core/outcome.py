"""The outcome that every call ends in, through every interface, and the other answers that a session gives."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, Self, cast

import msgspec
from msgspec import Struct

from agentreach.core import codec
from agentreach.core.account import Auth, NeedsAuth
from agentreach.core.caveats import Caveat, merged, messages
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ErrorCode, Executed
from agentreach.core.file import File
from agentreach.core.hold_reasons import HoldReason
from agentreach.core.pages import Response
from agentreach.core.spec import Effect

Status = Literal["ok", "error", "needs_approval", "needs_auth", "needs_input", "candidates", "pending"]


class Error(Struct):
    """Why a call failed.

    Attributes:
        code: The kind of error, for programs.
        message: What went wrong, and what to do next.
        executed: Whether the tool ran.
        retry_after: Seconds after which the same call may succeed.
    """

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
    user: str | None = None
    tenant: str | None = None
    cause: HoldReason | None = None
    """`reason` as a code with its values, for a program that words it in another language."""


class Candidate(Struct):
    """A tool that may fit a request.

    Attributes:
        name: The name to call the tool by.
        score: How well the tool fits. Higher is better.
        summary: A short description of the tool.
        required: The names of the arguments that a call needs.
        effect: What the tool may do. It is given to an agent with `expose: search`.
        arguments: The tool's arguments and their types on one line, for the same agents.
        optional: The names of the other arguments of a tool that is not a read, which say what it can change.
    """

    name: str
    score: float
    summary: str = ""
    required: list[str] = []
    effect: Effect | None = None
    arguments: str | None = None
    optional: list[str] = []


def embedded_text(block: JsonObject) -> str | None:
    """Returns the text of a media block that embeds a text resource. The outcome's data or text also holds it."""
    match block:
        case {"type": "resource", "resource": {"text": str(text)}}:
            return text
    return None


class Found(Struct):
    """The answer to `find`.

    Attributes:
        candidates: The tools that fit, best first.
        confident: Whether the first candidate is very likely the tool that was meant.
        text: The same answer, worded for a model.
        others: The names of sibling operations and runners-up. Only `find_tools` gives them.
    """

    candidates: list[Candidate]
    confident: bool
    text: str = ""
    others: list[str] = []


class ToolView(Struct):
    """A tool as one caller may use it."""

    name: str
    description: str
    input: JsonObject
    output: JsonObject | None
    effect: Effect
    tags: list[str]


class Progress(Struct):
    """A back end's report on a call that is under way: `done` of `total`, a message, or an event."""

    done: float | None = None
    total: float | None = None
    message: str | None = None
    frame: Any = None
    """One whole event of a streaming tool."""


class Task(Struct, omit_defaults=True):
    """A call that runs on after its caller was answered `pending`."""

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
    status: Literal["ok", "error", "needs_approval", "needs_auth", "running", "not_run"] = "not_run"
    executed: Executed = "no"
    error: Error | None = None
    approval: Approval | None = None
    trace_id: str | None = None
    auth: Auth | None = None


_LARGE_PAYLOAD = 1024 * 1024


class Outcome(Struct, kw_only=True, dict=True):
    """How a call ended. A failure is an outcome too, and is not raised.

    `status` says which other fields matter: `data` for `ok`, `error` for `error`, `approval` for `needs_approval`,
    `auth` for `needs_auth`, `missing` for `needs_input`, `candidates` for `candidates`, and `task` for `pending`.
    """

    status: Status = "ok"
    data: Any = None
    """The whole result, for programs."""
    text: str = ""
    """What the model should read, within the token budget."""
    media: list[JsonObject] = []
    """Images, audio and resources, as MCP content blocks. They are never cut."""
    file: File | None = None
    """The name, type and size of the download that `data` was read from."""
    handle: str | None = None
    """Names the stored result. It is always set when `text` is partial."""
    error: Error | None = None
    approval: Approval | None = None
    auth: Auth | None = None
    candidates: list[Candidate] = []
    """The tools that come nearest to the request, or to a name that does not exist."""
    missing: list[str] = []
    """The arguments to ask the user for."""
    task: Task | None = None
    """A long call's id and state."""
    steps: list[StepReport] = []
    """What became of each step of a plan or a script, or of each call that an agent left held."""
    warnings: list[str] = []
    """The repairs that were made, and the messages of the result's caveats."""
    caveats: list[Caveat] = []
    """The facts that change what `data` means. The message of each is also in `warnings`."""
    tool: str | None = None
    version: int | None = None
    trace_id: str | None = None
    """Names the call's row in the audit."""

    _payload = (None, b"null")  # Not a field, since it has no annotation.
    blocks = cast("Sequence[JsonObject]", ())
    """An MCP server's content blocks in order, before any masking. This is no field, so it is never stored."""
    meta = cast("JsonObject | None", None)
    """The `_meta` of an MCP server's result, for an MCP client. This is no field either."""
    response = cast("Response | None", None)
    """The HTTP response that `data` came in, until it has been read for links to further pages. This is no field."""

    @classmethod
    def failure(cls, error: CallError) -> Self:
        """Returns the outcome of a call that ended in `error`."""
        if isinstance(error, NeedsAuth):
            return cls(status="needs_auth", auth=error.auth, text=error.message)
        return cls(status="error", error=Error(error.code, error.message, error.executed, error.retry_after))

    @classmethod
    def refusal(cls, error: CallError) -> Self:
        """Returns a failure that has its text already, for use outside the pipeline, where no stage writes the text."""
        outcome = cls.failure(error)
        outcome.text = error.message
        return outcome

    @property
    def ok(self) -> bool:
        """Whether the call succeeded."""
        return self.status == "ok"

    @property
    def executed(self) -> Executed:
        """Whether the tool ran: `yes`, `no` or `unknown`."""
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
        """Returns `data` as compact JSON, which is encoded once however many stages need it."""
        data, encoded = self._payload
        if data is not self.data:
            _, encoded = self._payload = self.data, encode(self.data)
        return encoded

    def large_payload(self) -> bytes | None:
        """Returns the payload if it is encoded already, and is so large that a copy would hold up other calls."""
        data, encoded = self._payload
        return encoded if len(encoded) > _LARGE_PAYLOAD and data is self.data else None

    @classmethod
    def from_json(cls, value: JsonObject) -> Self:
        """Builds an outcome from its decoded JSON, as REST sends it."""
        return msgspec.convert(value, cls)
