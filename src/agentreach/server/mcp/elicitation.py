"""Asks an MCP client's user the questions that arise in a call: a back end's own, and Reach's own requests.

A legacy client is asked while its request stays open. A modern client gets `input_required`, and repeats the request
with the answer and with state that Reach has signed.

In 2026-07-28 the question comes as `input_required`. Its `requestState` is signed for one caller, tool and set of
arguments: with any other, or a second time, nothing runs. In either revision the answer may reach any replica.

A source's own questions, in form or URL mode, are relayed in the same way, whichever revision the source speaks. The
source is told `cancel` after ten minutes without an answer.
"""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Struct

from agentreach.core.account import Auth
from agentreach.core.clock import MINUTE, Timer
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.reach import Reach
from agentreach.server.mcp.approving import decide, form, is_decided
from agentreach.server.mcp.connecting import Connecting, url_question
from agentreach.server.mcp.protocol import INVALID_PARAMS, Answer, Exchange, RpcError, Seal, notification, read
from agentreach.server.mcp.questions import Questions
from agentreach.server.mcp.relay import Relay
from agentreach.server.mcp.running import NO_ANSWER, Question, Running, Start, set_answer
from agentreach.storage.mailbox import Mailbox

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
            outcome = exchange.outcome or await self._follow(Running(exchange, start), answers)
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
            answer = await self.questions.ask(exchange, form(held), partial(is_decided, exchange, held.id))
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
            return await self._answer(
                msgspec.structs.replace(asked, id=request["id"], params=request["params"], send=None)
            )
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
