"""Searching for tools, describing them, and teaching the search, each with its record in the audit."""

from typing import TYPE_CHECKING

from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject, storable
from agentreach.core.errors import CallError, ReachError
from agentreach.core.lookups import DESCRIBE, FIND
from agentreach.core.outcome import Found, Outcome, ToolView
from agentreach.core.tool import Tool
from agentreach.routing import cards
from agentreach.sessions import pinned

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

_LONGEST_NAME = 512


async def find(session: "Session", text: str, limit: int, hint: str | None) -> Found:
    """Searches for a program, and records the search. A host's search may teach the whole agent."""
    call = Call(session.caller, FIND, {}, interface=session.interface)
    try:
        found = await search(session, text, limit, hint, for_agent=session.caller.holder == "host")
    except (CallError, ReachError) as error:
        refusal = error if isinstance(error, CallError) else CallError("invalid_params", str(error))
        await record(session, call, Outcome.failure(refusal))
        raise
    call.arguments = {"query": storable(text), "limit": limit} | ({"category": storable(hint)} if hint else {})
    await _record_or_raise(session, call, Outcome(data=summary(found)))
    return found


async def describe(session: "Session", name: str) -> ToolView | None:
    """Describes a tool for a program, and records that."""
    shown = await view(session, name)
    call = Call(session.caller, DESCRIBE, {"tool": storable(name[:_LONGEST_NAME])}, interface=session.interface)
    missing = CallError("tool_not_found", "No granted tool has this name.")
    await _record_or_raise(session, call, Outcome(data=shown.name) if shown else Outcome.failure(missing))
    return shown


async def feedback(session: "Session", text: str, tool: str) -> None:
    """Teaches the agent, on record, if the host or an operator holds the session. Anyone else teaches the session."""
    limits.check("request", storable(text))
    caller, services = session.caller, session.services
    for_agent = caller.holder == "host"
    await services.router.feedback(caller, text, tool, for_agent=for_agent)
    if for_agent:
        teacher = session.operator or session.decider(session.interface).name
        detail = {"for": caller.agent, "text": storable(text), "session": caller.session}
        await services.audit.change(teacher, "routing.teach", tool, detail)


async def search(session: "Session", text: str, limit: int, hint: str | None, *, for_agent: bool = False) -> Found:
    """Searches without a record, for a caller that writes its own."""
    limits.check("request", storable(text) + storable(hint or ""))
    services = session.services
    await services.registry.listed()
    services.results.note_request(session.caller, text)
    found = await services.router.find(session.caller, text, limit, hint, for_agent=for_agent)
    found.candidates = await pinned.cards(session, found.candidates)
    found.text = cards.found_text(found)
    return found


async def view(session: "Session", name: str) -> ToolView | None:
    """Describes a granted tool without a record, in the version that the session keeps."""
    services = session.services
    await services.registry.listed(name)
    tool = services.registry.named(name)
    if not (tool and tool.name in services.grants.visible(session.caller)):
        return None
    return view_of(session, (await pinned.kept(session, [name])).get(name, tool))


def view_of(session: "Session", tool: Tool) -> ToolView:
    """Shows a tool with only the arguments that this session may give."""
    shown = session.services.grants.input_for(session.caller, tool)
    return ToolView(tool.name, tool.spec.description, shown, tool.spec.output, tool.effect, tool.spec.tags)


def summary(found: Found) -> JsonObject:
    """What the audit keeps of a search's answer."""
    return {"tools": [each.name for each in found.candidates], "confident": found.confident}


async def record(session: "Session", call: Call, kept: Outcome, answer: Outcome | None = None) -> Outcome:
    """Commits a lookup's row in the audit. Returns the answer, or a refusal if the row could not be stored.

    Args:
        session: The session that asked.
        call: The lookup.
        kept: What the row holds of the answer.
        answer: What the caller gets, where that is more than `kept`.
    """
    recorded = await session.submit(call, lambda call: session.services.record(call, kept))
    outcome = (answer or kept) if recorded is kept else recorded
    outcome.trace_id = call.trace_id
    return outcome


async def _record_or_raise(session: "Session", call: Call, kept: Outcome) -> None:
    outcome = await record(session, call, kept)
    if outcome is not kept and outcome.error:
        raise CallError(outcome.error.code, outcome.error.message, retry_after=outcome.error.retry_after)
