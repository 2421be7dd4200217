"""The `Embedder` protocol that search uses, and its two implementations: a remote endpoint and a local model.

The model starts at the first search or at `reach.ready()`, so a gateway that only serves calls never loads it. Search
is lexical until every tool has a vector, and `ready()` waits for that. Vectors are kept in the store: a new tool costs
one embedding, or four if it is an API's operation, and one for each of its examples. A restart costs none.

If the hub does not answer in 5 s, the download fails, or the model fails or takes over 5 s on a request, search stays
lexical, a warning is logged, and the first search after a minute tries again.
"""

import asyncio
import sys
from array import array
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from msgspec import msgpack

from agentreach.config.models import LlmSettings
from agentreach.core import codec
from agentreach.llm import Llm, LlmError


class EmbeddingError(Exception):
    """Raised when the model cannot produce vectors at present."""


class Embedder(Protocol):
    """Turns texts into vectors. `start` and `embed` raise EmbeddingError when the model cannot be used."""

    async def start(self) -> str:
        """Prepares the model, and returns a name that changes whenever the model's vectors would change."""

    async def embed(self, texts: list[str]) -> Sequence[Sequence[float]]:
        """Returns one vector for each text, in order."""

    async def close(self) -> None:
        """Releases the model's process or connections."""


class EndpointEmbedder:
    """Gets vectors from the OpenAI-compatible server that `settings` names."""

    def __init__(self, settings: LlmSettings) -> None:
        self._name = f"{settings.base_url} {settings.model}"
        if settings.extra_body:
            # A field such as `dimensions` changes the vectors.
            self._name += f" {codec.digest(settings.extra_body)}"
        self._llm = Llm(settings)

    async def start(self) -> str:
        """Returns the endpoint's address and model name, without contacting the endpoint."""
        return self._name

    async def embed(self, texts: list[str]) -> list[list[float]]:
        """Asks the endpoint for one vector for each text."""
        try:
            return await self._llm.embed(texts)
        except LlmError as error:
            raise EmbeddingError(f"routing.endpoint failed: {error}") from error

    async def close(self) -> None:
        """Closes the connections to the endpoint."""
        await self._llm.close()


LENGTH_BYTES = 4


def framed(message: object) -> bytes:
    """Encodes a message to or from the worker process as MessagePack, preceded by its length."""
    encoded = msgpack.encode(message)
    return len(encoded).to_bytes(LENGTH_BYTES) + encoded


class LocalEmbedder:
    """Gets vectors from a model that runs in a child process.

    Downloading, converting and loading a model hold Python's lock for long stretches and cannot be interrupted. In a
    child process they never stall the event loop, and closing the embedder ends them at once.

    Args:
        model: The model's name on the Hugging Face hub, or the absolute path of its folder.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._child: Process | None = None
        self._name = ""
        self._lock = asyncio.Lock()
        self._unread = 0
        self._length: int | None = None

    @property
    def is_loaded(self) -> bool:
        """Whether the child process is running and has loaded the model."""
        return bool(self._child and self._name)

    async def start(self) -> str:
        """Starts the child process if there is none, and returns the model's identity once the model has loaded."""
        async with self._lock:
            if self._child is None:
                worker = ("-P", "-m", "agentreach.routing.embedding.worker", self._model)
                try:
                    self._child = await asyncio.create_subprocess_exec(sys.executable, *worker, stdin=PIPE, stdout=PIPE)
                except OSError as error:
                    raise EmbeddingError(f"the process for {self._model} could not start: {error}") from error
                self._name, self._unread, self._length = "", 1, None
                self._name = await self._last_answer(self._child)
            return self._name

    async def embed(self, texts: list[str]) -> list["array[float]"]:
        """Asks the child process for one vector for each text."""
        # The lock is taken for each text, so that a search never waits behind a whole batch of tools.
        return [array("f", await self._ask(text)) for text in texts]

    async def close(self) -> None:
        """Kills the child process, and waits for it to end."""
        if child := self._child:
            self._child = None
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()

    async def _ask(self, text: str) -> Any:
        async with self._lock:
            if not (self._child and self._child.stdin and self._child.returncode is None):
                await self.close()
                raise EmbeddingError(f"the process for {self._model} has ended")
            self._child.stdin.write(framed(text))
            self._unread += 1
            return await self._last_answer(self._child)

    async def _last_answer(self, child: Process) -> Any:
        """Returns the answer to the latest request, skipping the answers that cancelled callers left unread."""
        assert child.stdout
        try:
            while self._unread:
                self._length = self._length or int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES))
                answer, problem = msgpack.decode(await child.stdout.readexactly(self._length))
                self._unread, self._length = self._unread - 1, None
        except asyncio.IncompleteReadError:
            problem = "its process ended"
        if problem:
            await self.close()
            raise EmbeddingError(f"the model {self._model} cannot be used: {problem}")
        return answer
