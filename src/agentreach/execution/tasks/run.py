"""One call of a task tool, while this process runs it."""

import asyncio
import secrets
from itertools import count

from agentreach.core.call import Call
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome, Progress
from agentreach.storage.tasks import CANCEL, Report

PREFIX = "task_"
PATIENCE = 10 * MINUTE
"""How long a tool is kept waiting for the user's answer."""


class Run:
    """Takes the call's progress and questions: for its door at first, and for the store once it has detached."""

    def __init__(self, call: Call, clock: Clock) -> None:
        self.id = PREFIX + secrets.token_hex(16)
        self.call = call
        self.detached = False
        self.stirred = asyncio.Event()
        """Set whenever something here changes."""
        self.news = asyncio.Event()
        """Set, and replaced, once the store has a question or the end."""
        self._clock = clock
        self._progress: Progress | None = None
        self._questions: dict[str, tuple[JsonObject, asyncio.Future[JsonObject]]] = {}
        self._keys = count(1)
        self._asked_at_the_door = 0
        self._overdue = False
        self._door_progress, self._door_question = call.on_progress, call.ask_user

    def take_over(self) -> None:
        self.call.on_progress, self.call.ask_user = self._note_progress, self._ask

    def hand_back(self) -> None:
        """A fallback may follow, and nothing would carry its questions to a caller who has left."""
        self.call.ask_user = None if self.detached else self._door_question

    async def outlasts(self, work: asyncio.Future[Outcome], seconds: float) -> bool:
        """Whether the work is to become a task. Its caller stays while the door is putting a question to them."""
        if not seconds:
            return True
        timer = self._clock.call_later(seconds, self._come_due)
        try:
            while not (work.done() or self._questions or (self._overdue and not self._asked_at_the_door)):
                await self.changed()
        finally:
            timer.cancel()
        return not work.done()

    async def changed(self) -> None:
        await self.stirred.wait()
        self.stirred.clear()

    def announce(self) -> None:
        self.news.set()
        self.news = asyncio.Event()

    def report(self) -> Report:
        return Report(self._progress, {key: params for key, (params, _) in self._questions.items()})

    def receive(self, key: str, note: Json) -> None:
        if key == CANCEL:
            self.call.facts["cancelled"] = True
            self.call.deadline.stop(CallError("cancelled", f"{self.call.tool.name} was cancelled."))
        elif key in self._questions and not (answer := self._questions[key][1]).done():
            answer.set_result(note)

    def _come_due(self) -> None:
        self._overdue = True
        self.stirred.set()

    def _note_progress(self, progress: Progress) -> None:
        self._progress = progress
        self.stirred.set()
        if self._door_progress and not self.detached:
            self._door_progress(progress)

    async def _ask(self, params: JsonObject) -> JsonObject:
        if self._door_question and not self.detached:
            self._asked_at_the_door += 1
            try:
                return await self._door_question(params)
            finally:
                self._asked_at_the_door -= 1
                self.stirred.set()
        key, answer = f"q{next(self._keys)}", asyncio.Future[JsonObject]()
        self._questions[key] = {name: value for name, value in params.items() if name != "_meta"}, answer
        timer = self._clock.call_later(PATIENCE, lambda: self.receive(key, {"action": "cancel"}))
        self.stirred.set()
        try:
            return await answer
        finally:
            timer.cancel()
            del self._questions[key]
            self.stirred.set()
