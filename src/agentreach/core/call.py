"""One call on its way through the pipeline, and the seam that stages fit."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any, Literal, Protocol

from msgspec import Struct

from agentreach.core import codec
from agentreach.core.caller import Caller
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ErrorCode
from agentreach.core.fingerprints import canonical
from agentreach.core.outcome import Outcome
from agentreach.core.outcome import Progress as Progress
from agentreach.core.provenance import Provenance
from agentreach.core.tool import Tool

Interface = Literal["sdk", "rest", "mcp", "cli", "console"]
Route = Literal["name", "ask", "approval", "fallback", "plan", "poll"]

HOLD_ASKED_FOR = "the program that made the call asked for it to be held"
"""The reason that an approver is given for a call with `hold`."""

Statement = tuple[str, Sequence[Any]]
"""A change to Reach's own store. Only `storage` makes these; other packages pass them along."""


class Decision(Struct):
    """Who approved or rejected a held call, through what, when and why."""

    approval: str
    approved: bool
    by: str
    via: str
    at: float
    reason: str = ""


class Deadline(Protocol):
    expired: bool
    questions: int
    """Open with the user. While any is, nothing restarts the timer: neither progress, nor the answer to another."""

    def remaining(self) -> float: ...

    def pause(self) -> None:
        """Stops the timer, while a source starts or a person is asked."""

    def restart(self) -> None: ...

    def stop(self, error: CallError) -> None:
        """Ends the call early with `error`, which becomes `outcome_unknown` if a write may have run."""


class Attempt(Struct):
    microseconds: int
    error: ErrorCode | None


@dataclass(slots=True, eq=False)
class Call:
    # What was asked.
    caller: Caller
    name: str
    arguments: JsonObject
    """A stage that rewrites these assigns a new dict; the caller's own is never changed."""
    intent: str | None = None
    budget: int | None = None
    decision_id: str | None = None
    idempotency_key: str | None = None
    save_as: str | None = None
    """A name for the result, by which later calls refer to it."""
    interface: Interface = "sdk"
    route: Route = "name"
    reads_only: bool = False
    version: int | None = None
    """The one version of the tool that may run, as for an approved call."""
    stands_for: str | None = None
    """A fingerprint to use in place of the call's own: a plan's, or that of the call that a fallback replaces."""
    parent: "Call | None" = None
    """The call on whose behalf this one is made. The model reads only the topmost, so this one gets no view."""
    decision: Decision | None = None
    """Set when a held call is resumed. Its arguments are then frozen: no stage may rewrite them."""
    on_progress: Callable[[Progress], None] | None = None
    ask_user: Callable[[JsonObject], Awaitable[JsonObject]] | None = None
    """Puts a back end's own question (MCP elicitation params) to the user, where the interface can."""
    patient: bool = False
    """Whether the caller waits for a task's outcome, however long. A call with a `parent` always does."""
    hold: bool = False
    """Whether the caller asks for the call to be held for approval."""

    # What the stages add.
    trace_id: str = ""
    started: float = 0
    tool: Tool = field(init=False)
    """Absent until the name is resolved; see `resolved`."""
    resolved: bool = False
    grant: Any = None
    hold_reason: str | None = None
    """Forces approval, whatever the tool's own rule."""
    upstream_key: str | None = None
    """The idempotency key that every attempt of a keyed write sends."""
    sent: bool = False
    """Whether the back end may have been reached by an attempt that is under way or ended in doubt."""
    outage: bool = False
    """Whether the call failed because its back end is in trouble."""
    abandoned: bool = False
    """Whether the caller will not receive this call's outcome."""
    answer_early: Callable[[Outcome], None] | None = None
    """Gives the caller an outcome while the call runs on."""
    deadline: Deadline = field(init=False)
    """Set before any adapter runs."""
    warnings: list[str] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    """Facts about the result that stages and adapters learn on the way. They end up in the outcome."""
    provenance: Provenance | None = None
    """The results that the call's arguments or its own result are made from, if there are any."""
    attempts: list[Attempt] = field(default_factory=list)
    facts: JsonObject = field(default_factory=dict)
    """Further entries for the audit row."""
    writes: list[Statement] = field(default_factory=list)
    """Committed with the audit row, in one transaction, before the answer leaves."""
    appended: Statement | None = None
    """The same for one row of a busy table, as `Database.append` takes it."""
    marks: list[tuple[str, int]] = field(default_factory=list)
    _fingerprint: tuple[JsonObject, str] | None = field(default=None, init=False, repr=False)
    """The latest fingerprint, with the arguments that it was made from."""

    def mark(self, stage: str) -> None:
        """The time from now until the next mark belongs to `stage`. Only a stage that has work to do marks itself."""
        self.marks.append((stage, perf_counter_ns()))

    def waited(self, seconds: float) -> None:
        """Adds a wait for a slot. Such time is not the back end's."""
        self.facts["queued_seconds"] = round(self.facts.get("queued_seconds", 0) + seconds, 3)

    def fingerprint(self) -> str:
        """Gives a hash that is the same for one caller's identical calls, however their arguments are spelled."""
        if self.stands_for:
            return self.stands_for
        if self._fingerprint is None or self._fingerprint[0] is not self.arguments:
            digest = codec.digest([self.caller.scope, self.tool.name, canonical(self.tool, self.arguments)])
            self._fingerprint = self.arguments, digest
        return self._fingerprint[1]

    def fingerprints(self) -> tuple[str, str]:
        """Gives the fingerprint, and the hash of the arguments as spelled, which older stored entries have instead."""
        return self.fingerprint(), codec.digest([self.caller.scope, self.tool.name, self.arguments])

    def beneath(self, name: str, arguments: JsonObject, route: Route) -> "Call":
        """A new call that this one makes for the same caller."""
        return Call(
            self.caller,
            name,
            arguments,
            intent=self.intent,
            budget=self.budget,
            decision_id=self.decision_id,
            interface=self.interface,
            route=route,
            reads_only=self.reads_only,
            parent=self,
            on_progress=self.on_progress,
            ask_user=self.ask_user,
        )

    def progress(self, progress: Progress) -> None:
        """For adapters: the back end is alive and working, so its timeout starts again."""
        self.deadline.restart()
        if self.on_progress:
            self.on_progress(progress)


Proceed = Callable[[Call], Awaitable[Outcome]]
"""The rest of the pipeline. It returns an Outcome or raises CallError."""

Check = Callable[[Call], None]
"""A stage that only checks or rewrites a call. It refuses by raising CallError."""

Stage = Callable[[Call, Proceed], Awaitable[Outcome]]
"""A stage that waits or wraps. One with nothing to do returns `proceed(call)` unawaited, and costs no coroutine."""


async def outcome_or_failure(call: Call, proceed: Proceed) -> Outcome:
    """Runs the rest of the pipeline, for a stage that treats failure like any other outcome."""
    try:
        return await proceed(call)
    except CallError as error:
        return Outcome.failure(error)
