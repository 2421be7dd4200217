"""A call on its way through the pipeline, and the types of the stages that handle it."""

from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter_ns
from typing import Any, Literal, Protocol

from msgspec import UNSET, Struct, UnsetType, field

from agentreach.core import limits
from agentreach.core.account import Account
from agentreach.core.caller import Caller, across_sessions
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ErrorCode
from agentreach.core.fingerprints import canonical
from agentreach.core.grant import Allowance, Grant
from agentreach.core.hold_reasons import SENTENCES, HoldReason
from agentreach.core.options import NO_OPTIONS, AskUser, CallOptions, OnProgress
from agentreach.core.outcome import Outcome
from agentreach.core.outcome import Progress as Progress
from agentreach.core.pages import Page
from agentreach.core.position import OUTSIDE_PLANS, PlanPosition
from agentreach.core.provenance import Provenance
from agentreach.core.request_budget import RequestBudget
from agentreach.core.spending import Charge
from agentreach.core.tool import Tool

Interface = Literal["sdk", "rest", "mcp", "cli", "console"]
Route = Literal["name", "ask", "approval", "fallback", "plan", "script", "poll", "page"]

HOLD_ASKED_FOR = SENTENCES["asked_for"]
"""The reason that an approver is given for a call with the `hold` option."""

Statement = tuple[str, Sequence[Any]]
"""A change to Reach's own store. Only `storage` makes statements, and other packages pass them along."""


class Decision(Struct):
    """Who approved or rejected a held call, through what, when and why."""

    approval: str
    approved: bool
    by: str
    via: str
    at: float
    reason: str = ""
    on_behalf_of: str | UnsetType = UNSET
    """The person for whom `by` says that it decided. Reach has not authenticated that person."""


class Deadline(Protocol):
    """The timer that ends a call which takes too long."""

    expired: bool
    questions: int
    """How many questions are open with the user. Nothing restarts the timer until all are answered."""

    def remaining(self) -> float:
        """Returns the seconds that the call has left."""

    def pause(self) -> None:
        """Stops the timer while a source starts or a person is asked."""

    def restart(self) -> None:
        """Gives the call its whole timeout again."""

    def stop(self, error: CallError) -> None:
        """Ends the call early with `error`, which becomes `outcome_unknown` if a write may have run."""


class PendingRecords(Protocol):
    """The records of a plan's or a script's finished reads, which share commits."""

    async def add(self, *rows: Statement) -> None:
        """Takes a step's rows, each with its insert as for `Database.append`, and returns at once."""

    async def commit(self) -> None:
        """Returns once everything that was added has been committed, or raises StoreError."""

    async def close(self, *own: Statement) -> None:
        """Commits what is left together with the plan's own statements."""


class Attempt(Struct):
    """One try at reaching the back end: how long it took, and how it failed if it did."""

    microseconds: int
    error: ErrorCode | None


class CallRecord(Struct):
    """What is stored about a call when it ends. Stages add to the record, and never decide anything by it."""

    facts: JsonObject = {}
    """Further entries for the audit row."""
    marks: list[tuple[str, int]] = []
    """When each stage began, in nanoseconds, for the audit row's timings."""


_ABSENT: Any = None
"""The value of a field that a stage has yet to set. Only later stages read such a field, so its type has no None."""


