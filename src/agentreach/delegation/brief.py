"""Assembles the brief that an agent is given, within its limit of tokens.

`constraints` is a list of sentences. `data` has values or references of any size, by name. `Brief` also has `sender`,
the calling agent, and `request`, which is the call's `intent` or else, for a Python agent, the session's latest
request.

`brief.text` is at most 600 tokens, counted with `results.tokenizer`, or else estimated with a fifth to spare. A longer
one is refused as `too_large`, and is never cut. If only `request` does not fit, it is left out with a warning.

Each entry of `data` becomes a variable in the delegate's session, for `session.get`, `session.read` and `$from`. The
delegate can read nothing else of its caller's: a reference to `report_1.rows` gives it no other part of `report_1`.

After a call to an agent named `buyer`, the caller's variables gain the result, as `buyer_1`, and the latest brief, as
`buyer_brief`. With `save_as: plan` they are `plan` and `plan_brief`. The result repeats the caveats of `data` and of
every result that the delegate was given.
"""

from collections.abc import Callable
from itertools import islice
from math import ceil

from msgspec.structs import replace

from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.codec import Json
from agentreach.core.delegation import Brief
from agentreach.core.errors import CallError
from agentreach.results.store import check_name
from agentreach.text.plurals import counted
from agentreach.text.tokens import estimate

TOKENS = 600

_ESTIMATE_MARGIN = 1.2
_FIELDS_NAMED = 8
_LONGEST_FIELD = 40
_NEVER_FITS = 100 * TOKENS
"""Characters. Past this, a text is not worth the time that counting takes."""


def assemble(call: Call, request: str, tokenizer: Callable[[str], int] | None) -> Brief:
    """Builds the brief from a call's arguments.

    What the caller wrote is passed whole or refused. Only the user's request, which Reach adds, is ever left out,
    and then the call gets a warning.
    """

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
    """Describes a value's type and size, so that the agent knows what it can read without being sent the value."""
    if isinstance(value, list):
        fields = _fields(value[0]) if value else ""
        return f"list of {len(value):,}" + (f", the first with {fields}" if fields else "")
    if isinstance(value, dict):
        return f"object with {_fields(value) or 'no fields'}"
    return f"text of {counted(len(value), 'character', commas=True)}" if isinstance(value, str) else "single value"


def _fields(value: Json) -> str:
    if not isinstance(value, dict):
        return ""
    named = [key for key in islice(value, _FIELDS_NAMED) if len(key) <= _LONGEST_FIELD and key.isprintable()]
    more = len(value) - len(named)
    return ", ".join([*named, counted(more, "more field", commas=True)] if more else named)
