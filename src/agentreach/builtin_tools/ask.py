"""The built-in tool through which a model asks for something in a sentence."""

from agentreach.ask.ask import ask_as
from agentreach.base_session import BaseSession
from agentreach.builtin_tools.base import TEXT, Builtin, takes
from agentreach.core import builtin_names
from agentreach.core.call import Call
from agentreach.core.outcome import Outcome


async def _run(session: BaseSession, call: Call) -> Outcome:
    outcome = await ask_as(session, call, call.arguments["text"], call.arguments.get("hint"))
    if outcome.ok and outcome.tool:
        # The model reads only the text, and could not otherwise tell what answered.
        outcome.text = f"{outcome.tool}: {outcome.text}"
    return outcome


ASK = Builtin(
    builtin_names.ASK,
    "Get something done: say what, with every value it needs. hint: a tool's name or a category, if you know one.",
    takes("text", text=TEXT, hint=TEXT),
    effect="destructive",
    run=_run,
)
