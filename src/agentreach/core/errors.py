"""Errors, split by who can act on them.

`ReachError` is for the programmer or operator, and is raised. `CallError` is for the model: it ends one call, and
reaches the caller as an Outcome. Adapters raise the subclasses below, which name how far the request got, because
that decides whether another attempt is safe.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Literal

from agentreach.core.codec import storable

ErrorCode = Literal[
    "unauthenticated",
    "forbidden",
    "tool_not_found",
    "invalid_params",
    "rate_limited",
    "conflict",
    "too_large",
    "not_found",
    "tool_offline",
    "circuit_open",
    "timeout",
    "outcome_unknown",
    "upstream_error",
    "cancelled",
    "internal",
]
Executed = Literal["no", "yes", "unknown"]

REJECTED = "The call was rejected"
"""Begins the message for a call that a person rejected, which has the same code as one that a grant forbids."""


class ReachError(Exception):
    """Reach was used wrongly, or cannot work as it is set up."""


class ConfigError(ReachError):
    """A config file or a tool spec is invalid."""


class StoreError(ReachError):
    """Reach's own database could not be read or written."""


class CallError(Exception):
    """Ends a call with an error outcome.

    Args:
        code: The kind of error, for programs.
        message: What went wrong, and what the model should do next.
        executed: Whether the tool ran.
        retry_after: Seconds after which the same call may succeed.
    """

    outage: ClassVar[bool] = False
    """Whether the back end is in trouble, as opposed to this request. Outages are retried and open the breaker."""

    def __init__(
        self, code: ErrorCode, message: str, *, executed: Executed = "no", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = storable(message)
        self.executed = executed
        self.retry_after = retry_after


class Unreachable(CallError):
    """The request provably never left: no connection could be made, or the source is down."""

    outage = True

    def __init__(self, message: str) -> None:
        super().__init__("tool_offline", message)


class Interrupted(CallError):
    """The request may have been executed: the link broke after sending, or the back end answered with a 5xx."""

    outage = True

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__("upstream_error", message, executed="unknown", retry_after=retry_after)


class Busy(CallError):
    """The back end got the request and asked for it again later, as with HTTP 429."""

    outage = True

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__("upstream_error", message, retry_after=retry_after)


class Declined(CallError):
    """A healthy back end refused the request and changed nothing, as with HTTP 404 or a rolled-back statement."""

    def __init__(self, message: str) -> None:
        super().__init__("upstream_error", message)


class Failed(CallError):
    """The tool ran and reported a failure of its own, such as a non-zero exit status or an exception."""

    def __init__(self, message: str) -> None:
        super().__init__("upstream_error", message, executed="yes")


class Oversize(CallError):
    """The tool ran, and its result is past the limit."""

    def __init__(self, limit: int) -> None:
        message = f"The result is larger than the limit of {limit:,} bytes. Ask the tool for less."
        super().__init__("too_large", message, executed="yes")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import within the block into a ConfigError that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs the '{extra}' extra, since {error.name} is not installed. "
            f'In the Agent-Reach checkout, run: pip install ".[{extra}]"'
        ) from error
