"""Withholds from the audit log what a script may have computed from values that are masked from the record.

Code can change a value until no mask recognises it. So the record of such a call has no result and no messages, and of
its arguments only the values that are known to come from elsewhere.
"""

from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.nesting import above, provenances
from agentreach.redaction.masks import MASKED, scalars

_WORDS = ("intent", "departure", "mcp_error", "brief")
_LISTS = ("warnings", "references")
_SENTENCES = {"error": "message", "fallback": "because"}


def is_withheld(call: Call) -> bool:
    """Says whether the call, or a call that encloses it, holds data that was computed from masked values."""
    return bool(call.provenance or above(call)) and any(each.withheld for each in provenances(call))


def withheld_arguments(call: Call) -> set[str]:
    """Returns the values in a call's arguments that its record must not repeat."""
    return set(scalars(call.arguments)) - _public(call) if is_withheld(call) else set()


def withheld_detail(call: Call, detail: JsonObject) -> JsonObject:
    """Returns the details of a call's audit record without anything that may have been computed."""
    detail = detail | {key: [MASKED] if key in _LISTS else MASKED for key in (*_WORDS, *_LISTS) if detail.get(key)}
    if "arguments" in detail:
        detail["arguments"] = _only(_public(call), detail["arguments"])
    for key, sentence in _SENTENCES.items():
        if key in detail:
            detail[key] = detail[key] | {sentence: MASKED}
    return detail


def texts_in(value: Json) -> set[str]:
    """Returns every key, string, number and boolean in a value, as text."""
    if isinstance(value, dict):
        return set(value).union(*map(texts_in, value.values()))
    return set[str]().union(*map(texts_in, value)) if isinstance(value, list) else set(scalars(value))


def _public(call: Call) -> set[str]:
    return set[str]().union(*(each.public for each in provenances(call)))


def _only(public: set[str], value: Json) -> Json:
    if isinstance(value, dict):
        return {key if key in public else MASKED: _only(public, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_only(public, item) for item in value]
    return value if public.issuperset(scalars(value)) else MASKED
