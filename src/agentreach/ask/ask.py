"""Turns a sentence into a tool call or a plan, and runs it or asks for what is missing.

A question about missing arguments stays open for 15 minutes in its session, on every replica. A request for another
tool ends it, as does "never mind" or 算了. A caller with no session must repeat the whole request. A request has
at most 4,000 characters.
"""

import asyncio
import logging

import msgspec
from msgspec.structs import replace

from agentreach.ask.compound import Composer
from agentreach.ask.draft import SHORTLIST, Draft, Drafter
from agentreach.ask.extraction import awaits_prose, gives_up
from agentreach.base_session import BaseSession, apply_model_options
from agentreach.core import builtin_names
from agentreach.core.builtin_names import RUN_PLAN
from agentreach.core.call import Call
from agentreach.core.clock import MINUTE
from agentreach.core.codec import storable
from agentreach.core.errors import CallError, StoreError
from agentreach.core.options import CallOptions
from agentreach.core.outcome import Candidate, Found, Outcome
from agentreach.execution.invoke import internal_failure
from agentreach.idempotency.journal import caller_left_error
from agentreach.llm import LlmError
from agentreach.plans.missing import wanted
from agentreach.routing import cards
from agentreach.text.reading import Unreadable
from agentreach.util.threads import run_in_thread

_TOPIC = "ask"
_ANSWER_WITHIN = 15 * MINUTE
_LONGEST_TEXT = 4000
_CANDIDATES = 3

log = logging.getLogger("agentreach")


async def ask(
    session: BaseSession, text: str, *, hint: str | None, budget: int | None, preview: bool = False
) -> Outcome:
    call = Call(session.caller, builtin_names.ASK, {}, CallOptions(budget=budget), interface=session.interface)
    return await ask_as(session, call, text, hint, preview=preview)


async def ask_as(session: BaseSession, call: Call, text: str, hint: str | None, *, preview: bool = False) -> Outcome:
    """`call` carries what the interface said of this request, and is what goes on record if no tool is called."""
    call.route, text, hint = "ask", storable(text), hint and storable(hint)
    try:
        result = await _interpret(session, call, text, hint)
    except CallError as error:
        result = Outcome.failure(error)
    except StoreError as error:
        result = internal_failure(call, error)
    except Unreadable as error:
        result = Outcome.failure(CallError("invalid_params", f"The time cannot be told: {error}."))
    except asyncio.CancelledError:
        await session.engine.pipeline.answer(call, Outcome.failure(caller_left_error()))
        raise
    if isinstance(result, Outcome):
        apply_model_options(call, text[:_LONGEST_TEXT], None)
        return await session.engine.pipeline.answer(call, result)
    apply_model_options(call, max((draft.request for draft in result), key=len), None)
    for draft in result:
        call.warnings, draft.warnings = call.warnings + draft.warnings, []
    if _unfinished(result):
        try:
            question = await _ask_for_missing(session, result)
        except StoreError as error:
            question = internal_failure(call, error)
        return await session.engine.pipeline.answer(call, question)
    if len(result) == 1 and not preview:
        return await session.submit(replace(call, name=result[0].tool, arguments=result[0].arguments))
    steps = [{"id": each.id, "tool": each.tool, "arguments": each.arguments, "after": each.after} for each in result]
    plan = replace(call, name=RUN_PLAN, arguments={"steps": steps, "preview": preview})
    return await session.submit(plan, session.engine.plans.run)


