"""Searches, descriptions and feedback that a program asks for, each with its row in the audit."""

from agentreach.base_session import BaseSession
from agentreach.core import limits
from agentreach.core.builtin_names import DESCRIBE, FIND
from agentreach.core.call import Call
from agentreach.core.codec import storable
from agentreach.core.errors import CallError, ReachError
from agentreach.core.outcome import Found, Outcome, ToolView
from agentreach.discovery.service import search_summary

_LONGEST_NAME = 512


async def find(session: BaseSession, text: str, limit: int, hint: str | None) -> Found:
    """Searches for a program, and records the search. A host's search may teach the whole agent."""
    call = Call(session.caller, FIND, {}, interface=session.interface)
    try:
        found = await session.engine.discovery.search(
            session.caller, text, limit, hint, for_agent=session.caller.holder == "host"
        )
    except (CallError, ReachError) as error:
        refusal = error if isinstance(error, CallError) else CallError("invalid_params", str(error))
        await session.record(call, Outcome.failure(refusal))
        raise
    call.arguments = {"query": storable(text), "limit": limit} | ({"category": storable(hint)} if hint else {})
    await _record_or_raise(session, call, Outcome(data=search_summary(found)))
    return found


async def describe(session: BaseSession, name: str) -> ToolView | None:
    """Describes a tool for a program, and records that."""
    shown = await session.engine.discovery.describe(session.caller, name)
    call = Call(session.caller, DESCRIBE, {"tool": storable(name[:_LONGEST_NAME])}, interface=session.interface)
    missing = CallError("tool_not_found", "No granted tool has this name.")
    await _record_or_raise(session, call, Outcome(data=shown.name) if shown else Outcome.failure(missing))
    return shown


async def feedback(session: BaseSession, text: str, tool: str) -> None:
    """Teaches the agent, on record, if the host or an operator holds the session. Anyone else teaches the session."""
    limits.check("request", storable(text))
    caller, engine = session.caller, session.engine
    for_agent = caller.holder == "host"
    await engine.discovery.prepare(caller, tool)
    await engine.router.feedback(caller, text, tool, for_agent=for_agent)
    if for_agent:
        teacher = session.operator or session.decider(session.interface).name
        detail = {"for": caller.agent, "text": storable(text), "session": caller.session}
        await engine.audit.change(teacher, "routing.teach", tool, detail, caller)


async def _record_or_raise(session: BaseSession, call: Call, kept: Outcome) -> None:
    outcome = await session.record(call, kept)
    if outcome is not kept and outcome.error:
        raise CallError(outcome.error.code, outcome.error.message, retry_after=outcome.error.retry_after)
