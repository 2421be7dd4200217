"""Breakers and back-end slots across replicas, as one stage, since one question to Redis settles both."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING

from agentreach.core.call import Call, Proceed
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.execution.breaker import back_end_failed, circuit_open
from agentreach.execution.concurrency import Queue
from agentreach.execution.polling import Polling

if TYPE_CHECKING:
    from agentreach.storage.redis import Redis, Verdict


class SharedBreakers:
    """Stands behind the process's own queue, which bounds how many calls wait on Redis."""

    def __init__(self, redis: "Redis", queue_of: Callable[[Tool], Queue]) -> None:
        self._redis = redis
        self._queue_of = queue_of
        self._tickets = count()
        self._open: set[str] = set()

    def is_open(self, tool: Tool) -> bool:
        """As this process last heard."""
        return _breaker_of(tool) in self._open

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        tool, ticket, polling = call.tool, next(self._tickets), Polling()
        queue, policy, breaker = tool.derived(self._queue_of), tool.derived(_policy_of), _breaker_of(tool)
        verdict: Verdict | None = None
        call.mark("queue")
        try:
            while (entered := await self._redis.enter(ticket, queue.name, queue.limit, breaker)) is False:
                await polling.wait()
            if polling.waited:
                call.waited(polling.waited)
            if entered is not True:
                self._open.add(breaker)
                raise circuit_open(tool.name, entered)
            verdict = "ok"
            return await proceed(call)
        except (CallError, asyncio.CancelledError) as error:
            if verdict and (failed := back_end_failed(call, error)) is not False:
                verdict = failed and ("timed out" if call.deadline.expired else "failed")
            raise
        finally:
            is_open = self._redis.leave(ticket, queue.name, breaker, verdict, policy)
            # What may open or close the breaker is waited for, so that the caller's next call finds it so anywhere.
            if verdict and (verdict != "ok" or breaker in self._open):
                (self._open.add if await is_open else self._open.discard)(breaker)


def _breaker_of(tool: Tool) -> str:
    return f"{tool.name} {tool.version}"


def _policy_of(tool: Tool) -> JsonObject:
    return tool.spec.breaker.model_dump()
