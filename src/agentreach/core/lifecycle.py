"""The settings that say whether a tool is up, and how a change reaches its callers."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from agentreach.core.model import Model, Seconds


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
    every: Seconds = 30
    timeout: Seconds = 5
    failures: int = Field(default=3, ge=1)
    """Failures in a row that make the tool offline."""


class Rollout(Model):
    """Sends a share of a tool's callers to this definition, or to another tool. The rest stay where they were."""

    shorthand = "share"

    share: float = Field(ge=0, le=1)
    tool: str | None = None
    """Another provider's tool, which takes the same arguments. Default: the share gets this definition."""
    against: int | None = Field(default=None, ge=1)
    """The version that the rest get. Default: the one before."""
    intent: str | None = None
    """Only calls whose intent holds these words take part."""
