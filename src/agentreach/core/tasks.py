"""What an author can say of a tool that takes long."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agentreach.core.model import Model, Seconds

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
    failed: tuple[State, ...] = ("failed", "failure", "error", "cancelled", "canceled", "aborted", "expired")
    result: str = "."
    """The field of the last answer that is the result."""
    every: Seconds = 1
    cancel: str | None = None
    """The tool that stops a job. It is given the same arguments."""


class TaskPolicy(Model):
    wait: float = Field(default=1, ge=0, allow_inf_nan=False)
    """Seconds after which the call answers `pending`."""
    required: bool = False
    """Refuse a 2026 MCP client that lacks the tasks extension, instead of pointing its model to get_task."""
    poll: JobPolling | None = None


def _switch(given: Any) -> Any:
    return {} if given is True else None if given is False else given


TaskSetting = Annotated[TaskPolicy | None, BeforeValidator(_switch, json_schema_input_type=TaskPolicy | bool | None)]
