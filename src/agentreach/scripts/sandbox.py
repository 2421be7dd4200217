"""The sandbox: Monty's worker processes, and one script's conversation with its worker.

Monty has no files, network or environment of its own. It asks its host for each of them, and this module grants
nothing but `call` and a short sleep. It is imported on first use, since it needs the extra `code`.

Monty has most of the language, and modules such as `json`, `re`, `math`, `datetime`, `decimal`, `csv` and `base64`.
`asyncio` and `json` are already imported. There are no packages, no exception classes of your own, and no
`return_exceptions`. In the result and in arguments, tuples and sets become lists, and dates and keys become texts. A
script gets a base64 field as the back end sent it, so it reads one with `base64.b64decode`.

`cpu` counts seconds of computing over all pauses. Outside Linux, it is the elapsed time of the script's own code. To
pause, a script must hold under 32 MiB. A script's code may have 100,000 characters, its result 16 MiB and its printed
text 1 MiB. It may sleep for 30 seconds in all.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import pydantic_monty as monty

from agentreach.config.settings import ScriptSettings
from agentreach.core.caller import Caller
from agentreach.core.clock import Clock
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.scripts.script import Script, ToolError
from agentreach.scripts.slots import FairSlots
from agentreach.scripts.source import PRELUDE_LINES, for_monty

_TOOL_ERROR: monty.ExcType = "asyncio.exceptions.InvalidStateError"

_COMPUTING_PER_AGENT = 3
_QUEUE_SECONDS = 30
_NICENESS = 10
_PRINTED_BYTES = 1024 * 1024
_SLEEP_SECONDS = 30
_LONGEST_CAUSE = 1000
_SLEEPS = ("time.sleep", "asyncio.sleep")
_ONLY_CALL = "A script has no files, network or environment. Use `await call(tool, arguments)`."
_HINTS = {
    "'coroutine' object": "Put `await` before `call`.",
    "gather() does not": "To go on after a failure, catch ToolError in an async function around each call.",
    "InvalidStateError' object has no": "In `except ToolError as error`, use `error.code` and `error.message`.",
    "No module named": "There are asyncio, base64, collections, csv, datetime, decimal, json, math and re.",
}


class Request(NamedTuple):
    """One use of `call` in a script, with its arguments as the script gave them."""

    id: int
    line: int
    positional: tuple[Any, ...]
    keywords: dict[str, Any]


class Finished(NamedTuple):
    """The end of a script, with the value of its last expression."""

    value: object


OnCall = Callable[[Request], Awaitable[None]]
_Suspended = monty.AsyncFunctionSnapshot | monty.AsyncNameLookupSnapshot | monty.AsyncFutureSnapshot


def call() -> None:
    """Stands for `call` where a script uses it as a value. Only its name reaches the sandbox."""


class Sandbox:
    """The pool of worker processes, which callers share fairly.

    A script keeps a worker from its start until it ends or pauses. It needs a second slot only while it computes, so
    an agent can have more scripts that wait for tools than scripts that use the processor.
    """

    def __init__(self, settings: ScriptSettings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.computing = FairSlots(settings.workers, _COMPUTING_PER_AGENT)
        self._workers = FairSlots(settings.workers, max(settings.workers // 4, 1))
        self._opening = asyncio.Lock()
        self._pool: monty.AsyncMonty | None = None
        self._exits = AsyncExitStack()

    @asynccontextmanager
    async def interpreter(self, caller: Caller, script: Script, on_call: OnCall) -> AsyncIterator["Interpreter"]:
        """Lends a script a worker. A script that has been paused waits for one however long that takes."""
        settings, source = self.settings, await for_monty(script.code)
        limits = monty.ResourceLimits(
            max_feed_duration_secs=settings.cpu, max_memory=settings.memory, max_suspensions=4 * settings.calls + 1000
        )
        async with AsyncExitStack() as stack:
            try:
                await self._workers.acquire(caller, None if script.stored else _QUEUE_SECONDS)
            except TimeoutError:
                raise CallError("rate_limited", "Too many scripts are running. Try again.", retry_after=5) from None
            stack.callback(self._workers.release, caller)
            pool = self._pool or await self._open()
            session = await stack.enter_async_context(pool.checkout(limits=limits, os_policy={"sleep": "call_host"}))
            _lower_priority(session.worker_pid)
            printed = _Printed(_PRINTED_BYTES - len(script.printed))
            try:
                yield Interpreter(self, session, caller, script, source, on_call, printed)
            finally:
                script.printed += "".join(printed.parts)

    async def close(self) -> None:
        """Stops the workers."""
        await self._exits.aclose()

    async def _open(self) -> monty.AsyncMonty:
        async with self._opening:
            self._pool = self._pool or await self._exits.enter_async_context(
                monty.AsyncMonty(
                    max_processes=self.settings.workers,
                    # Only on Linux can Monty count processor time. Elsewhere it counts the time that a script runs.
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                    request_timeout=max(12 * self.settings.cpu, 60),
                )
            )
            return self._pool


async def _take(results: list[Json], /, *arguments: object, **keywords: object) -> Json:
    """Is what Monty takes `call` to be. The call has been made by then, so this only hands over its result."""
    return results.pop()


def _lower_priority(pid: int | None) -> None:
    """Has the system prefer Reach itself to a worker, so that scripts which compute do not slow plain calls."""
    if pid and sys.platform != "win32":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, _NICENESS)


class _Printed:
    """Collects what a script prints, and stops the script once that is too much.

    Monty's own collector fails only when the code next stops. Until then, this process would have to read and discard
    all that an endless loop prints, which costs it more processor time than the loop is charged.
    """

    def __init__(self, room: int) -> None:
        self.parts: list[str] = []
        self._room = room
        self._deadline: asyncio.Timeout | None = None

    def __call__(self, _stream: str, text: str) -> None:
        if self._room < 0:
            return
        self.parts.append(text[: self._room])
        self._room -= len(text.encode(errors="replace"))
        if self._room < 0 and self._deadline:
            self._deadline.reschedule(0)

    @asynccontextmanager
    async def limited(self) -> AsyncIterator[None]:
        """Cancels the work inside it and raises CallError, if the script prints too much."""
        try:
            async with asyncio.timeout(None) as self._deadline:
                yield
        except TimeoutError:
            if self._room >= 0:
                raise
        finally:
            self._deadline = None
        if self._room < 0:
            raise CallError("too_large", f"A script may print {_PRINTED_BYTES:,} bytes. Print less.")


class Interpreter:
    """Runs one script in a worker.

    Each method that runs code returns None when the code waits for its calls, and raises CallError if the code fails.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        session: monty.AsyncMontySession,
        caller: Caller,
        script: Script,
        source: str,
        on_call: OnCall,
        printed: _Printed,
    ) -> None:
        self._sandbox = sandbox
        self._session = session
        self._caller = caller
        self._script = script
        self._on_call = on_call
        self._printed = printed
        self._source = source.encode()
        self._results: list[Json] = []
        self._hooks: dict[str, Any] = {
            "print_callback": printed,
            "external_lookup": {"call": partial(_take, self._results)},
        }
        self._sleeps: set[int] = set()
        self._waiting: monty.AsyncFunctionSnapshot | monty.AsyncFutureSnapshot

    def start(self) -> Awaitable[Finished | None]:
        """Runs the script from its first line."""
        return self._run(partial(self._session.feed_start, self._source.decode(), **self._hooks))

    def restore(self, snapshot: bytes) -> Awaitable[Finished | None]:
        """Loads a script that `save` returned, in any process. It keeps the processor time that it had used."""
        return self._run(partial(self._session.load_snapshot, snapshot, **self._hooks))

    def answer(self, answers: Mapping[int, Json | ToolError]) -> Awaitable[Finished | None]:
        """Gives the script the results of the calls that it waits for, by their ids, and lets it go on."""
        return self._run(partial(self._resume, answers))

    async def save(self) -> bytes:
        """Returns the whole state of a script that waits for calls."""
        try:
            await self._at_await()
            return await self._session.dump()
        except monty.MontyError as error:
            raise self._failure(error) from None

    async def _run(self, first: Callable[[], Awaitable[monty.AsyncSnapshot]]) -> Finished | None:
        await self._sandbox.computing.acquire(self._caller)
        try:
            async with self._printed.limited():
                state: monty.AsyncSnapshot | None = await first()
                while state is not None and not isinstance(state, monty.MontyComplete):
                    state = await self._next(state)
            return None if state is None else Finished(state.output)
        except monty.MontyError as error:
            raise self._failure(error) from None
        finally:
            self._sandbox.computing.release(self._caller)

    async def _next(self, state: _Suspended) -> monty.AsyncSnapshot | None:
        """Answers what the script asks of its host, or returns None if the script must wait for calls."""
        if isinstance(state, monty.AsyncNameLookupSnapshot):
            return await (state.resume(value=call) if state.variable_name == "call" else state.resume())
        if isinstance(state, monty.AsyncFutureSnapshot):
            if slept := self._sleeps.intersection(state.pending_call_ids):
                return await state.resume({id: {"return_value": None} for id in slept})
        elif state.is_os_function or state.function_name != "call":
            return await self._function(state)
        else:
            line = self._source.count(b"\n", 0, state.position.start) + 1 - PRELUDE_LINES
            await self._on_call(Request(state.call_id, line, state.args, state.kwargs))
            if not state.allow_eager_await or len(self._script.awaited) > 1:
                return await state.resume({"future": ...})
        self._waiting = state
        return None

    async def _resume(self, answers: Mapping[int, Json | ToolError]) -> monty.AsyncSnapshot:
        waiting = self._waiting
        if isinstance(waiting, monty.AsyncFunctionSnapshot) and not isinstance(answers[waiting.call_id], ToolError):
            # A lone call that is awaited at once is answered in one exchange with the worker, instead of two.
            self._results.append(answers[waiting.call_id])
            return await waiting.resume_auto()
        results: dict[int, monty.ExternalSettledResult] = {
            id: {"exc_type": _TOOL_ERROR, "message": each.message}
            if isinstance(each, ToolError)
            else {"return_value": each}
            for id, each in answers.items()
        }
        return await (await self._at_await()).resume(results)

    async def _at_await(self) -> monty.AsyncFutureSnapshot:
        """Moves a script that has stopped at a lone call on to the `await` of that call."""
        waiting: monty.AsyncSnapshot = self._waiting
        if isinstance(waiting, monty.AsyncFunctionSnapshot):
            waiting = await waiting.resume({"future": ...})
        assert isinstance(waiting, monty.AsyncFutureSnapshot)
        return waiting

    async def _function(self, asked: monty.AsyncFunctionSnapshot) -> monty.AsyncSnapshot:
        """Answers the script's use of a function that the sandbox does not have, other than `call`."""
        name = asked.function_name
        if asked.is_os_function:
            if name in _SLEEPS:
                return await self._sleep(asked)
            if name == "import":
                return await asked.resume_not_handled()
            return await asked.resume({"exc_type": "PermissionError", "message": _ONLY_CALL})
        message = f"name '{name}' is not defined. A tool is called as `await call(tool, arguments)`."
        return await asked.resume({"exc_type": "NameError", "message": message})

    async def _sleep(self, asked: monty.AsyncFunctionSnapshot) -> monty.AsyncSnapshot:
        seconds = max(asked.args[0], 0)
        self._script.slept += seconds
        if not self._script.slept <= _SLEEP_SECONDS:
            raise CallError("timeout", f"A script may sleep for {_SLEEP_SECONDS} seconds in all.")
        await self._sandbox.clock.sleep(seconds)
        if asked.function_name == "time.sleep":
            return await asked.resume({"return_value": None})
        self._sleeps.add(asked.call_id)
        return await asked.resume({"future": ...})

    def _failure(self, error: monty.MontyError) -> CallError:
        """Words an error of the script for the model that wrote it: the line, the cause and any known remedy."""
        settings = self._sandbox.settings
        too_slow = f"The script was stopped after {settings.cpu:g} seconds of computing. Look for an endless loop."
        if isinstance(error, monty.MontyCrashedError) and error.timed_out:
            return CallError("timeout", too_slow)
        if not isinstance(error, monty.MontySyntaxError | monty.MontyRuntimeError):
            return CallError("invalid_params", f"The sandbox could not go on: {str(error)[:_LONGEST_CAUSE]}")
        cause, where = error.display("type-msg")[:_LONGEST_CAUSE], self._place(error.traceback())
        if cause.startswith("TimeoutError: feed time limit"):
            return CallError("timeout", where + too_slow)
        if cause.startswith("MemoryError"):
            limit = f"A script may use {settings.memory:,} bytes of memory."
            return CallError("too_large", f"{where}MemoryError. {limit} Keep less at once.")
        hints = [hint for sign, hint in _HINTS.items() if sign in cause]
        return CallError("invalid_params", " ".join([where + cause.replace(_TOOL_ERROR, "ToolError"), *hints]))

    def _place(self, frames: list[monty.Frame]) -> str:
        """Names and quotes the innermost line of a traceback that is the script's own."""
        lines = self._script.code.split("\n")
        numbers = [frame.line - PRELUDE_LINES for frame in frames if frame.filename != "<string>"]
        own = [number for number in numbers if 0 < number <= len(lines)]
        return f"Line {own[-1]}, `{lines[own[-1] - 1].strip()[:200]}`: " if own else ""
