"""The `agents`, `roles` and `operators` sections."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from agentreach.core.model import Model, Rate, mistake
from agentreach.core.rules import Conditions, Confirm

Key = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given, json_schema_input_type=list[str] | str),
]


class FromContext(Model):
    context: str


class Grant(Model):
    tools: Names = Field(default_factory=list)
    """Names or globs."""
    tags: Names = Field(default_factory=list)
    where: Conditions = Field(default_factory=dict)
    only: list[str] | None = None
    """The only arguments that may be given."""
    bind: dict[str, FromContext] = Field(default_factory=dict)
    """Arguments set from the session's context, which the model neither sees nor sets."""
    rate: Rate | None = None
    """For each agent, over all the tools of this grant."""
    confirm: Confirm | None = None
    """Overrides the tool's own rule."""

    @model_validator(mode="after")
    def _names_tools(self) -> Self:
        if not (self.tools or self.tags):
            raise mistake("a grant needs tools or tags")
        return self


class AgentSettings(Model):
    key: Key | None = None
    """Calls tools and nothing else."""
    host_key: Key | None = None
    """Also opens sessions, sets their context and approves."""
    grants: list[Grant] = Field(default_factory=list)
    roles: Names = Field(default_factory=list)
    """Adds the grants of these entries of `roles`."""
    rate: Rate | None = None
    """Over all the agent's calls."""
    session_rate: Rate | None = None
    """Over the calls of each one of its sessions."""
    expose: Annotated[str, Field(pattern="^(auto|ask)$")] = "auto"
    """With `ask`, the model sees only `ask` and `read_result`."""
    pin: Names = Field(default_factory=list)
    """Tools that the model always sees directly."""


class RoleSettings(Model):
    grants: list[Grant] = Field(default_factory=list)


class OperatorSettings(Model):
    key: Key | None = None
    roles: Names = Field(default_factory=list)
    """admin, approver, auditor, metrics, or your own."""
