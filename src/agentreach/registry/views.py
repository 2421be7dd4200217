"""The shapes of the registry's reports."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentreach.core.codec import JsonObject
from agentreach.core.spec import Effect
from agentreach.core.tool import Home

State = Literal["online", "offline", "disabled"]


class ToolQuery(Struct, forbid_unknown_fields=True):
    q: str = ""
    """Words that the name, description or tags must hold."""
    source: str | None = None
    state: State | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str = ""


class RolloutView(Struct, forbid_unknown_fields=True):
    share: float
    tool: str | None = None
    against: int | None = None
    intent: str | None = None


class ToolSummary(Struct):
    name: str
    description: str
    effect: Effect
    version: int
    home: Home
    source: str | None
    provider: str | None
    adapter: str
    state: State
    reason: str | None
    tags: list[str]
    held: bool
    rollout: RolloutView | None


class ToolPage(Struct):
    tools: list[ToolSummary]
    next: str | None
    total: int
    problems: list[str]


class VersionView(Struct):
    version: int
    created: datetime
    by: str
    current: bool
    withdrawn: bool
    diff: str


class ToolDetail(Struct):
    tool: ToolSummary
    definition: JsonObject
    versions: list[VersionView]


class SourceSummary(Struct):
    name: str
    adapter: str
    home: Home
    tools: int
    problems: list[str]


class HeldChange(Struct):
    id: str
    source: str
    tool: str
    seen: datetime
    rejected: bool
    diff: str


class Arm(Struct):
    tool: str
    version: int
    calls: int
    success_rate: float
    p50_ms: float
    p95_ms: float


class Comparison(Struct):
    rollout: RolloutView | None
    arms: list[Arm]
