"""What the operator wants hidden in arguments and results."""

from typing import Literal

from pydantic import Field

from agentreach.core.model import Model


class Mask(Model):
    fields: list[str] = Field(default_factory=list)
    """Keys whose values are hidden, at any depth."""
    patterns: list[str] = Field(default_factory=list)
    """phone, email, card, id_number, or a regular expression."""
    hide_from: Literal["record", "model", "both"] = Field(default="both", alias="from")
