"""Lists the built-in tools, and dispatches a model's tool calls. No built-in tool sets context or approves."""

from collections.abc import Awaitable

from agentreach.arguments.coercion import as_types, repeated_key
from agentreach.arguments.stage import admit
from agentreach.base_session import BaseSession, apply_model_options
from agentreach.builtin_tools.ask import ASK
from agentreach.builtin_tools.call import CALL_READ_TOOL, CALL_TOOL, CALL_WRITE_TOOL, GET_TASK, RUN_PLAN_TOOL
from agentreach.builtin_tools.code import RUN_CODE_TOOL
from agentreach.builtin_tools.find import DESCRIBE_TOOL, FIND_TOOLS
from agentreach.builtin_tools.read import READ_RESULT
from agentreach.core import builtin_names
from agentreach.core.call import Call
from agentreach.core.errors import CallError
from agentreach.core.options import PAGES_ARGUMENT
from agentreach.core.outcome import Outcome

_CALLERS = (CALL_TOOL, CALL_READ_TOOL, CALL_WRITE_TOOL, RUN_PLAN_TOOL, RUN_CODE_TOOL, ASK)
BUILTINS = {builtin.name: builtin for builtin in (FIND_TOOLS, DESCRIBE_TOOL, READ_RESULT, GET_TASK, *_CALLERS)}
GATEWAY = tuple(BUILTINS[name] for name in builtin_names.GATEWAY)
"""What a model sees in place of a catalogue that is too large to list."""

RESERVED_NOTE = "Any tool also takes _intent (what you want from a large result) and _budget (its tokens)."


def use(session: BaseSession, call: Call) -> Awaitable[Outcome]:
    """Runs a model's call. An ordinary call to a granted tool goes straight to the pipeline."""
    given = call.arguments
    if call.name in BUILTINS or not isinstance(given, dict) or "_intent" in given or "_budget" in given:
        return _prepared(session, call)
    return session.submit(call)


async def _prepared(session: BaseSession, call: Call) -> Outcome:
    """Runs a call that names a built-in tool, or whose arguments must first be parsed or stripped of options."""
    # Frameworks pass on the JSON text that the model wrote.
    call.arguments = next(iter(as_types(call.arguments, ["object"])), call.arguments)
    try:
        repeated = repeated_key(call.arguments)
        if repeated:
            call.arguments = {}
        admit(call)
        if repeated:
            raise CallError("invalid_params", f"Nothing ran: in the arguments, {repeated}. Give each key once.")
        _lift_reserved(session, call)
        if (builtin := BUILTINS.get(call.name)) is None:
            return await session.submit(call)
        if PAGES_ARGUMENT in call.arguments:
            call.arguments["pages"] = call.arguments.pop(PAGES_ARGUMENT)
        builtin.accept(call)
        return await builtin.run(session, call)
    except CallError as error:
        return await session.engine.pipeline.answer(call, Outcome.failure(error))


def _lift_reserved(session: BaseSession, call: Call) -> None:
    """Turns the arguments `_intent` and `_budget` into options, unless the tool has an argument of that name."""
    tool = session.engine.registry.named(call.name)
    own = tool.spec.input.get("properties", ()) if tool and session.engine.grants.allows(call.caller, tool) else ()
    intent, budget = (None if name in own else call.arguments.pop(name, None) for name in ("_intent", "_budget"))
    budget = next(iter(as_types(budget, ["integer"])), budget)
    if not isinstance(intent, str | None) or not (budget is None or (type(budget) is int and budget > 0)):
        raise CallError("invalid_params", "_intent must be text, and _budget a whole number of tokens above 0.")
    apply_model_options(call, intent, budget)
