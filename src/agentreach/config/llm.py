"""The `llm` section."""

from agentreach.core.model import Model, Seconds


class LlmSettings(Model):
    """Any OpenAI-compatible server."""

    base_url: str
    model: str
    api_key: str | None = None
    timeout: Seconds = 20
