"""A grant's `limits` as the operator writes them, and what one call costs under a limit. `access` enforces them."""

import re
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Struct
from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from agentreach.core.model import WINDOWS, Model, Rate, mistake

Per = Literal["user", "tenant", "session", "agent"]

_CAP = rf"^\s*(\d{{1,15}}(?:\.\d{{1,18}})?)\s*/\s*({'|'.join(WINDOWS)})s?\s*$"


class Cap(NamedTuple):
    """The most that may be spent in any one second, minute, hour or day."""

    amount: Decimal
    unit: str

    def __str__(self) -> str:
        return f"{self.amount:f}/{self.unit}"


def _cap(given: object) -> Cap:
    if not (match := re.match(_CAP, str(given).lower())):
        raise mistake(f"'{given}' is not an amount for a period. Write one like 500/day or 99.50/hour.")
    return Cap(Decimal(match[1]), match[2])


Max = Annotated[Cap, BeforeValidator(_cap), PlainSerializer(str), WithJsonSchema({"type": "string", "pattern": _CAP})]


class Limit(Model):
    """Caps the number of a grant's calls, or the total of one of their arguments."""

    calls: Rate | None = None
    """How many calls may run, such as 5/hour."""
    sum: str | None = Field(default=None, min_length=1)
    """The argument to add up, as a name or a dotted path."""
    max: Max | None = None
    """The most that `sum` may come to, such as 500/day."""
    per: Per = "agent"
    """Who has a count of their own."""

    @property
    def cap(self) -> Cap:
        """The most that may be spent. Under `calls`, each call costs 1."""
        if self.calls:
            return Cap(Decimal(self.calls.calls), self.calls.unit)
        assert self.max
        return self.max

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (bool(self.calls), bool(self.sum), bool(self.max)) not in ((True, False, False), (False, True, True)):
            raise mistake("a limit has either `calls`, or both `sum` and `max`")
        return self


class Counter(Struct, frozen=True):
    """One count under a limit: which limit it is, and whose count."""

    agent: str | None
    tools: list[str]
    """The grant's tools and tags."""
    sum: str | None
    """The argument that is added up, or None if calls are counted."""
    max: str
    period: str
    per: Per
    tenant: str | None = None
    user: str | None = None
    session: str | None = None


class Charge(Struct, frozen=True):
    """What one call adds to one count. Amounts are decimal text, which no encoding rounds."""

    key: str
    counter: Counter
    amount: str
