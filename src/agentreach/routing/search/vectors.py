"""Embeds texts as unit vectors, and caches the vectors in the store so that each text is embedded once."""

from collections.abc import Iterable, Mapping

import numpy as np

from agentreach.routing.embedding.embedders import Embedder, EmbeddingError
from agentreach.routing.search.postings import Floats
from agentreach.storage.routing import ModelOutputs

_BATCH = 32
_UNRELATED = [
    "Where is my parcel?",
    "Compress these log files",
    "Who painted this portrait?",
    "Book a table for two tonight",
    "Solve a quadratic equation",
    "How do I treat a sprained ankle?",
]


def unit(vectors: Floats) -> Floats:
    """Scales each vector to a length of 1."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled


class Vectors:
    """An embedder with a cache. Its methods raise EmbeddingError when the model cannot be used."""

    def __init__(self, embedder: Embedder, cache: ModelOutputs) -> None:
        self._embedder = embedder
        self._cache = cache
        self._maker = ""
        self._size = 0
        self.floor = 0.0
        """The mean cosine that the model gives to unrelated texts, which `start` measures."""

    async def start(self) -> bool:
        """Starts the model, and returns whether the model has changed, which makes the vectors in memory invalid."""
        maker = f"vector {await self._embedder.start()}"
        changed, self._maker = maker != self._maker, maker
        if changed:
            self._size = 0
        unrelated = np.array(list((await self.of(_UNRELATED, {})).values()))
        self.floor = min(float((unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean()), 0.9)
        return changed

    async def of(self, texts: Iterable[str], known: Mapping[str, Floats]) -> dict[str, Floats]:
        """Returns each text's vector, taken from `known`, or else from the store, or else from the model."""
        wanted = dict.fromkeys(texts)
        found = {text: known[text] for text in wanted if text in known}
        stored = await self._cache.get(self._maker, [text for text in wanted if text not in found])
        for text, vector in stored.items():
            found[text] = self._sized(np.frombuffer(vector, np.float32))
        missing = [text for text in wanted if text not in found]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            made = dict(zip(batch, await self.fresh(batch), strict=True))
            await self._cache.put(self._maker, {text: vector.tobytes() for text, vector in made.items()})
            found |= made
        return found

    async def fresh(self, texts: list[str]) -> Floats:
        """Embeds texts without the cache. Searches use this, since their requests are not stored."""
        return self._sized(unit(np.array(await self._embedder.embed(texts), np.float32)))

    async def close(self) -> None:
        """Closes the embedder."""
        await self._embedder.close()

    def _sized(self, vectors: Floats) -> Floats:
        self._size = self._size or vectors.shape[-1]
        if vectors.shape[-1] != self._size:
            raise EmbeddingError(
                f"the model now gives {vectors.shape[-1]} numbers for a text, and gave {self._size}. "
                "A different model needs a different name"
            )
        return vectors
