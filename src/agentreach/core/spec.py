"""A tool's settings, as its author writes them in a config file or passes them to `register`.

To add a setting, add a field to `ToolSettings` and read `call.tool.spec` in the stage that acts on the setting. Mark
the field with `Safeguard` if earlier versions must obey it. The docstrings here become the descriptions in the schema.
"""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from agentreach.core.codec import JsonObject
from agentreach.core.model import Model, Pattern, Rate, Seconds, compiled, mistake, nearest
from agentreach.core.pages import Pagination


def _end_of_day(given: Any) -> Any:
    if isinstance(given, str) and len(given) == len("2030-01-31"):
        given = date.fromisoformat(given)
    return datetime.combine(given, time.max) if type(given) is date else given


Moment = Annotated[
    datetime, BeforeValidator(_end_of_day), AfterValidator(lambda given: given.replace(tzinfo=given.tzinfo or UTC))
]
"""A time, in UTC unless it says otherwise, or a date, which stands for that day's end."""


class Probe(Model):
    """An address that answers a GET with 2xx while the tool works."""

    shorthand = "url"

    url: str = Field(pattern=r"^https?://[^/]")
    """The address of a GET with no credential, which passes on 2xx."""
    every: Seconds = 30
    """Seconds between probes."""
    timeout: Seconds = 5
    """Seconds that one probe may take."""
    failures: int = Field(default=3, ge=1)
    """Failures in a row that make the tool offline."""


class Rollout(Model):
    """Sends a share of a tool's callers to this definition, or to another tool. The rest stay where they were."""

    shorthand = "share"

    share: float = Field(ge=0, le=1)
    """From 0 to 1. A session stays on its side in every process, and calls with no session are drawn one by one."""
    tool: str | None = None
    """Another provider's tool, which takes the same arguments. Default: the share gets this definition.

    It must be a read if this tool is.
    """
    against: int | None = Field(default=None, ge=1)
    """The version that the rest get. Default: the one before, or through the API, a running rollout's."""
    intent: str | None = None
    """Only calls whose intent holds these words take part."""


KINDS = ("phone", "email", "card", "id_number")


class Mask(Model):
    """Values that are hidden from the audit, the model or both."""

    fields: list[str] = Field(default_factory=list)
    """Keys whose values are hidden, at any depth."""
    patterns: list[str] = Field(default_factory=list)
    """phone, email, card, id_number, or a regular expression."""
    hide_from: Literal["record", "model", "both"] = Field(default="both", alias="from")
    """Whether the values are hidden from the `record`, the `model` or `both`."""

    def field_keys(self) -> set[str]:
        """Returns the keys to hide. A path such as customer.phone hides every `phone`, which errs on the safe side."""
        return {field_key(key) for name in self.fields for key in (name, name.rpartition(".")[2])}

    @model_validator(mode="after")
    def _hides_something(self) -> Self:
        if not (self.fields or self.patterns):
            raise mistake("a mask needs fields or patterns")
        for index, pattern in enumerate(self.patterns):
            if pattern not in KINDS and re.fullmatch("[a-z_]+", pattern) and (kind := nearest(pattern, KINDS)):
                raise mistake(f"did you mean '{kind}'? For the word itself, write ({pattern}).", "patterns", index)
            compiled(pattern, "patterns", index)
        return self


def field_key(name: str) -> str:
    """Returns a field's name in a form that is the same for card_number, cardNumber and Card-Number."""
    return name.casefold().replace("_", "").replace("-", "").replace(" ", "")


