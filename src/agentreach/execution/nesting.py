"""The nesting stages, for calls that a tool or an agent makes while it runs."""

from collections.abc import Awaitable
from functools import partial

from agentreach.core.call import Call, Proceed
from agentreach.core.codec import JsonObject
from agentreach.core.elicitation import ask
from agentreach.core.errors import CallError
from agentreach.core.nesting import DEPTH, Frame, enclosing
from agentreach.core.outcome import Outcome, Progress


def nest(call: Call, proceed: Proceed) -> Awaitable[Outcome]:
    """The stage that ties a call made through a scoped session to the running tool that was given the session."""
    if links := call.caller.above:
        call.record.facts["chain"] = [{"agent": link.agent, "tool": link.tool} for link in links]
    frame = call.caller.frame
    return _tied(frame, call, proceed) if frame else proceed(call)


def limit_nesting(call: Call) -> None:
    """The stage that refuses a nested call that would exceed the limits on nesting."""
    frame, links = enclosing(call), call.caller.above
    if not (frame or links):
        return
    running: list[Call] = []
    while frame:
        running.insert(0, frame.call)
        frame = frame.outer
    # An approved call has only its links: the calls above it have ended.
    names = max([outer.tool.name for outer in running], [link.tool for link in links], key=len)
    tool, is_agent = call.tool.name, call.tool.spec.agent is not None
    path = " → ".join([*names, tool])
    # A plain tool may recurse, as over a tree, so long as it does not repeat itself.
    repeats = any((outer.tool.name, outer.arguments) == (tool, call.arguments) for outer in running)
    if repeats or (is_agent and tool in names):
        raise CallError("conflict", f"This call would go round in a circle: {path}. Answer with what you have.")
    if len(names) + is_agent > DEPTH:
        raise CallError("too_large", f"Work can be handed on {DEPTH} times, and no more: {path}. Do it yourself.")


async def _tied(frame: Frame, call: Call, proceed: Proceed) -> Outcome:
    outer = frame.call
    if frame.ended:
        raise CallError("forbidden", f"This session was lent to {outer.tool.name}, whose call has ended.")
    # A read is retried and cached freely, so nothing within it may write.
    call.reads_only |= outer.tool.effect == "read"
    call.patient = True
    call.on_progress = call.on_progress or partial(_pass_progress, frame, call)
    if outer.ask_user and not call.ask_user:
        call.ask_user = partial(_pass_question, frame)
    frame.under_way.append(call)
    try:
        outcome = await proceed(call)
    finally:
        frame.under_way.remove(call)
        if call.sent and call.tool.effect != "read" and frame.executed == "no":
            frame.executed = "yes"
    if outcome.error and outcome.error.code == "outcome_unknown":
        frame.executed = "unknown"
    for approval in (outcome.approval, *(step.approval for step in outcome.steps)):
        if approval:
            frame.held[approval.id] = approval
    return outcome


def _pass_progress(frame: Frame, call: Call, progress: Progress) -> None:
    """Tells the outer caller that work goes on. A tool's own report may hold data that the caller was not granted."""
    if call.tool.spec.agent is not None:
        frame.call.progress(progress)
    elif frame.call.tool.spec.agent is not None:
        frame.call.deadline.restart()


async def _pass_question(frame: Frame, form: JsonObject) -> JsonObject:
    answer = None if frame.ended else await ask(frame.call, form)
    return {"action": "cancel"} if answer is None else answer
