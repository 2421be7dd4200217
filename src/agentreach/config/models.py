"""The settings for language and embedding models: the `llm` and `routing` sections."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StringConstraints, ValidationInfo, field_validator, model_validator

from agentreach.config.urls import HttpUrl
from agentreach.core.model import Model, Pattern, Seconds, mistake


class LlmSettings(Model):
    """Any OpenAI-compatible server."""

    base_url: Annotated[HttpUrl, AfterValidator(lambda url: url.rstrip("/"))]
    """What comes before /chat/completions or /embeddings."""
    model: str
    """The model's name on that server."""
    api_key: Annotated[str, StringConstraints(strip_whitespace=True)] | None = None
    """The server's key, if it needs one."""
    timeout: Seconds = 20
    """For one request."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Further fields for every request, such as `enable_thinking: false` or `dimensions: 512`."""


Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class RoutingRule(Model):
    """Puts one tool first when any of `keywords`, `pattern` and `intent` matches."""

    tool: Phrase
    """The tool to put first."""
    keywords: list[Phrase] = Field(default_factory=list)
    """Words or phrases, in any case."""
    pattern: Pattern | None = None
    """A regular expression, searched for in the request."""
    intent: Phrase | None = None
    """A label that is given as the hint, or as the whole request."""
    priority: int = 0
    """Where several rules match, the highest wins."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if not (self.keywords or self.pattern or self.intent):
            raise mistake("give at least one of keywords, pattern and intent")
        return self


class RoutingSettings(Model):
    """How a request in plain words is matched to a tool."""

    model: Phrase | None = None
    """The embedding model: a hub name, a folder, or `none`. Default: the built-in one, with the `semantic` extra."""
    endpoint: LlmSettings | None = None
    """An OpenAI-compatible embeddings server, in place of `model`."""
    rules: list[RoutingRule] = Field(default_factory=list)
    """Rules that put a tool ahead of the search results."""
    confidence: float = Field(default=0.92, ge=0.5, le=1)
    """How likely the first candidate must be for a search to be `confident`. At 1, only rules are."""
    learn: bool = True
    """Whether a search that is followed by a successful call is remembered. Feedback always is."""
    write_examples: bool = False
    """Have the `llm` write example requests for each tool that declares none."""

    @field_validator("model")
    @classmethod
    def _locate_folder(cls, model: str | None, info: ValidationInfo) -> str | None:
        """Makes a folder's path absolute, so that it cannot be mistaken for a hub name."""
        if model is None or model == "none":
            return model
        with suppress(OSError, RuntimeError):
            folder = Path((info.context or {}).get("base", ""), Path(model).expanduser())
            if folder.is_dir():
                return str(folder.absolute())
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
            raise mistake(f"there is no folder {model}. Give a folder, a hub name such as owner/model, or none")
        return model

    @model_validator(mode="after")
    def _one_embedder(self) -> Self:
        if self.model and self.endpoint:
            raise mistake("give either model or endpoint")
        return self