async def _interpret(session: BaseSession, call: Call, text: str, hint: str | None) -> list[Draft] | Outcome:
    if not text.strip():
        raise CallError("invalid_params", "The request is empty. Say what should be done.")
    if len(text) > _LONGEST_TEXT:
        raise CallError("too_large", f"A request has at most {_LONGEST_TEXT:,} characters. Shorten it.")
    notes = session.engine.notes
    earlier = msgspec.convert(await notes.get(session.caller, _TOPIC) or [], list[Draft])
    waiting = _unfinished(earlier)
    if waiting and gives_up(text):
        await notes.drop(session.caller, _TOPIC)
        return Outcome(text=f"Nothing was run, and {waiting.tool} no longer waits for an answer.")

    found = await _shortlist(session, text, hint)
    composer = Composer(session, text, found)
    # A tool that the caller has named is the whole choice, and a message for a waiting one may say anything.
    single = (hint and await session.engine.discovery.describe(session.caller, hint)) or (
        waiting and awaits_prose(waiting.missing)
    )
    compound = composer if not single and await composer.is_compound() else None
    own = await session.engine.discovery.pinned(
        session.caller, [*(each.name for each in found.candidates), *(each.tool for each in earlier)]
    )
    drafts = await _draft(session, call, Drafter(session, text, found, own, waiting), compound)
    if not drafts:
        return _undecided(found, waiting)
    if waiting:
        await notes.drop(session.caller, _TOPIC)
        if len(drafts) == 1 and drafts[0].tool == waiting.tool:
            drafts[0].id, drafts[0].after = waiting.id, waiting.after
            return [drafts[0] if draft is waiting else draft for draft in earlier]
    return drafts


async def _draft(session: BaseSession, call: Call, drafter: Drafter, composer: Composer | None) -> list[Draft]:
    """Drafts the calls with the LLM, or else by rules. The list is empty if the meaning is not clear."""
    if (llm := session.engine.llm) and (composer or drafter.shortlist):
        try:
            return await composer.by_llm(llm) if composer else _listed(await drafter.by_llm(llm))
        except LlmError as error:
            log.warning("`ask` used its rules, because %s", error)
            call.warnings.append(f"Rules read this request, because {error}.")
    drafts = await run_in_thread(composer.by_rules) if composer else None
    return _listed(await run_in_thread(drafter.by_rules)) if drafts is None else drafts


def _listed(draft: Draft | None) -> list[Draft]:
    return [draft] if draft else []


def _unfinished(drafts: list[Draft]) -> Draft | None:
    return next((draft for draft in drafts if draft.missing), None)


async def _shortlist(session: BaseSession, text: str, hint: str | None) -> Found:
    """Finds the candidate tools. A hint that is a tool's name decides the choice, so a caller can pick a candidate."""
    found = await session.engine.discovery.search(session.caller, text, SHORTLIST, hint)
    named = await session.engine.discovery.describe(session.caller, hint) if hint else None
    return Found([Candidate(named.name, 1)], confident=True) if named else found


def _undecided(found: Found, waiting: Draft | None) -> Outcome:
    if best := found.candidates[:_CANDIDATES]:
        advice = "Not run: no tool clearly fits. Ask again with one of these names as `hint`, or in other words."
        return Outcome(status="candidates", candidates=best, text=f"{advice}\n{cards.lines(best)}")
    if waiting:
        return _question([waiting], "Ask the user, and give the answer to `ask`.")
    raise CallError("tool_not_found", cards.found_text(found))


async def _ask_for_missing(session: BaseSession, drafts: list[Draft]) -> Outcome:
    """Asks for missing arguments, one step at a time in a session, so that each answer has only one place to go."""
    unfinished = [draft for draft in drafts if draft.missing]
    if session.id is None:
        return _question(unfinished, "Ask the user, and repeat the whole request with the answer.")
    kept = [replace(draft, request=draft.request[-_LONGEST_TEXT:]) for draft in drafts]
    await session.engine.notes.put(session.caller, _TOPIC, kept, _ANSWER_WITHIN)
    return _question(unfinished[:1], "Ask the user, and give the answer to `ask`.")


def _question(drafts: list[Draft], advice: str) -> Outcome:
    missing = {path: schema for draft in drafts for path, schema in draft.missing.items()}
    who = " and ".join(draft.tool for draft in drafts)
    head = f"Not run: {who} needs more. {advice} Writing `name: value` leaves no doubt."
    text = "\n".join([head, *(wanted(path, schema) for path, schema in missing.items())])
    return Outcome(status="needs_input", tool=drafts[0].tool, missing=list(missing), text=text)
