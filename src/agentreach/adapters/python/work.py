"""Lets a Python tool report progress and ask questions while it runs, by yielding or through a `Work` parameter."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Executor
from contextlib import aclosing
from contextvars import Context, copy_context
from typing import Any

import msgspec

from agentreach.adapters.python.results import as_json
from agentreach.core import codec, limits
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.elicitation import ask
from agentreach.core.errors import Oversize
from agentreach.core.outcome import Progress

_END = object()
_NON_FINITE = ("NaN", "Infinity", "-Infinity")


class Work:
    """A running tool's way to report progress and to ask the user.

    Give a tool a parameter of this type, and Reach fills it in. The model neither sees nor sets that parameter.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()

    def progress(
        self, done: float | None = None, total: float | None = None, message: str | None = None, frame: Any = None
    ) -> None:
        """Reports progress to the caller. This may be called from any thread.

        Args:
            done: How much of the work is finished.
            total: How much work there is, in the same unit.
            message: What the tool is doing, for a person to read.
            frame: A partial result, which must be convertible to JSON.
        """
        progress = _checked(Progress(done, total, message, frame))
        if threading.current_thread() is self._thread:
            self._call.progress(progress)
        else:
            self._loop.call_soon_threadsafe(self._call.progress, progress)

    async def ask(self, message: str, **fields: JsonObject) -> JsonObject | None:
        """Asks the user to fill in a form, and waits for the answer.

        Args:
            message: The question.
            **fields: The JSON Schema of each field of the form.

        Returns:
            The user's values by field, or None if the user declined or the client cannot show a form.
        """
        form = _copied({"message": message, "requestedSchema": {"type": "object", "properties": fields}})
        if (answer := await ask(self._call, form)) is None:
            self._call.warnings.append(f"The tool asked the user a question that this client cannot put: {message}")
        return answer.get("content") or {} if answer and answer["action"] == "accept" else None


def _copied(value: Any) -> Json:
    """Copies a value through JSON, so that a value that cannot be stored or sent raises in the tool that made it."""
    return codec.decode(codec.encode(as_json(value, [])))


def _checked(progress: Progress) -> Progress:
    fields = _copied(progress)
    # A count that is NaN or infinite is not known.
    fields |= {name: None for name in ("done", "total") if fields.get(name) in _NON_FINITE}
    return msgspec.convert(fields, Progress)


async def gather(yielded: AsyncGenerator[Any] | Generator[Any], call: Call, threads: Callable[[], Executor]) -> Json:
    """Runs a generator, reports each value as a frame, and returns the list of values.

    A `Progress` that the generator yields is reported, but is not part of the result.
    """
    frames, size = [], 0
    async with aclosing(yielded if isinstance(yielded, AsyncGenerator) else _in_threads(yielded, threads())) as values:
        async for value in values:
            if isinstance(value, Progress):
                call.progress(_checked(value))
            else:
                frames.append(frame := as_json(value, call.warnings))
                if (size := size + len(codec.encode(frame)) + 1) > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                call.received(size)
                call.progress(Progress(done=len(frames), frame=frame))
            # A generator that never waits would keep its readers, and its deadline, from running.
            await asyncio.sleep(0)
    return frames


async def in_thread(threads: Executor, context: Context, function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a blocking function in one of a tool's own threads, with the given context variables."""
    result = await asyncio.get_running_loop().run_in_executor(threads, context.run, function, *arguments)
    # If the thread ends at once, the await above does not yield, and the result would overtake the tool's progress.
    await asyncio.sleep(0)
    return result


async def _in_threads(values: Generator[Any], threads: Executor) -> AsyncGenerator[Any]:
    context = copy_context()
    while (value := await in_thread(threads, context, next, values, _END)) is not _END:
        yield value
