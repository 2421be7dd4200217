"""The delegation package, as the rest of Reach uses it.

Assembling a brief that fits its limit.
"""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from math import ceil

import msgspec
from msgspec.structs import replace

from agentreach.approvals.nested import NestedApprovals
from agentreach.core.call import Call
from agentreach.core.caller import Caller, Link
from agentreach.core.codec import Json, JsonObject
from agentreach.core.delegation import Brief
from agentreach.core.errors import CallError, Executed, StoreError
from agentreach.core.model import suggest
from agentreach.core.nesting import Frame, caveats_behind
from agentreach.core.outcome import Outcome
from agentreach.delegation.session import ScopedSession
from agentreach.engine import Engine
from agentreach.results.store import check_name
from agentreach.sessions.session import Session
from agentreach.text.tokens import estimate

TOKENS = 600

_ESTIMATE_MARGIN = 1.2
_FIELDS_NAMED = 8
_LONGEST_FIELD = 40
_NEVER_FITS = 100 * TOKENS
"""Characters. Past this, a text is not worth the time that counting takes."""


def assemble(call: Call, request: str, tokenizer: Callable[[str], int] | None) -> Brief:
    """What the caller wrote is passed whole or refused. Only what Reach adds is ever left out, with a warning."""

    def tokens(brief: Brief) -> int:
        text = brief.text[:_NEVER_FITS]
        return tokenizer(text) if tokenizer else ceil(estimate(text) * _ESTIMATE_MARGIN)

    given = call.arguments
    if not isinstance(goal := given.get("goal"), str) or not goal.strip():
        raise CallError("invalid_params", "Say in `goal` what the agent is to do.")
    data = given.get("data") or {}
    for name in data:
        check_name(Caller(session=""), name)
    shapes = {name: _shape(value) for name, value in data.items()}
    brief = Brief(goal, given.get("constraints") or [], given.get("expected_output") or "", shapes, call.caller.agent)
    if (size := tokens(brief)) > TOKENS:
        advice = "Shorten it, and put long material in `data`, which may be of any size."
        raise CallError("too_large", f"The brief comes to {size:,} tokens or more, and the limit is {TOKENS}. {advice}")
    if not request or request == goal:
        return brief
    if tokens(fuller := replace(brief, request=request)) <= TOKENS:
        return fuller
    call.warnings.append(f"The user's request was left out of the brief, which is limited to {TOKENS} tokens.")
    return brief


def _shape(value: Json) -> str:
    if isinstance(value, list):
        fields = _fields(value[0]) if value else ""
        return f"list of {len(value):,}" + (f", the first with {fields}" if fields else "")
    if isinstance(value, dict):
        return f"object with {_fields(value) or 'no fields'}"
    return f"text of {len(value):,} characters" if isinstance(value, str) else "single value"


def _fields(value: Json) -> str:
    if not isinstance(value, dict):
        return ""
    named = [key for key in islice(value, _FIELDS_NAMED) if len(key) <= _LONGEST_FIELD and key.isprintable()]
    more = len(value) - len(named)
    return ", ".join([*named, f"{more:,} more fields"] if more else named)


class Delegation:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holds = NestedApprovals(engine.store)

    async def brief(self, call: Call, *, remote: bool = False) -> Brief:
        results, caller = self._engine.results, call.caller
        # An earlier request may be about something else, and is not for another party to read.
        request = call.options.intent or ("" if remote else results.latest_request(caller))
        brief = assemble(call, request, self._engine.settings.results.tokenizer)
        call.record.facts["brief"] = filed = msgspec.to_builtins(brief)
        if caller.session is not None:
            await results.memory.keep(caller, f"{call.options.save_as or call.tool.wire_name}_brief", filed)
        return brief

    async def scoped_session(
        self, frame: Frame, data: JsonObject, work: Callable[[ScopedSession], Awaitable[Json]]
    ) -> Outcome:
        call = frame.call
        caller = self._borrower(frame)
        for name, value in data.items():
            await self._engine.results.memory.keep(caller, name, value, caveats_behind(call))
        try:
            outcome = Outcome(data=await work(ScopedSession(Session(self._engine, caller, call.interface))))
        except CallError as error:
            outcome = Outcome.failure(error)
            if not (held := await self._holds.outcome(frame, outcome)):
                raise _truthful(frame, error) from None
            return held
        except BaseException:
            frame.ended = True
            with suppress(StoreError):
                await self._holds.withdraw(frame)
            raise
        finally:
            _stop_tasks(frame)
        if frame.executed == "unknown":
            call.warnings.append(f"A call that {call.tool.name} made ended in doubt, and may have taken effect.")
        return await self._holds.outcome(frame, outcome) or outcome

    def _borrower(self, frame: Frame) -> Caller:
        """An agent is itself, in a new session. A plain tool is its caller. The host's context binds both."""
        call, outer = frame.call, frame.call.caller
        above = (*outer.above, Link(call.tool.name, call.trace_id, outer.agent, outer.session, outer.hosted))
        agent, known = call.tool.spec.agent, self._engine.grants.agents
        if agent is None:
            return Caller(outer.agent, outer.session, outer.hosted, outer.context, above, frame)
        if agent not in known:
            problem = f"{call.tool.name} acts as the agent '{agent}', which the operator has not put under `agents`."
            raise CallError("tool_offline", f"{problem} {suggest(agent, known) if outer.agent is None else ''}".strip())
        # As a host's session, it cannot be named by a client that has the agent's key.
        session = f"delegated-{secrets.token_hex(12)}"
        call.record.facts["delegate"] = {"agent": agent, "session": session}
        return Caller(agent, session, True, outer.context, above, frame)


def _truthful(frame: Frame, error: CallError) -> CallError:
    """Whatever a tool says of its own failure, what its calls changed stays changed, and it is not run again."""
    if frame.executed == "no":
        return error
    executed: Executed = "unknown" if "unknown" in (frame.executed, error.executed) else "yes"
    return CallError(error.code, f"{error.message} It had already made calls that write.", executed=executed)


def _stop_tasks(frame: Frame) -> None:
    """A short write is left to finish, as when any caller leaves."""
    for call in frame.under_way:
        if call.sent and (call.tool.spec.task or call.tool.spec.agent):
            call.deadline.stop(CallError("cancelled", f"{frame.call.tool.name} ended before {call.tool.name} did."))
