"""The `llm` section."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, StringConstraints

from agentreach.core.model import Model, Seconds, mistake


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise mistake("expected a URL such as http://127.0.0.1:8080/v1")
    return url.rstrip("/")


class LlmSettings(Model):
    """Any OpenAI-compatible server."""

    base_url: Annotated[str, AfterValidator(_base_url)]
    """What comes before /chat/completions or /embeddings."""
    model: str
    api_key: Annotated[str, StringConstraints(strip_whitespace=True)] | None = None
    timeout: Seconds = 20
    """For one request."""
