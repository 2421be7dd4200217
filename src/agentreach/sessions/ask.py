"""From a sentence to a call."""

from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from agentreach.core import cards
from agentreach.core.call import Call
from agentreach.core.clock import MINUTE
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Candidate, Found, Outcome
from agentreach.core.readings.text import Unreadable
from agentreach.routing.filling.answers import gives_up
from agentreach.sessions.builtin import TEXT, Builtin, heed, takes
from agentreach.sessions.drafting import SHORTLIST, Draft, Drafter

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

_TOPIC = "ask"
_ANSWER_WITHIN = 15 * MINUTE
_LONGEST_TEXT = 4000
_CANDIDATES = 3
_LONGEST_ENUM = 20


async def ask(session: "Session", text: str, *, hint: str | None, budget: int | None, preview: bool = False) -> Outcome:
    return await _ask(session, Call(session.caller, ASK.name, {}, budget=budget, door=session.door), text, hint)


async def _ask(session: "Session", call: Call, text: str, hint: str | None) -> Outcome:
    """`call` carries what the door said of this request, and is what goes on record if no tool is called."""
    call.route = "ask"
    try:
        result = await _interpret(session, call, text, hint)
    except CallError as error:
        result = Outcome.failure(error)
    except Unreadable as error:
        result = Outcome.failure(CallError("invalid_params", f"The time cannot be told: {error}."))
    heed(call, result.request if isinstance(result, Draft) else text[:_LONGEST_TEXT], None)
    if isinstance(result, Outcome):
        return await session.services.answer(call, result)
    call.warnings += result.warnings
    if result.missing:
        return await session.services.answer(call, await _put_off(session, result))
    return await session.submit(replace(call, name=result.tool, arguments=result.arguments))


async def _interpret(session: "Session", call: Call, text: str, hint: str | None) -> Draft | Outcome:
    if not text.strip():
        raise CallError("invalid_params", "The request is empty. Say what should be done.")
    if len(text) > _LONGEST_TEXT:
        raise CallError("too_large", f"A request has at most {_LONGEST_TEXT:,} characters. Shorten it.")
    notes = session.services.notes
    waiting = msgspec.convert(await notes.get(session.caller, _TOPIC), Draft | None)
    if waiting and gives_up(text):
        await notes.drop(session.caller, _TOPIC)
        return Outcome(text=f"Nothing was run, and {waiting.tool} no longer waits for an answer.")

    found = await _shortlist(session, text, hint)
    drafter = Drafter(session, text, found, waiting)
    draft = await drafter.draft()
    call.warnings += drafter.warnings
    if draft is None:
        return _undecided(found, waiting)
    if waiting:
        await notes.drop(session.caller, _TOPIC)
    return draft


async def _shortlist(session: "Session", text: str, hint: str | None) -> Found:
    """A hint that is a tool's name settles the choice, which is how a caller picks among candidates."""
    found = await session.find(text, limit=SHORTLIST, hint=hint)
    named = await session.describe(hint) if hint else None
    return Found([Candidate(named.name, 1)], confident=True) if named else found


def _undecided(found: Found, waiting: Draft | None) -> Outcome:
    if best := found.candidates[:_CANDIDATES]:
        advice = "Not run: no tool clearly fits. Ask again with one of these names as `hint`, or in other words."
        return Outcome(status="candidates", candidates=best, text=f"{advice}\n{cards.lines(best)}")
    if waiting:
        return _question(waiting, "Ask the user, and give the answer to `ask`.")
    raise CallError("tool_not_found", cards.found_text(found))


async def _put_off(session: "Session", draft: Draft) -> Outcome:
    if session.id is None:
        return _question(draft, "Ask the user, and repeat the whole request with the answer.")
    kept = msgspec.structs.replace(draft, request=draft.request[-_LONGEST_TEXT:])
    await session.services.notes.put(session.caller, _TOPIC, kept, _ANSWER_WITHIN)
    return _question(draft, "Ask the user, and give the answer to `ask`.")


def _question(draft: Draft, advice: str) -> Outcome:
    wanted = "\n".join(_wanted(path, schema) for path, schema in draft.missing.items())
    text = f"Not run: {draft.tool} needs more. {advice} Writing `name: value` leaves no doubt.\n{wanted}"
    return Outcome(status="needs_input", tool=draft.tool, missing=list(draft.missing), text=text)


def _wanted(path: str, schema: JsonObject) -> str:
    options = schema.get("enum", ())
    kind = (
        " | ".join(map(str, options)) if 0 < len(options) <= _LONGEST_ENUM else schema.get("format", schema.get("type"))
    )
    return f"{path} ({kind or 'any'}): {cards.shorten(schema.get('description', ''))}".removesuffix(": ")


async def _run(session: "Session", call: Call) -> Outcome:
    outcome = await _ask(session, call, call.arguments["text"], call.arguments.get("hint"))
    if outcome.ok and outcome.tool:
        # The model reads only the text, and could not otherwise tell what answered.
        outcome.text = f"{outcome.tool}: {outcome.text}"
    return outcome


ASK = Builtin(
    "ask",
    "Get something done: say what, with every value it needs. hint: a tool's name or a category, if you know one.",
    takes("text", text=TEXT, hint=TEXT),
    read_only=False,
    run=_run,
)
