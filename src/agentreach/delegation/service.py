"""Briefs agents, and gives tools the scoped sessions through which they call other tools.

An agent is a task. Its call answers `pending` after 10 s (`task: {wait: …}`), or at once when it has a question that
the interface cannot put. `session.task`, `session.answer` and `session.cancel` then apply. Questions and progress pass
up a chain of agents, and cancellation passes down it.

The timeout is 120 s. Progress starts it again, and it stands still while the user is asked.

More than 5 agents, or tools that call tools, within one another are `too_large`. An agent that is called from within
itself gets `conflict`, as does a plain tool with the same arguments. An agent or tool whose `effect` is `read` may make
only reads through the session that it is given, and any other call is `forbidden`.

Every call that is made while a Python tool runs continues that tool's trace id, through whichever session, so a query
of the audit for the top id gives the whole chain. An agent's row has `brief` and `delegate`. The rows of its calls have
`chain`: each caller above, and the tool that it called.
"""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from agentreach.approvals.nested import NestedApprovals
from agentreach.core.call import Call
from agentreach.core.caller import Caller, Link
from agentreach.core.codec import Json, JsonObject
from agentreach.core.delegation import Brief
from agentreach.core.errors import CallError, Executed, StoreError
from agentreach.core.model import suggest
from agentreach.core.nesting import Frame, caveats_behind
from agentreach.core.outcome import Outcome
from agentreach.delegation.brief import assemble
from agentreach.delegation.session import ScopedSession
from agentreach.engine import Engine
from agentreach.sessions.session import Session


class Delegation:
    """The engine's `Delegator`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holds = NestedApprovals(engine.store)

    async def brief(self, call: Call, *, remote: bool = False) -> Brief:
        """Assembles the call's brief, and files it in the audit row and the caller's variables."""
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
        """Runs `work` with a session that starts with `data` as its variables, and ends with the tool's call.

        If the tool leaves calls held for approval, the outcome says so. If the tool is cancelled, they are withdrawn.
        """
        call = frame.call
        caller = self._inner_caller(frame)
        for name, value in data.items():
            await self._engine.results.memory.keep(caller, name, value, caveats_behind(call))
        try:
            outcome = Outcome(data=await work(ScopedSession(Session(self._engine, caller, call.interface))))
        except CallError as error:
            outcome = Outcome.failure(error)
            if not (held := await self._holds.outcome(frame, outcome)):
                raise _with_inner_writes(frame, error) from None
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

    def _inner_caller(self, frame: Frame) -> Caller:
        """Returns the caller for the tool's own calls.

        An agent calls as itself, in a new session. A plain tool calls as its own caller. Both keep the user, the
        tenant and the host's context.
        """
        call, outer = frame.call, frame.call.caller
        above = (*outer.above, Link(call.tool.name, call.trace_id, outer.agent, outer.session, outer.hosted))
        agent, known = call.tool.spec.agent, self._engine.grants.agents
        if agent is None:
            return Caller(
                outer.agent,
                outer.session,
                outer.hosted,
                outer.context,
                above,
                frame,
                user=outer.user,
                tenant=outer.tenant,
            )
        if agent not in known:
            problem = f"{call.tool.name} acts as the agent '{agent}', which the operator has not put under `agents`."
            raise CallError("tool_offline", f"{problem} {suggest(agent, known) if outer.agent is None else ''}".strip())
        # As a host's session, it cannot be named by a client that has the agent's key.
        session = f"delegated-{secrets.token_hex(12)}"
        call.record.facts["delegate"] = {"agent": agent, "session": session}
        return Caller(agent, session, True, outer.context, above, frame, user=outer.user, tenant=outer.tenant)


def _with_inner_writes(frame: Frame, error: CallError) -> CallError:
    """Corrects a tool's error to say that its inner calls wrote something, so that the tool is not run again."""
    if frame.executed == "no":
        return error
    executed: Executed = "unknown" if "unknown" in (frame.executed, error.executed) else "yes"
    return CallError(error.code, f"{error.message} It had already made calls that write.", executed=executed)


def _stop_tasks(frame: Frame) -> None:
    """Stops the tasks and agents that a finished tool left running. A short write is left to finish."""
    for call in frame.under_way:
        if call.sent and (call.tool.spec.task or call.tool.spec.agent):
            call.deadline.stop(CallError("cancelled", f"{frame.call.tool.name} ended before {call.tool.name} did."))
