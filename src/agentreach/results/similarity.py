"""Compares a document's passages with an intent by meaning, using the embedding model that search has loaded.

If search has loaded a local embedding model and no passage of a document has all of the intent's words, the model also
ranks up to 96 passages by meaning. That takes at most 3 seconds, and agents take turns at the model. Documents over a
million characters are matched by words alone. No result is sent to a `routing.endpoint`.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import hypot
from operator import mul
from weakref import WeakValueDictionary

from agentreach.core.caller import Caller
from agentreach.routing.embedding.embedders import Embedder, EmbeddingError
from agentreach.text.words import searchable

_TIMEOUT_SECONDS = 3


class Similarity:
    """Scores passages for views. No vector is kept.

    The model serves one text at a time, in the order of arrival. Each agent has only one text waiting there, so the
    agents take turns, and a search waits for at most one passage of each agent.

    Args:
        loaded_model: Returns the model if it is loaded. A view never starts a model.
    """

    def __init__(self, loaded_model: Callable[[], Embedder | None]) -> None:
        self.loaded_model = loaded_model
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    async def of(self, caller: Caller, intent: str, passages: list[str]) -> dict[str, float]:
        """Returns each passage's cosine with the intent. If the model is slow or fails, the later ones are missing."""
        found: dict[str, float] = {}
        if not (passages and (model := self.loaded_model())):
            return found
        turn = self._turns.setdefault(caller.shares[0], asyncio.Lock())

        async def vector(text: str) -> Sequence[float]:
            async with turn:
                return (await model.embed([searchable(text)]))[0]

        with suppress(EmbeddingError, TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                asked = await vector(intent)
                for passage in passages:
                    found[passage] = _cosine(asked, await vector(passage))
        return found


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    product: float = sum(map(mul, first, second))
    return product / (hypot(*first) * hypot(*second) or 1)
