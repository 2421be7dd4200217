"""Asks an MCP client's user the questions that arise in a call: a back end's own, and Reach's own requests.

A legacy client is asked while its request stays open. A modern client gets `input_required`, and repeats the request
with the answer and with state that Reach has signed.

In 2026-07-28 the question comes as `input_required`. Its `requestState` is signed for one caller, tool and set of
arguments: with any other, or a second time, nothing runs. In either revision the answer may reach any replica.

A source's own questions, in form or URL mode, are relayed in the same way, whichever revision the source speaks. The
source is told `cancel` after ten minutes without an answer.
"""

import asyncio
import json
import math
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from agentreach.core import codec
from agentreach.core.account import Auth
from agentreach.core.adapter import KeyValues
from agentreach.core.call import Progress
from agentreach.core.caller import Caller
from agentreach.core.clock import MINUTE, Timer
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Approval, Outcome
from agentreach.reach import Reach
from agentreach.server.mcp.connecting import Connecting, url_question
from agentreach.server.mcp.protocol import INVALID_PARAMS, Answer, Exchange, Message, RpcError, Seal, notification, read
from agentreach.server.mcp.relay import Relay
from agentreach.sessions.session import Session
from agentreach.storage.mailbox import Mailbox
from agentreach.tasks.outcomes import running_task


def form(approval: Approval) -> JsonObject:
    """Returns the question for an approval.

    It has no fields, so the client's accept and decline buttons are the answer.
    """
    arguments = msgspec.json.format(codec.encode(approval.arguments)).decode()
    message = f"Run {approval.tool} with these arguments?\n{arguments}\nIt needs approval because {approval.reason}."
    message += "".join(f"\nWarning: {warning}" for warning in approval.warnings)
    # Invisible and direction-changing characters would let arguments read as something they are not.
    visible = "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in message)
    return {"message": visible, "requestedSchema": {"type": "object", "properties": {}}}


async def decide(session: Session, id: str, answer: Answer, **hooks: Any) -> Outcome:
    """Approves or rejects a held call by the user's answer.

    A dismissed question decides nothing: the call stays held, for a person to approve elsewhere.
    """
    if answer.action == "cancel":
        return await session.task(id)
    yes = answer.action == "accept" and not any(value is False for value in (answer.content or {}).values())
    return await session.engine.approvals.decide(id, yes, replace(session.decider("mcp elicitation"), **hooks))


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


_POLL_SECONDS = 0.5
_OPEN = "open"


class Questions:
    """Asks a legacy client's user in the middle of a request.

    The answer arrives as a separate request, which may reach another process. That process leaves the answer in the
    store.
    """

    def __init__(self, saved: KeyValues) -> None:
        self._saved = saved
        self._open: dict[str, asyncio.Future[Answer]] = {}
        self._ended = False

    async def ask(self, exchange: Exchange, params: JsonObject, is_obsolete: Callable[[], Awaitable[bool]]) -> Answer:
        """Sends a question, and waits until the user answers or `is_obsolete` says that nobody needs the answer."""
        if exchange.send is None or self._ended:
            return NO_ANSWER
        id = secrets.token_hex(16)
        key = _key(exchange.session.caller, id)
        answer = self._open[key] = asyncio.Future[Answer]()
        try:
            await self._saved.put(key, _OPEN)
            exchange.send({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params})
            while not (await asyncio.wait([answer], timeout=_POLL_SECONDS))[0]:
                if (left := await self._saved.get(key)) != _OPEN:
                    return _answer(left)
                if await is_obsolete():
                    exchange.send(notification("notifications/cancelled", {"requestId": id}))
                    return NO_ANSWER
            return answer.result()
        finally:
            del self._open[key]
            await self._saved.put(key, None)

    async def answered(self, caller: Caller, message: Message) -> None:
        """Passes a client's answer to the question that waits for it, in this process or another."""
        key = _key(caller, message.id if isinstance(message.id, str) else "")
        if key in self._open:
            set_answer(self._open[key], _answer(message.result))
        elif await self._saved.get(key) == _OPEN:
            await self._saved.put(key, message.result)

    def end(self) -> None:
        """Dismisses every open question, and any that is asked later."""
        self._ended = True
        for answer in self._open.values():
            set_answer(answer, NO_ANSWER)


def _key(caller: Caller, id: str) -> str:
    return f"mcp-question:{codec.digest([caller.scope, id])}"


def _answer(result: Json) -> Answer:
    try:
        return msgspec.convert(result, Answer)
    except msgspec.ValidationError:
        return NO_ANSWER