class Call(Struct, eq=False):
    """One call to a tool: what was asked, and what the stages have found out so far.

    An adapter reads `arguments`, `caller`, `tool` and `options`. It may add to `warnings` and `caveats`, and report
    `progress`. The other fields belong to the pipeline.
    """

    # What was asked.
    caller: Caller
    name: str
    arguments: JsonObject
    """A stage that rewrites the arguments assigns a new dict, so that the caller's own is never changed."""
    options: CallOptions = NO_OPTIONS
    interface: Interface = "sdk"
    on_progress: OnProgress | None = None
    ask_user: AskUser | None = None
    """Puts a back end's own question (MCP elicitation params) to the user, where the interface can."""

    # How Reach itself came to make the call. A caller can set none of these.
    route: Route = "name"
    reads_only: bool = False
    """Whether the call is refused unless its tool only reads."""
    harmless_only: bool = False
    """Whether the call is refused if its tool may be destructive."""
    client_name: str | None = None
    """The tool that an MCP client named in `tools/call`, which is the name that its own permission prompt judged."""
    version: int | None = None
    """The one version of the tool that may run, as for an approved call."""
    stands_for: str | None = None
    """A fingerprint to use in place of the call's own: a plan's, or that of the call that a fallback replaces."""
    charges: Sequence[Charge] = ()
    """For a fallback that was held, what the calls that it stands in for cost under their limits."""
    parent: "Call | None" = None
    """The call on whose behalf this call is made. The model reads only the topmost call, so only that gets a view."""
    decision: Decision | None = None
    """Set when a held call is resumed. Its arguments are then frozen: no stage may rewrite them."""
    position: PlanPosition = OUTSIDE_PLANS
    patient: bool = False
    """Whether the caller waits for a task's outcome, however long. A call with a `parent` always does."""
    page_link: str | None = None
    """The URL that the back end gave for this page of a result, where arguments alone do not lead to the page."""
    rows_before: int | None = None
    """How many rows the pages before this one held, if they were all fetched for the same call."""

    # Set by the audit stage.
    trace_id: str = ""
    traceparent: str | None = None
    """The W3C trace context that adapters send on to the back end."""
    started: float = 0
    """When the call began, by the store's clock."""
    arrived: int = 0
    """When the call began, in nanoseconds of a monotonic clock, which orders the calls of one process."""

    # Set on the way to the back end.
    size: int = 0
    """The bytes of the arguments as JSON, with the values of their references."""
    texts: Sequence[str] = ()
    """The texts that Reach has encoded as base64 in the arguments, for the checks that read what is written."""
    tool: Tool = _ABSENT
    """Absent until `resolved` is true."""
    resolved: bool = False
    allowance: Allowance = _ABSENT
    """All the caller's grants that cover the tool. Absent before the grant stage."""
    grant: Grant = _ABSENT
    """The first of those grants that admits the final arguments. Absent before the constraints stage."""
    confirm_applies: bool | None = None
    """Whether the arguments meet the conditions of the call's `confirm` rule, if that has been worked out."""
    hold_reason: str | None = None
    """Forces approval, whatever the tool's own rule."""
    untraced: HoldReason | None = None
    """Why the request guard cannot trace the call to the user's words."""
    traced: bool = False
    """Whether the session has user messages, and the request guard has passed the call."""
    held_together: list[Any] | None = None
    """If this is a list, a call that needs approval adds its `HeldCall` here, to share one approval with others."""
    identical_hold: str | None = None
    """The id of the approval that an identical call was waiting for when this call came."""
    accounts: dict[str, Account] | None = None
    """The user's own accounts that the tool acts with, by credential."""
    upstream_key: str | None = None
    """The idempotency key that every attempt of a keyed write sends."""
    deadline: Deadline = _ABSENT
    """Absent before the timeout stage, which comes before any adapter runs."""
    queued_seconds: float = 0
    """How long the call has waited for a slot."""

    # Set while the call runs.
    attempts: list[Attempt] = []
    sent: bool = False
    """Whether the back end may have been reached, by an attempt that is under way or whose end is unknown."""
    abandoned: bool = False
    """Whether the caller will not receive this call's outcome."""
    answer_early: Callable[[Outcome], None] | None = None
    """Gives the caller an outcome while the call runs on."""
    task_id: str | None = None
    """The task that the call runs on as, once the caller has been answered `pending`."""
    cancelled: bool = False
    """Whether someone cancelled that task, or the caller cancelled a write whose tool has `repeats: run`."""

    # Where the outcome came from, and what goes with it.
    outage: bool = False
    """Whether the call failed because its back end is in trouble."""
    mcp_error: int | None = None
    """The JSON-RPC error code that an MCP back end answered with."""
    replay_of: str | None = None
    """The trace id of the earlier call whose outcome answers this call."""
    cached: bool = False
    page: Page | None = None
    """Where the answer stands among the pages of its result, if it may be one of several."""
    fell_back: bool = False
    """Whether the tool's fallback was tried."""
    warnings: list[str] = []
    caveats: list[Caveat] = []
    """Facts about the result that stages and adapters learn on the way. They end up in the outcome."""
    provenance: Provenance | None = None
    """The results that the call's arguments or its own result are made from, if there are any."""
    masked_as: Sequence[str] = ()
    """The tools that were called beneath this call. Their masks hold for its record too."""
    tokens_saved: int | None = None
    """How many tokens of the result the model was spared, if the result had to be cut."""

    # What is committed before the answer leaves.
    record: CallRecord = field(default_factory=CallRecord)
    writes: list[Statement] = []
    """Changes that are committed with the audit row, in one transaction."""
    appended: Statement | None = None
    """The same for one row of a busy table, as `Database.append` takes it."""
    step_records: PendingRecords | None = None
    """Set while the call runs steps."""

    _fingerprint: tuple[JsonObject, str, bool] | None = None
    """The arguments that the latest fingerprint was made from, the fingerprint, and whether they were respelled."""

    _budget: RequestBudget | None = None

    def request_budget(self) -> RequestBudget:
        """Returns the budget that this call shares with its parent, and with all the calls beneath that."""
        if self._budget is None:
            # The audit stage ends a request, so one that is outside it is not counted against its agent.
            agent = self.caller.shares[0] if self.started else None
            self._budget = self.parent.request_budget() if self.parent else RequestBudget(agent)
        return self._budget

    def end_request(self) -> None:
        """Frees the agent's share of memory, if this call is the outermost one of its request."""
        if self._budget and not self.parent:
            self._budget.end()

    def received(self, size: int) -> None:
        """Counts the bytes of the answer so far against the request, if the call is a large read or has a parent.

        Raises:
            CallError: The request holds too much, so the rest of the answer must not be read.
        """
        is_counted = self.parent or (size > limits.LARGE_REQUEST_BYTES and self.tool.effect == "read")
        # Each poll's answer replaces the one before.
        if is_counted and self.route != "poll":
            is_write = self.resolved and self.tool.effect != "read"
            try:
                self.request_budget().reserve(self.trace_id, size, is_write=is_write)
            except CallError as error:
                error.executed = "yes"
                raise

    def mark(self, stage: str) -> None:
        """Counts the time from now until the next mark as `stage`'s. Only a stage that has work to do marks itself."""
        self.record.marks.append((stage, perf_counter_ns()))

    def waited(self, seconds: float) -> None:
        """Adds a wait for a slot, so that the time is not held against the back end."""
        self.queued_seconds = self.record.facts["queued_seconds"] = round(self.queued_seconds + seconds, 3)

    def fingerprint(self) -> str:
        """Gives a hash that is the same for one caller's identical calls, however their arguments are spelled."""
        if self.stands_for:
            return self.stands_for
        if self._fingerprint is None or self._fingerprint[0] is not self.arguments:
            spelled = canonical(self.tool, self.arguments)
            digest = self.caller.fingerprint(self.tool.name, spelled)
            self._fingerprint = self.arguments, digest, spelled is not self.arguments
        return self._fingerprint[1]

    def fingerprints(self) -> tuple[str, str]:
        """Gives the fingerprint, and the hash of the arguments as spelled, which older stored entries have instead."""
        own = self.fingerprint()
        is_same = not self.stands_for and self._fingerprint and not self._fingerprint[2]
        return own, own if is_same else self.caller.fingerprint(self.tool.name, self.arguments)

    def has_fingerprint(self, fingerprint: str | None) -> bool:
        """Says whether a stored fingerprint is that of this call, made in any MCP session of the caller's key."""
        return across_sessions(fingerprint or "") in map(across_sessions, self.fingerprints())

    def beneath(self, name: str, arguments: JsonObject, route: Route) -> "Call":
        """Returns a new call that this call makes for the same caller, such as a plan's step or a fallback."""
        return Call(
            self.caller,
            name,
            arguments,
            self.options.inherited(),
            self.interface,
            self.on_progress,
            self.ask_user,
            route=route,
            reads_only=self.reads_only,
            harmless_only=self.harmless_only,
            parent=self,
        )

    def progress(self, progress: Progress) -> None:
        """Reports that the back end is alive and working, which starts the call's timeout again.

        Args:
            progress: What to tell the caller, if the caller listens for progress.
        """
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
