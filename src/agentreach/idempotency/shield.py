"""The shield stage: a write or a task runs to its end, even when its caller has gone."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Catalog
from agentreach.idempotency.journal import Journal
from agentreach.util.concurrency import Background, was_cut_off


class TaskRecorder(Protocol):
    """The part of the task runner that stores how a task ended."""

    async def finished(self, call: Call, outcome: Outcome) -> None:
        """Stores the final outcome of a call that had become a task."""


class Shield:
    """The stage that runs the rest of the pipeline in an asyncio task, out of reach of the caller's cancellation.

    It comes before the tool is resolved, and needs only the call's name. It sets `call.answer_early`, and marks the
    call as abandoned when the caller leaves. A plain read passes straight through.
    """

    def __init__(
        self, catalog: Catalog, journal: Journal, tasks: TaskRecorder, count_outcome: Callable[[Call, Outcome], None]
    ) -> None:
        self._count_outcome = count_outcome
        self._catalog = catalog
        self._journal = journal
        self._tasks = tasks
        self._running = Background()
        self._awaited: set[Call] = set()

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = self._catalog.named(call.name)
        if tool and tool.effect == "read" and not call.options.idempotency_key and not tool.spec.task:
            return proceed(call)
        return self._shielded(call, proceed)

    def is_awaited(self) -> bool:
        """Says whether any caller is waiting for a call that would run on without it."""
        return not all(map(_is_cancellable, self._awaited))

    async def drain(self) -> None:
        """Waits for every shielded call to end."""
        await self._running.drain()

    async def _shielded(self, call: Call, proceed: Proceed) -> Outcome:
        answer = asyncio.Future[Outcome]()
        call.answer_early = partial(self._answer_early, call, answer)
        work = self._running.spawn(self._run_to_completion(call, proceed))
        work.add_done_callback(partial(_copy_result, answer))
        self._awaited.add(call)
        try:
            return await answer
        except asyncio.CancelledError:
            if _is_cancellable(call):
                work.cancel()
            elif self._passes_cancellation_on(call):
                _stop(call)
            else:
                self._journal.abandon(call)
            raise
        finally:
            self._awaited.discard(call)

    def _passes_cancellation_on(self, call: Call) -> bool:
        """Says whether the caller cancelled, rather than was cut off from, a write whose tool has `repeats: run`."""
        tool = call.tool if call.resolved else self._catalog.named(call.name)
        is_plain = not (call.options.idempotency_key or call.task_id or call.decision)
        return tool is not None and tool.spec.repeats == "run" and is_plain and not was_cut_off.get()()

    def _answer_early(self, call: Call, answer: asyncio.Future[Outcome], pending: Outcome) -> None:
        """Answers the caller with a task id. The real outcome is undelivered until the caller fetches it."""
        self._journal.abandon(call)
        if not answer.done():
            answer.set_result(pending)

    async def _run_to_completion(self, call: Call, proceed: Proceed) -> Outcome:
        outcome = None
        try:
            outcome = await proceed(call)
            self._count_outcome(call, outcome)
            if call.task_id:
                await self._tasks.finished(call, outcome)
            return outcome
        finally:
            call.answer_early = None
            self._journal.finished(call, outcome)


def _copy_result(answer: asyncio.Future[Outcome], work: asyncio.Task[Outcome]) -> None:
    if answer.done():
        return
    if work.cancelled():
        answer.cancel()
    elif error := work.exception():
        answer.set_exception(error)
    else:
        answer.set_result(work.result())


def _stop(call: Call) -> None:
    """Ends a write early. The write still goes back through the stages, so that its record says what may have run."""
    call.cancelled = True
    if call.deadline:
        call.deadline.stop(CallError("cancelled", "The caller cancelled the call."))


def _is_cancellable(call: Call) -> bool:
    """Says whether the call is a read with no key and no task, whose result nobody could ask for later."""
    return call.resolved and call.tool.effect == "read" and not call.options.idempotency_key and not call.task_id