ANSWER_TIMEOUT = 10 * MINUTE
"""How long a back end is kept waiting for the user's answer."""
MOST_PARKED = 1000
"""How many calls of one agent may wait for an answer in this process."""
_APPROVAL = "approval"
_ACCOUNT = "account"


class InputRequired(Exception):
    """Ends a modern client's request with a question. The client repeats the request with the answer."""

    def __init__(self, key: str, params: JsonObject, state: str) -> None:
        self.result = {
            "resultType": "input_required",
            "inputRequests": {key: {"method": "elicitation/create", "params": params}},
            "requestState": state,
        }


class AnsweredElsewhere(Exception):
    """Ends a modern client's request with the reply from the process that holds the request's paused call."""

    def __init__(self, reply: JsonObject) -> None:
        self.reply = reply


class _Retry(Struct, rename="camel"):
    request_state: str | None = None
    input_responses: dict[str, Answer] | None = None


class Dialogues:
    """Runs calls that may ask questions, and keeps a modern client's paused calls between its requests.

    Args:
        reach: The engine that runs the calls.
        mailbox: Carries a request to the process that holds its paused call.
        answer: Returns the reply to a request, for those that other processes forward.
    """

    def __init__(self, reach: Reach, mailbox: Mailbox, answer: Callable[[Exchange], Awaitable[JsonObject]]) -> None:
        self._answer = answer
        self._process = reach.engine.store.database.process
        self._relay = Relay(mailbox, reach.engine.store.database, self._serve_forwarded)
        self.questions = Questions(reach.engine.environment.saved)
        self._clock = reach.engine.clock
        self._seal = Seal(reach.engine.store, "mcp request state")
        self._parked: dict[str, tuple[Running, Question, Timer]] = {}
        self._ended = False

    async def run(self, exchange: Exchange, start: Start) -> Outcome:
        """Starts or resumes a call, and returns its outcome.

        Raises `InputRequired` if a modern client must ask its user, and `AnsweredElsewhere` if another process has
        resumed the call.
        """
        retry = read(exchange.params, _Retry) if exchange.modern else _Retry()
        answers = retry.input_responses or {}
        if retry.request_state is None:
            outcome = await self._follow(Running(exchange, start), answers)
        else:
            outcome = await self._resume(exchange, start, retry.request_state, answers)
        # The user is asked once for each account, and the model is then given the link.
        asked = {key.removeprefix(_ACCOUNT) for key in answers if key.startswith(_ACCOUNT)}
        while (auth := outcome.auth) and auth.url and auth.credential not in asked and "url" in exchange.client.modes:
            asked.add(auth.credential)
            outcome = await self._ask_to_connect(exchange, start, auth)
        dismissed = _APPROVAL in answers and answers[_APPROVAL].action == "cancel"
        # A fallback's own approval can follow the first.
        while not dismissed and (held := outcome.approval) and not held.approver and "form" in exchange.client.modes:
            if exchange.modern:
                raise self._input_required(exchange, _APPROVAL, form(held), {"approval": held.id})
            answer = await self.questions.ask(exchange, form(held), partial(_decided, exchange, held.id))
            outcome, dismissed = await self._decide(exchange, held.id, answer), answer.action == "cancel"
        return outcome

    def end(self) -> None:
        """Dismisses every question and abandons every paused call, because the server is stopping."""
        self._ended = True
        self.questions.end()
        for id in list(self._parked):
            self._give_up(id)

    async def _ask_to_connect(self, exchange: Exchange, start: Start, auth: Auth) -> Outcome:
        connecting, params = await Connecting.of(exchange.session, auth), url_question(auth, modern=exchange.modern)
        if exchange.modern:
            raise self._input_required(exchange, _ACCOUNT + auth.credential, params, {_ACCOUNT: connecting})
        until = self._clock.now() + ANSWER_TIMEOUT

        async def is_obsolete() -> bool:
            return self._clock.now() >= until or await connecting.is_done(exchange.session)

        answer = await self.questions.ask(exchange, params, is_obsolete)
        outcome = await self._after_connecting(exchange, start, connecting, answer)
        if exchange.send and answer.action == "accept" and not outcome.auth:
            done = {"elicitationId": params["elicitationId"]}
            exchange.send(notification("notifications/elicitation/complete", done))
        return outcome

    async def _after_connecting(
        self, exchange: Exchange, start: Start, connecting: Connecting, answer: Answer
    ) -> Outcome:
        """Goes on with a paused plan, or makes a single call again, since it never ran."""
        if answer.action == "accept" and not self._ended:
            await connecting.wait(exchange.session)
        if not connecting.task:
            return await self._follow(Running(exchange, start), {})
        if answer.action == "decline":
            return await exchange.session.cancel(connecting.task)
        return await exchange.session.task(connecting.task, wait=None)

    async def _resume(self, exchange: Exchange, start: Start, sealed: str, answers: dict[str, Answer]) -> Outcome:
        state = self._seal.open(sealed, _binding(exchange))
        if state is None:
            raise RpcError(INVALID_PARAMS, "This requestState is not for this caller and these arguments. Nothing ran.")
        if _ACCOUNT in state:
            connecting = msgspec.convert(state[_ACCOUNT], Connecting)
            answer = answers.get(_ACCOUNT + connecting.credential, NO_ANSWER)
            return await self._after_connecting(exchange, start, connecting, answer)
        if "approval" in state:
            return await self._decide(exchange, state["approval"], answers.get(_APPROVAL, NO_ANSWER))
        if (process := state.get("process", self._process)) != self._process:
            request = {"parked": state["parked"], "id": exchange.id, "params": exchange.params}
            if reply := await self._relay.forward(process, request):
                raise AnsweredElsewhere(reply)
        if state["parked"] not in self._parked:
            message = "The call that asked this is not waiting any more. Check its effect before making it again."
            return Outcome.refusal(CallError("not_found", message, executed="unknown"))
        running, question, timer = self._parked.pop(state["parked"])
        timer.cancel()
        running.exchange = exchange
        if question.key in answers:
            set_answer(question.answer, answers[question.key])
        return await self._follow(running, {})

    async def _serve_forwarded(self, request: JsonObject) -> JsonObject | None:
        """Answers a request whose signed state another process has checked against its caller."""
        if request["parked"] not in self._parked:
            return None
        asked = self._parked[request["parked"]][0].exchange
        try:
            return await self._answer(replace(asked, id=request["id"], params=request["params"], send=None))
        except RpcError as error:
            return error.reply(request["id"])

    async def _decide(self, exchange: Exchange, id: str, answer: Answer) -> Outcome:
        return await self._follow(Running(exchange, partial(decide, exchange.session, id, answer)), {})

    async def _follow(self, running: Running, given: dict[str, Answer]) -> Outcome:
        """Follows a call to its outcome, or pauses it at a question.

        `given` holds answers that came with the first request, as they may for a back end that keeps no state.
        """
        exchange = running.exchange
        try:
            while isinstance(step := await running.next(), Question):
                if step.key in given:
                    set_answer(step.answer, given.pop(step.key))
                elif not exchange.modern:
                    is_obsolete = partial(self._overdue, step, self._clock.now() + ANSWER_TIMEOUT)
                    set_answer(step.answer, await self.questions.ask(exchange, step.params, is_obsolete))
                elif self._ended or self._count_parked(exchange.session.caller.agent) >= MOST_PARKED:
                    set_answer(step.answer, NO_ANSWER)
                else:
                    break
        except BaseException:
            running.abandon()
            raise
        if isinstance(step, Outcome):
            return step
        id = secrets.token_hex(16)
        self._parked[id] = running, step, self._clock.call_later(ANSWER_TIMEOUT, partial(self._give_up, id))
        raise self._input_required(exchange, step.key, step.params, {"parked": id, "process": self._process})

    def _count_parked(self, agent: str | None) -> int:
        return sum(running.exchange.session.caller.agent == agent for running, _, _ in self._parked.values())

    async def _overdue(self, question: Question, at: float) -> bool:
        return question.answer.done() or self._clock.now() >= at

    def _give_up(self, id: str) -> None:
        running, _, timer = self._parked.pop(id)
        timer.cancel()
        running.abandon()

    def _input_required(self, exchange: Exchange, key: str, params: JsonObject, state: JsonObject) -> InputRequired:
        return InputRequired(key, params, self._seal.close(state, _binding(exchange)))


def _binding(exchange: Exchange) -> Json:
    params = exchange.params
    subject = params.get("name"), params.get("uri"), params.get("arguments") or {}
    return [exchange.session.caller.scope, exchange.method, subject]


async def _decided(exchange: Exchange, id: str) -> bool:
    """Whether the held call has expired, or ended on a decision made elsewhere."""
    session = exchange.session
    # This only looks, so the outcome does not yet count as delivered.
    outcome = await session.engine.approvals.status(id, replace(session.decider(session.interface), is_caller=False))
    return outcome.status not in ("needs_approval", "pending") or bool(running_task(outcome))
