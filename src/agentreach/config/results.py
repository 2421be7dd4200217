"""The `results` section."""

from pydantic import Field

from agentreach.core.model import Model


class ResultSettings(Model):
    budget: int = Field(default=2000, ge=1)
    """Tokens of data that the model is shown."""
    text_budget: int = Field(default=10_000, ge=1)
    """Tokens of text, which may be a file about to be edited."""