class Constraint(Model):
    """What one argument must be. Every part that is given must hold."""

    context: str | None = None
    """Equal to, or a member of, this value of the session's context."""
    enum: list[Any] | None = None
    """The values that are allowed."""
    min: Decimal | None = None
    """The least value that is allowed."""
    max: Decimal | None = None
    """The greatest value that is allowed."""
    pattern: Pattern | None = None
    """A regular expression that the whole value must match."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise mistake("give at least one of context, enum, min, max and pattern")
        return self


def _plain_value_is_enum(given: Any) -> Any:
    if isinstance(given, dict | Constraint):
        return given
    return {"enum": given if isinstance(given, list) else [given]}


Conditions = dict[
    str,
    Annotated[
        Constraint, BeforeValidator(_plain_value_is_enum, json_schema_input_type=Constraint | list[Any] | str | float)
    ],
]
"""Constraints by argument name, or by dotted path for a nested one."""

Confirm = bool | Literal["client", "unrequested"] | Conditions
"""When a call needs approval: always, never, by its arguments, as an MCP client says, or unless the user asked."""


TASK_TIMEOUT = 60.0

State = str | bool | int


class JobPolling(Model):
    """For a back end that answers with a job's id. A field is a name, or names joined by dots; `.` is the whole."""

    tool: str
    """The read that tells how a job is doing."""
    arguments: dict[str, str] = Field(min_length=1)
    """Each of that tool's arguments, and the field of this tool's answer that it takes."""
    state: str = "status"
    """The field of that tool's answer that holds the job's state."""
    done: tuple[State, ...] = ("done", "complete", "completed", "finished", "success", "succeeded")
    """The states that mean success, in any letter case."""
    failed: tuple[State, ...] = ("failed", "failure", "error", "cancelled", "canceled", "aborted", "expired")
    """The states that mean failure. Any other state means that the job is running."""
    result: str = "."
    """The field of the last answer that is the result."""
    every: Seconds = 1
    """Seconds between polls."""
    cancel: str | None = None
    """The tool that stops a job. It is given the same arguments."""


class TaskPolicy(Model):
    """How a call that takes long becomes a task."""

    wait: float = Field(default=1, ge=0, allow_inf_nan=False)
    """Seconds after which the call answers `pending`."""
    required: bool = False
    """Refuse a 2026 MCP client that lacks the tasks extension, instead of pointing its model to get_task."""
    poll: JobPolling | None = None


def _switch(given: Any) -> Any:
    return {} if given is True else None if given is False else given


TaskSetting = Annotated[TaskPolicy | None, BeforeValidator(_switch, json_schema_input_type=TaskPolicy | bool | None)]


Effect = Literal["read", "write", "destructive"]
Idempotency = Literal["safe", "key", "none"]


class RetryPolicy(Model):
    """How often a call is tried again after its back end failed, where a repeat is safe."""

    shorthand = "times"

    times: int = Field(default=3, ge=0, le=20)
    """Attempts after the first."""
    backoff: Seconds = 0.3
    """The first wait. Each later one is twice as long."""


class BreakerPolicy(Model):
    """When calls to a failing back end are refused at once, and for how long."""

    calls: int = Field(default=10, ge=1)
    """The fewest calls within `window` from which a failure rate is judged."""
    failure_rate: float = Field(default=0.5, gt=0, le=1)
    """The share of those calls that must meet an outage for the breaker to open."""
    window: Seconds = 30
    """The seconds over which the failure rate is judged."""
    timeouts: int = Field(default=3, ge=1)
    """Timeouts in a row that open the breaker."""
    open_for: Seconds = 30
    """The seconds for which calls are refused. One probe then goes through."""


class KeyPlacement(Model):
    """Where the back end expects its idempotency key."""

    header: str = "Idempotency-Key"
    """The header that carries the key."""
    argument: str | None = None
    """An argument to carry the key, instead of a header."""


class Fallback(Model):
    """What to do when the back end is down and the call provably changed nothing."""

    message: str | None = None
    """Replaces the error's text. The status stays `error`."""
    tool: str | None = None
    """The tool to call instead, under the caller's own grants."""
    arguments: dict[str, str] | None = None
    """Each of the fallback tool's arguments, and which of this tool's it takes. Default: the same arguments."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.message is None) == (self.tool is None):
            raise mistake("give either message or tool")
        return self


class Safeguard(Enum):
    """Marks a tool setting that also holds for earlier versions, so that running one of them evades no safeguard.

    A session that is pinned to an earlier version, or is outside a rollout's share, gets the current version's
    safeguards and that version's other settings. `reach rollback` is different: it withdraws the current version,
    safeguards included.
    """

    KEEP = auto()
    """The current version's value holds."""
    KEEP_IF_SET = auto()
    """The current version's value holds, unless that value is empty or false."""
    MERGE = auto()
    """The items of both versions' lists hold."""


