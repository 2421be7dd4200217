"""The seam between search and whatever makes its vectors."""

from collections.abc import Sequence
from typing import Protocol


class EmbeddingError(Exception):
    """No vector can be had just now."""


class Embedder(Protocol):
    async def start(self) -> str:
        """Gets ready, and returns a name that changes whenever the vectors would."""

    async def embed(self, texts: list[str]) -> Sequence[Sequence[float]]: ...

    async def close(self) -> None: ...
