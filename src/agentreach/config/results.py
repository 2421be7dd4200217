"""The `results` section."""

from collections.abc import Callable
from typing import Any

from pydantic import Field, ImportString, ValidationError, ValidatorFunctionWrapHandler, field_validator

from agentreach.core.clock import DAY
from agentreach.core.model import Model, Seconds, mistake


class ResultSettings(Model):
    budget: int = Field(default=2000, ge=1)
    """Tokens of data that the model is shown."""
    text_budget: int = Field(default=10_000, ge=1)
    """Tokens of text, which may be a file about to be edited."""
    tokenizer: ImportString[Callable[[str], int]] | None = None
    """`module:function`, which counts the tokens in a text. Default: a built-in estimate."""
    lifetime: Seconds = DAY
    """How long a result can be read, or referred to."""
    query_timeout: Seconds = 5
    """How long a filter or sort on a stored result may run."""
    summary_timeout: Seconds = 8
    """How long a tool with `summarize` waits for the model, before the plain view is used."""

    @field_validator("tokenizer", mode="wrap")
    @classmethod
    def _importable(cls, given: Any, load: ValidatorFunctionWrapHandler) -> Any:
        try:
            return load(given)
        except ValidationError:
            raise
        except Exception as error:
            raise mistake(f"{given} failed to load: {type(error).__name__}: {error}") from None
