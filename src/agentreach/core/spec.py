"""A tool as its author describes it."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from agentreach.core.codec import JsonObject
from agentreach.core.lifecycle import Moment, Probe, Rollout
from agentreach.core.masks import Mask
from agentreach.core.model import Model, Rate, Seconds, mistake
from agentreach.core.rules import Confirm
from agentreach.core.tasks import TaskSetting

Effect = Literal["read", "write", "destructive"]
Idempotency = Literal["safe", "key", "none"]


class RetryPolicy(Model):
    shorthand = "times"

    times: int = Field(default=3, ge=0, le=20)
    """Attempts after the first."""
    backoff: Seconds = 0.3
    """The first wait. Each later one is twice as long."""


class BreakerPolicy(Model):
    calls: int = Field(default=10, ge=1)
    """The fewest calls within `window` from which a failure rate is judged."""
    failure_rate: float = Field(default=0.5, gt=0, le=1)
    window: Seconds = 30
    timeouts: int = Field(default=3, ge=1)
    """Timeouts in a row that open the breaker."""
    open_for: Seconds = 30


class KeyPlacement(Model):
    """Where the back end expects its idempotency key."""

    header: str = "Idempotency-Key"
    argument: str | None = None
    """An argument to carry the key, instead of a header."""


class Fallback(Model):
    """What to do when the back end is down and the call provably changed nothing."""

    message: str | None = None
    tool: str | None = None
    arguments: dict[str, str] | None = None
    """Each of the fallback tool's arguments, and which of this tool's it takes. Default: the same arguments."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.message is None) == (self.tool is None):
            raise mistake("give either message or tool")
        return self


class ToolSettings(Model):
    """Everything that can be said of a tool apart from its name and back end. A source's `overrides` take these."""

    description: str = ""
    input: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})
    """JSON Schema of the arguments."""
    output: JsonObject | None = None
    """JSON Schema of the result."""
    enabled: bool = True

    effect: Effect | None = None
    """Inferred from the name and the back end when absent."""
    confirm: Confirm | None = None
    """Whether calls need approval. Default: when destructive."""
    approver: str | None = None
    """Only an operator with this role may approve."""
    agent: str | None = None
    """The entry of `agents` under whose grants a Python tool's own calls are made. Default: its caller's."""
    rate: Rate | None = None
    """A limit over all callers."""
    normalize: dict[str, str] = Field(default_factory=dict)
    """A normaliser for each argument that its schema's `format` does not settle."""
    mask: list[Mask] = Field(default_factory=list)

    idempotency: Idempotency | None = None
    """Default: safe for a read, otherwise none."""
    idempotency_key: KeyPlacement = KeyPlacement()
    timeout: Seconds | None = None
    """Covers queueing and retries."""
    task: TaskSetting = None
    """A call that takes long answers `pending` with an id, and runs on."""
    retry: RetryPolicy = RetryPolicy()
    breaker: BreakerPolicy = BreakerPolicy()
    concurrency: int | None = Field(default=None, ge=1)
    """Calls at once. Default: a share in its back end's 20."""
    cache: Seconds | None = None
    """How long one caller's identical read is answered from memory."""
    fallback: Fallback | None = None
    health: Probe | None = None
    rollout: Rollout | None = None
    deprecate_after: Moment | None = None
    """From then on, every result carries a warning."""

    tags: list[str] = Field(default_factory=list)
    category: str | None = None
    examples: list[str] = Field(default_factory=list)
    """Requests that this tool answers."""
    priority: int = 0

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


class ToolSpec(ToolSettings):
    """A named tool. Its one further key, such as `http`, names the adapter and holds that adapter's settings."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1, max_length=512)
