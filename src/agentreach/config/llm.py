"""The `llm` section."""

from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from agentreach.config.urls import HttpUrl
from agentreach.core.model import Model, Seconds


class LlmSettings(Model):
    """Any OpenAI-compatible server."""

    base_url: Annotated[HttpUrl, AfterValidator(lambda url: url.rstrip("/"))]
    """What comes before /chat/completions or /embeddings."""
    model: str
    api_key: Annotated[str, StringConstraints(strip_whitespace=True)] | None = None
    timeout: Seconds = 20
    """For one request."""
