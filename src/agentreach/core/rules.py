"""Rules about argument values, as grants and `confirm` state them."""

from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from agentreach.core.model import Model, mistake
from agentreach.core.patterns import Pattern


class Constraint(Model):
    """What one argument must be. Every part that is given must hold."""

    context: str | None = None
    """Equal to, or a member of, this value of the session's context."""
    enum: list[Any] | None = None
    min: Decimal | None = None
    max: Decimal | None = None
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

Confirm = bool | Conditions
"""Whether a call needs approval: always, never, or when its arguments meet the conditions."""
