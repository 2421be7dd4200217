"""Runs a call for an MCP client, passing on its progress and collecting the questions that it asks."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agentreach.core import codec
from agentreach.core.call import Progress
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.server.mcp.protocol import Answer, Exchange, notification

Start = Callable[..., Awaitable[Outcome]]
"""Makes the call, given `on_progress` and `ask_user`."""

NO_ANSWER = Answer("cancel")


@dataclass(slots=True)
class Question:
    """A question that a running call is waiting on."""

    key: str
    params: JsonObject
    answer: asyncio.Future[Answer]


class Running:
    """A call in progress, which may report progress and pause to ask its user a question."""

    def __init__(self, exchange: Exchange, start: Start) -> None:
        self.exchange = exchange
        """The request that now waits for the call. A modern client makes a new one with each answer."""
        self._questions: deque[Question] = deque()
        self._wakeup: asyncio.Future[None] | None = None
        self._done: float | None = None
        self._abandoned = False
        self._task: asyncio.Future[Outcome] | None = None
        self._work = start(on_progress=self._report, ask_user=self._ask if exchange.client.modes else None)
        if exchange.client.modes:
            # A call that may ask must be able to outlast this request. Any other runs within it.
            self._task = asyncio.ensure_future(self._work)
            self._task.add_done_callback(self._wake)

    def next(self) -> Awaitable[Outcome | Question]:
        """Waits for the call's outcome, or for its oldest unanswered question."""
        return self._next_of(self._task) if self._task else self._work

    def abandon(self) -> None:
        """Cancels the call, and dismisses its questions so that a write which runs on does not wait for them."""
        self._abandoned = True
        if self._task:
            self._task.cancel()
        for question in self._questions:
            set_answer(question.answer, NO_ANSWER)

    async def _next_of(self, task: asyncio.Future[Outcome]) -> Outcome | Question:
        while not task.done():
            while self._questions and self._questions[0].answer.done():
                self._questions.popleft()
            if self._questions:
                return self._questions[0]
            self._wakeup = task.get_loop().create_future()
            await self._wakeup
        return task.result()

    def _wake(self, _: object = None) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    async def _ask(self, params: JsonObject) -> JsonObject:
        answer = NO_ANSWER
        if not self._abandoned and params.get("mode", "form") in self.exchange.client.modes:
            key = (params.get("_meta") or {}).get("agentreach/key", "question")
            shown = {name: value for name, value in params.items() if name != "_meta"}
            question = Question(key, shown, asyncio.get_running_loop().create_future())
            self._questions.append(question)
            self._wake()
            answer = await question.answer
        return {"action": answer.action} | ({} if answer.content is None else {"content": answer.content})

    def _report(self, progress: Progress) -> None:
        token, send = self.exchange.meta.progress_token, self.exchange.send
        if token is None or send is None or self._abandoned:
            return
        done = (self._done or 0) + 1 if progress.done is None else progress.done
        # MCP's progress only rises, though a retried attempt starts again from nothing.
        if self._done is not None and done <= self._done:
            if progress.frame is None:
                return
            done = math.nextafter(self._done, math.inf)
        self._done = done
        params: JsonObject = {
            "progressToken": token,
            "progress": done,
            "total": progress.total,
            "message": progress.message,
        }
        if progress.frame is not None:
            # Most clients show only the message.
            params["message"] = progress.message or codec.as_json(progress.frame)
            params["_meta"] = {"agentreach/frame": progress.frame}
        send(notification("notifications/progress", {key: value for key, value in params.items() if value is not None}))


def set_answer(future: asyncio.Future[Answer], answer: Answer) -> None:
    """Gives a question its answer, unless the question already has an answer."""
    if not future.done():
        future.set_result(answer)
