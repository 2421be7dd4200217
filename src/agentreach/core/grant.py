"""A grant as the operator writes it, and the grants that one agent has for one tool. `access` enforces them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from agentreach.core.model import Model, Rate, mistake
from agentreach.core.spec import Conditions, Confirm
from agentreach.core.spending import Limit

Names = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given, json_schema_input_type=list[str] | str),
]


class FromContext(Model):
    """Names the key of the session's context that an argument is set from."""

    context: str
    """The key in the session's context."""


class Grant(Model):
    """Allows an agent to call some tools, with optional limits on the arguments and the rate."""

    tools: Names = Field(default_factory=list)
    """The granted tools, as names or globs."""
    tags: Names = Field(default_factory=list)
    """Grants every tool that has one of these tags."""
    where: Conditions = Field(default_factory=dict)
    """Constraints by argument, or by dotted path. A name with dots is one argument only where the schema has it."""
    only: list[str] | None = None
    """The only arguments that may be given."""
    bind: dict[str, FromContext] = Field(default_factory=dict)
    """Arguments set from the session's context, which the model neither sees nor sets."""
    rate: Rate | None = None
    """A rate limit for each agent, over all the tools of this grant."""
    limits: list[Limit] = Field(default_factory=list, max_length=16)
    """Caps on the calls that run, or on the total of an argument, over all the tools of this grant."""
    confirm: Confirm | None = None
    """Overrides the tool's own rule."""

    @model_validator(mode="after")
    def _names_tools(self) -> Self:
        if not (self.tools or self.tags):
            raise mistake("a grant needs tools or tags")
        return self


@dataclass(slots=True)
class Allowance:
    """What one agent may do with one tool."""

    grants: list[Grant]
    bound: dict[str, str]
    """Context keys, by the argument that each sets."""
    named: bool = False
    """Whether the grants name the tool, as opposed to reaching it by glob or tag."""
    problems: list[str] | None = None
    """The rules that cannot be applied to the tool. None until first needed, since that walks its schema."""
    lookalikes: Sequence[str] = ()
    """Names in grants with rules that are a typo away from this tool's, which only a broad grant reaches."""
