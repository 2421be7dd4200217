"""The delegation package, as the rest of Reach uses it."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from agentreach.core.call import Call
from agentreach.core.caller import Caller, Link
from agentreach.core.codec import Json, JsonObject
from agentreach.core.delegation import Brief
from agentreach.core.errors import CallError, Executed, StoreError
from agentreach.core.model import suggest
from agentreach.core.nesting import Frame, caveats_behind
from agentreach.core.outcome import Outcome
from agentreach.sessions.delegation.briefs import assemble
from agentreach.sessions.delegation.holds import Holds
from agentreach.sessions.delegation.lent import LentSession
from agentreach.sessions.services import Services
from agentreach.sessions.session import Session


class Delegation:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._holds = Holds(services.store)

    async def brief(self, call: Call, *, remote: bool = False) -> Brief:
        results, caller = self._services.results, call.caller
        # An earlier request may be about something else, and is not for another party to read.
        request = call.intent or ("" if remote else results.latest_request(caller))
        brief = assemble(call, request, self._services.settings.results.tokenizer)
        call.facts["brief"] = filed = msgspec.to_builtins(brief)
        if caller.session is not None:
            await results.memory.keep(caller, f"{call.save_as or call.tool.wire_name}_brief", filed)
        return brief

    async def lend(self, frame: Frame, data: JsonObject, work: Callable[[LentSession], Awaitable[Json]]) -> Outcome:
        call = frame.call
        caller = self._borrower(frame)
        for name, value in data.items():
            await self._services.results.memory.keep(caller, name, value, caveats_behind(call))
        try:
            outcome = Outcome(data=await work(LentSession(Session(self._services, caller, call.door))))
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

    async def close(self) -> None:
        """Nothing is left to end: a lent session lasts only as long as its call."""

    def _borrower(self, frame: Frame) -> Caller:
        """An agent is itself, in a new session. A plain tool is its caller. The host's context binds both."""
        call, outer = frame.call, frame.call.caller
        above = (*outer.above, Link(call.tool.name, call.trace_id, outer.agent, outer.session, outer.hosted))
        agent, known = call.tool.spec.agent, self._services.grants.agents
        if agent is None:
            return Caller(outer.agent, outer.session, outer.hosted, outer.context, above, frame)
        if agent not in known:
            problem = f"{call.tool.name} acts as the agent '{agent}', which the operator has not put under `agents`."
            raise CallError("tool_offline", f"{problem} {suggest(agent, known) if outer.agent is None else ''}".strip())
        # As a host's session, it cannot be named by a client that has the agent's key.
        session = f"delegated-{secrets.token_hex(12)}"
        call.facts["delegate"] = {"agent": agent, "session": session}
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
