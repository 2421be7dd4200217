"""Seeing a call through its questions to the user: the back end's own, and Reach's request for approval.

A legacy client is asked while its request stays open. A modern one gets `input_required`, and repeats the request
with the answer and our sealed state.
"""

import secrets
from dataclasses import replace
from functools import partial

from msgspec import Struct

from agentreach.core.clock import MINUTE, Timer
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.reach import Reach
from agentreach.server.mcp import approval
from agentreach.server.mcp.exchange import Exchange
from agentreach.server.mcp.questions import Questions
from agentreach.server.mcp.running import NO_ANSWER, Question, Running, Start, settle
from agentreach.server.mcp.seal import Seal
from agentreach.server.mcp.wire import INVALID_PARAMS, Answer, RpcError, read
from agentreach.sessions.following import running_task

PATIENCE = 10 * MINUTE
"""How long a back end is kept waiting for the user's answer."""
MOST_PARKED = 1000
_APPROVAL = "approval"


class InputRequired(Exception):
    def __init__(self, key: str, params: JsonObject, state: str) -> None:
        self.result = {
            "resultType": "input_required",
            "inputRequests": {key: {"method": "elicitation/create", "params": params}},
            "requestState": state,
        }


class _Retry(Struct, rename="camel"):
    request_state: str | None = None
    input_responses: dict[str, Answer] | None = None


class Dialogues:
    def __init__(self, reach: Reach) -> None:
        self.questions = Questions(reach.environment.saved)
        self._clock = reach.clock
        self._seal = Seal(reach.store, "mcp request state")
        self._parked: dict[str, tuple[Running, Question, Timer]] = {}
        self._ended = False

    async def run(self, exchange: Exchange, start: Start) -> Outcome:
        """Raises InputRequired where a modern client has to ask its user first."""
        retry = read(exchange.params, _Retry) if exchange.modern else _Retry()
        answers = retry.input_responses or {}
        if retry.request_state is None:
            outcome = await self._follow(Running(exchange, start), answers)
        else:
            outcome = await self._resume(exchange, retry.request_state, answers)
        dismissed = _APPROVAL in answers and answers[_APPROVAL].action == "cancel"
        # A fallback's own approval can follow the first.
        while not dismissed and (held := outcome.approval) and not held.approver and "form" in exchange.client.modes:
            if exchange.modern:
                raise self._input_required(exchange, _APPROVAL, approval.form(held), {"approval": held.id})
            answer = await self.questions.ask(exchange, approval.form(held), partial(_decided, exchange, held.id))
            outcome, dismissed = await self._decide(exchange, held.id, answer), answer.action == "cancel"
        return outcome

    def end(self) -> None:
        self._ended = True
        self.questions.end()
        for id in list(self._parked):
            self._give_up(id)

    async def _resume(self, exchange: Exchange, sealed: str, answers: dict[str, Answer]) -> Outcome:
        state = self._seal.open(sealed, _binding(exchange))
        if state is None:
            raise RpcError(INVALID_PARAMS, "This requestState is not for this caller and these arguments. Nothing ran.")
        if "approval" in state:
            return await self._decide(exchange, state["approval"], answers.get(_APPROVAL, NO_ANSWER))
        if state["parked"] not in self._parked:
            message = "The call that asked this is not waiting here any more. Check its effect before making it again."
            return Outcome.refusal(CallError("not_found", message, executed="unknown"))
        running, question, timer = self._parked.pop(state["parked"])
        timer.cancel()
        running.exchange = exchange
        if question.key in answers:
            settle(question.answer, answers[question.key])
        return await self._follow(running, {})

    async def _decide(self, exchange: Exchange, id: str, answer: Answer) -> Outcome:
        return await self._follow(Running(exchange, partial(approval.decide, exchange.session, id, answer)), {})

    async def _follow(self, running: Running, given: dict[str, Answer]) -> Outcome:
        """`given` are answers that came with the first request, as they may for a back end that keeps no state."""
        exchange = running.exchange
        try:
            while isinstance(step := await running.next(), Question):
                if step.key in given:
                    settle(step.answer, given.pop(step.key))
                elif not exchange.modern:
                    moot = partial(self._overdue, step, self._clock.now() + PATIENCE)
                    settle(step.answer, await self.questions.ask(exchange, step.params, moot))
                elif self._ended or len(self._parked) >= MOST_PARKED:
                    settle(step.answer, NO_ANSWER)
                else:
                    break
        except BaseException:
            running.abandon()
            raise
        if isinstance(step, Outcome):
            return step
        id = secrets.token_hex(16)
        self._parked[id] = running, step, self._clock.call_later(PATIENCE, partial(self._give_up, id))
        raise self._input_required(exchange, step.key, step.params, {"parked": id})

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
    outcome = await session.services.approvals.status(id, replace(session.decider(session.door), is_caller=False))
    return outcome.status not in ("needs_approval", "pending") or bool(running_task(outcome))
