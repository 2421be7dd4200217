"""How a Python tool speaks while it runs: by yielding frames, or through a `Work` parameter."""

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
    """Given to a tool's parameter of this type, which the model neither sees nor sets."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()

    def progress(
        self, done: float | None = None, total: float | None = None, message: str | None = None, frame: Any = None
    ) -> None:
        """May be called from any thread."""
        progress = _checked(Progress(done, total, message, frame))
        if threading.current_thread() is self._thread:
            self._call.progress(progress)
        else:
            self._loop.call_soon_threadsafe(self._call.progress, progress)

    async def ask(self, message: str, **fields: JsonObject) -> JsonObject | None:
        """Puts a form to the user, with a JSON Schema for each field. None unless they accept it."""
        form = _copied({"message": message, "requestedSchema": {"type": "object", "properties": fields}})
        if (answer := await ask(self._call, form)) is None:
            self._call.warnings.append(f"The tool asked the user a question that this client cannot put: {message}")
        return answer.get("content") or {} if answer and answer["action"] == "accept" else None


def _copied(value: Any) -> Json:
    """What could not be stored or sent raises here, in the tool that made it."""
    return codec.decode(codec.encode(as_json(value, [])))


def _checked(progress: Progress) -> Progress:
    fields = _copied(progress)
    # A count that is NaN or infinite is not known.
    fields |= {name: None for name in ("done", "total") if fields.get(name) in _NON_FINITE}
    return msgspec.convert(fields, Progress)


async def gather(yielded: AsyncGenerator[Any] | Generator[Any], call: Call, threads: Callable[[], Executor]) -> Json:
    """Reports each value as a frame, and gives them all as the result. A `Progress` is only reported."""
    frames, size = [], 0
    async with aclosing(yielded if isinstance(yielded, AsyncGenerator) else _in_threads(yielded, threads())) as values:
        async for value in values:
            if isinstance(value, Progress):
                call.progress(_checked(value))
            else:
                frames.append(frame := as_json(value, call.warnings))
                if (size := size + len(codec.encode(frame)) + 1) > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                call.progress(Progress(done=len(frames), frame=frame))
            # A generator that never waits would keep its readers, and its deadline, from running.
            await asyncio.sleep(0)
    return frames


async def in_thread(threads: Executor, context: Context, function: Callable[..., Any], *arguments: Any) -> Any:
    result = await asyncio.get_running_loop().run_in_executor(threads, context.run, function, *arguments)
    # A thread that ends at once is not waited for, and its result would overtake the progress that it reported.
    await asyncio.sleep(0)
    return result


async def _in_threads(values: Generator[Any], threads: Executor) -> AsyncGenerator[Any]:
    context = copy_context()
    while (value := await in_thread(threads, context, next, values, _END)) is not _END:
        yield value
