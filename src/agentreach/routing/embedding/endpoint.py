"""Vectors from an OpenAI-compatible server."""

from agentreach.config.llm import LlmSettings
from agentreach.llm import Llm, LlmError
from agentreach.routing.embedding.embedder import EmbeddingError


class EndpointEmbedder:
    def __init__(self, settings: LlmSettings) -> None:
        self._name = f"{settings.base_url} {settings.model}"
        self._llm = Llm(settings)

    async def start(self) -> str:
        return self._name

    async def embed(self, texts: list[str]) -> list[list[float]]:
        try:
            return await self._llm.embed(texts)
        except LlmError as error:
            raise EmbeddingError(f"routing.endpoint failed: {error}") from error

    async def close(self) -> None:
        await self._llm.close()
