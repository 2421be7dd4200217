"""What the operator wants hidden in arguments and results."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from agentreach.core.model import Model, mistake, nearest
from agentreach.core.patterns import compiled

KINDS = ("phone", "email", "card", "id_number")


class Mask(Model):
    fields: list[str] = Field(default_factory=list)
    """Keys whose values are hidden, at any depth."""
    patterns: list[str] = Field(default_factory=list)
    """phone, email, card, id_number, or a regular expression."""
    hide_from: Literal["record", "model", "both"] = Field(default="both", alias="from")

    def field_keys(self) -> set[str]:
        """A path such as customer.phone hides every `phone`, which errs on the safe side."""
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
    """The same for card_number, cardNumber and Card-Number."""
    return name.casefold().replace("_", "").replace("-", "").replace(" ", "")
