"""A client for the chat and embedding endpoints of OpenAI-compatible servers."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from agentreach.config.models import LlmSettings
from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Interrupted, Oversize
from agentreach.util.http import cancellation_check, client_builder, is_loopback, read_body
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from pyreqwest.client import Client


T = TypeVar("T")

_EMBEDDING_BATCH = 32
_THINKING_TOKENS = 4096
_LONGEST_QUOTE = 300


class LlmError(Exception):
    """The model could not be reached, was too slow, or gave an unusable answer."""


class _Refused(LlmError):
    """The server answered with an error. The message quotes the server, unless the error is about the key."""

    def __init__(self, status: int, words: str) -> None:
        # A server that refuses a key often repeats a part of it, which would not be recognised as the key.
        quote = "" if status in (401, 403) else " ".join(words[: 10 * _LONGEST_QUOTE].split())[:_LONGEST_QUOTE]
        super().__init__(f"the LLM server answered HTTP {status}" + (f": {quote}" if quote else ""))
        self.is_bad_request = status in (400, 413, 422)
        self.reason = words if self.is_bad_request else ""


class _Message(Struct):
    content: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        """The reply without the thoughts that some servers put before it."""
        text = (self.message.content or "").rpartition("</think>")[2].strip()
        return "" if text.startswith("<think>") else text

    @property
    def has_thought(self) -> bool:
        """Whether tokens were spent on anything but the reply's text."""
        message = self.message
        return bool(
            message.reasoning_content or message.reasoning or "think>" in (message.content or "") or not self.text
        )


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding]


class Llm:
    """A connection to one model. Every failure of a request is raised as `LlmError`."""

    def __init__(self, settings: LlmSettings) -> None:
        self._settings = settings
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._unsupported: set[str] = set()
        self._thinking_tokens = 0
        self._batch = _EMBEDDING_BATCH

    async def chat(self, system: str, user: str, *, schema: JsonObject | None = None, max_tokens: int = 512) -> str:
        """Sends one prompt and returns the text of the reply. A reply that is empty or was cut short is an error.

        Args:
            system: The instructions for the model.
            user: The message to answer.
            schema: A JSON Schema for the reply. Not every server enforces the schema, so the prompt must also describe
                the reply, and the caller must check it.
            max_tokens: The longest reply to ask for.
        """
        allowed = self._thinking_tokens
        choice = await self._complete(system, user, schema, max_tokens + allowed)
        if choice.finish_reason == "length" and choice.has_thought and not allowed:
            # A model's thoughts count towards `max_tokens`, so this model gets room for them from now on.
            self._thinking_tokens = _THINKING_TOKENS
            choice = await self._complete(system, user, schema, max_tokens + _THINKING_TOKENS)
        if choice.finish_reason in ("length", "content_filter"):
            raise LlmError(f"the LLM's reply was cut short (finish_reason: {choice.finish_reason})")
        if not choice.text:
            raise LlmError("the LLM's reply has no text")
        return choice.text

    async def _complete(self, system: str, user: str, schema: JsonObject | None, max_tokens: int) -> _Choice:
        options: JsonObject = {"temperature": 0, "max_tokens": max_tokens}
        if schema:
            options["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        while True:
            sent = {name: value for name, value in options.items() if name not in self._unsupported}
            try:
                completion = await self._post("chat/completions", {"messages": messages, **sent}, _Completion)
            except _Refused as refusal:
                # Reasoning models refuse `temperature` and `max_tokens`, and some vendors `response_format`.
                if not (named := {name for name in sent if name in refusal.reason}):
                    raise
                self._unsupported |= named - {"response_format"}
                options = {name: value for name, value in options.items() if name not in named}
            else:
                return completion.choices[0]

    async def chat_object(
        self, system: str, user: str, *, schema: JsonObject | None = None, max_tokens: int = 512
    ) -> JsonObject:
        """Calls `chat`, and returns the JSON object in the reply without the prose or code fence around it."""
        reply = await self.chat(system, user, schema=schema, max_tokens=max_tokens)
        try:
            answer: JsonObject = codec.decode_unambiguous(reply[reply.index("{") : reply.rindex("}") + 1])
        except (ValueError, codec.DecodeError, RecursionError):
            raise LlmError("the LLM's reply is not a JSON object") from None
        return answer

    async def embed(self, texts: list[str]) -> list[list[float]]:
        """Returns one vector for each text, in the same order."""
        vectors: list[list[float]] = []
        start, size = 0, self._batch
        while batch := texts[start : start + size]:
            try:
                answer = await self._post("embeddings", {"input": batch}, _Embeddings)
            except _Refused as refusal:
                # Servers limit the texts in a request, and each words its refusal differently.
                if not refusal.is_bad_request or len(batch) == 1:
                    raise
                size = len(batch) // 2
                continue
            start += len(batch)
            vectors += [item.embedding for item in sorted(answer.data, key=lambda item: item.index)]
        if len(vectors) != len(texts) or not all(vectors) or len(set(map(len, vectors))) > 1:
            raise LlmError("the LLM server did not give one vector, of one size, for each text")
        self._batch = size
        return vectors

    async def close(self) -> None:
        """Closes the open connections. A later request opens new ones."""
        if client := self._client:
            self._client = None
            await client.close()

    async def _connect(self) -> "Client":
        async with self._connecting:
            if not self._client:
                self._client = await run_in_thread(client_builder(direct=is_loopback(self._settings.base_url)).build)
            return self._client

    async def _post(self, path: str, body: JsonObject, shape: type[T]) -> T:
        from pyreqwest.exceptions import PyreqwestError

        settings = self._settings
        client = self._client or await self._connect()
        try:
            request = client.post(f"{settings.base_url}/{path}").header("Content-Type", "application/json")
            if settings.api_key:
                request = request.bearer_auth(settings.api_key)
            request = request.body_bytes(codec.encode({"model": settings.model, **body, **settings.extra_body}))
            raise_if_cancelled = cancellation_check()
            async with asyncio.timeout(settings.timeout), request.build_streamed() as response:
                raise_if_cancelled()
                answer = await read_body(response, raise_if_cancelled)
                if response.status != 200:
                    words = answer.decode(errors="replace")
                    raise _Refused(response.status, words.replace(settings.api_key, "…") if settings.api_key else words)
            return msgspec.json.decode(answer, type=shape)
        except TimeoutError:
            raise LlmError(f"the LLM did not answer within {settings.timeout:g} s, its `timeout`") from None
        except Oversize:
            raise LlmError(f"the LLM server's answer is larger than {limits.RESULT_BYTES:,} bytes") from None
        except Interrupted as error:
            raise LlmError(f"the LLM server's answer cannot be read. {error.message}") from None
        except PyreqwestError as error:
            raise LlmError(f"the LLM server could not be reached ({type(error).__name__})") from error
        except (codec.DecodeError, UnicodeError, RecursionError) as error:
            raise LlmError(f"the LLM server's answer is not in OpenAI's format: {error}") from None
