"""The one client for OpenAI-compatible chat and embedding servers."""

from agentreach.config.llm import LlmSettings
from agentreach.core.codec import JsonObject


class LlmError(Exception):
    """The model could not be reached, was too slow, or gave an unusable answer."""


class Llm:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings = settings

    async def chat(self, system: str, user: str, *, schema: JsonObject | None = None, max_tokens: int = 512) -> str:
        raise NotImplementedError

    async def close(self) -> None:
        pass