class ToolSettings(Model):
    """Everything that can be said of a tool apart from its name and back end. A source's `overrides` take these."""

    description: str = ""
    """What the tool does, in the words that the model and search read."""
    input: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})
    """JSON Schema of the arguments. Without it, the tool takes none."""
    output: JsonObject | None = None
    """JSON Schema of the result."""
    enabled: bool = True
    """With `false`, the tool is hidden from everyone."""

    effect: Effect | None = None
    """Inferred from the name and the back end when absent."""
    confirm: Annotated[Confirm | None, Safeguard.KEEP_IF_SET] = None
    """Whether calls need approval. Default: when destructive.

    With `client`, a call runs if an MCP client makes it by the tool's listed name, as that client has asked its user.
    Any other call that is not a read is held. This trusts whoever holds the key, and `approver` overrules it.

    With `unrequested`, a call runs only if the request guard traces it to the user's messages.
    """
    approver: Annotated[str | None, Safeguard.KEEP_IF_SET] = None
    """Only an operator with this role may approve."""
    trusted: Annotated[bool, Safeguard.KEEP] = False
    """No outsider can write what this tool returns, so the request guard trusts every address in its results."""
    agent: str | None = None
    """The entry of `agents` under whose grants a Python tool's own calls are made. Default: its caller's."""
    rate: Annotated[Rate | None, Safeguard.KEEP_IF_SET] = None
    """A limit over all callers."""
    normalize: dict[str, str] = Field(default_factory=dict)
    """A normaliser for each argument that its schema's `format` does not settle."""
    mask: Annotated[list[Mask], Safeguard.MERGE] = Field(default_factory=list)
    """Values to hide for this tool, besides those of the top-level `mask`."""

    idempotency: Idempotency | None = None
    """Default: safe for a read, otherwise none."""
    idempotency_key: KeyPlacement = KeyPlacement()
    repeats: Annotated[Literal["guard", "run"], Safeguard.KEEP] = "guard"
    """With `run`, a cancellation is passed on, and a write runs again after a cancellation, crash or timeout."""
    timeout: Seconds | None = None
    """Covers queueing and retries."""
    task: TaskSetting = None
    """A call that takes long answers `pending` with an id, and runs on."""
    retry: RetryPolicy = RetryPolicy()
    """How often a failed attempt is made again, where that is safe."""
    breaker: BreakerPolicy = BreakerPolicy()
    concurrency: int | None = Field(default=None, ge=1)
    """Calls at once. Default: a share in its back end's 20."""
    cache: Seconds | None = None
    """How long one caller's identical read is answered from memory."""
    fallback: Fallback | None = None
    health: Probe | None = None
    """A probe that takes the tool offline while it fails."""
    rollout: Rollout | None = None
    """Sends a share of new sessions to this definition, or to another tool."""
    deprecate_after: Annotated[Moment | None, Safeguard.KEEP_IF_SET] = None
    """From then on, every result carries a warning."""

    tags: Annotated[list[str], Safeguard.KEEP] = Field(default_factory=list)
    """Labels that grants can name, and that search reads."""
    category: str | None = None
    """The group in which a model finds the tool. Default: its source, or else its first tag."""
    examples: list[str] = Field(default_factory=list)
    """Requests that this tool answers."""
    priority: int = 0
    """In search, a higher priority settles a close call."""

    paginate: Pagination | Literal[False] | None = None
    """How pages are linked, where Reach cannot tell. With `false`, no answer is taken for a page."""
    budget: int | None = Field(default=None, ge=1)
    """Tokens of a result that the model is shown."""
    keep: list[str] = Field(default_factory=list)
    """The only fields of a result that the model is shown."""
    drop: list[str] = Field(default_factory=list)
    """Fields of a result that the model is not shown."""
    example: Any = None
    """A successful result. One of another shape is delivered with a warning."""
    summarize: bool = False
    """Have the `llm` summarise prose that is past the budget."""


def safeguards_for(earlier: ToolSettings, current: ToolSettings) -> dict[str, Any]:
    """Returns the settings that override an earlier version's own, as their `Safeguard` marks say."""
    kept = {}
    for name, setting in ToolSettings.model_fields.items():
        old, new = getattr(earlier, name), getattr(current, name)
        if Safeguard.MERGE in setting.metadata:
            kept[name] = [*old, *(item for item in new if item not in old)]
        elif Safeguard.KEEP in setting.metadata or (new and Safeguard.KEEP_IF_SET in setting.metadata):
            kept[name] = new
    return kept


class ToolSpec(ToolSettings):
    """A named tool. Its one further key, such as `http`, names the adapter and holds that adapter's settings."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1, max_length=512)
