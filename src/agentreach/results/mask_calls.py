"""Which parts of a call and its outcome a mask covers."""

from collections.abc import Callable, Sequence
from functools import partial

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject
from agentreach.core.encoded import in_encoded
from agentreach.core.outcome import Outcome
from agentreach.core.quotations import Quotation
from agentreach.core.rewriting import rewritten
from agentreach.core.spotting import Spotter
from agentreach.results.masking import Masker, spotters_of

_MEDIA_WORDS = {"text", "uri", "name", "title", "description"}
_REACHS_OWN = {"version", "door", "route", "attempts", "stages", "handle", "result"}


def rewrite_notes(call: Call, outcome: Outcome, rewrite: Callable[[str], str]) -> bool:
    """Rewrites the warnings and caveats of a call and its outcome, and says whether any of them changed."""
    before = [call.warnings, call.caveats, outcome.warnings, outcome.caveats]
    for holder in (call, outcome):
        holder.warnings = [rewrite(warning) for warning in holder.warnings]
        holder.caveats = [Caveat(caveat.kind, rewrite(caveat.message), caveat.source) for caveat in holder.caveats]
    return before != [call.warnings, call.caveats, outcome.warnings, outcome.caveats]


def mask_outcome(call: Call, outcome: Outcome, masker: Masker, quoted: Sequence[Quotation] = ()) -> bool:
    """Masks all that the caller gets, and says whether any of it changed."""
    data, text, media, error = outcome.data, outcome.text, outcome.media, outcome.error
    has_words = text or media or error or outcome.warnings or outcome.caveats or call.warnings or call.caveats
    said = [error and error.message, *(quotation.original for quotation in quoted)]
    echoes = masker.echoes([call.arguments, data, said]) if has_words else []

    def in_media(value: Json, key: str) -> Json:
        if key in ("data", "blob") and isinstance(value, str):
            return value if (masked := in_encoded(value, partial(masker.apply, echoes=echoes))) == value else masked
        is_content = key == "_meta" or (isinstance(value, str) and key in _MEDIA_WORDS)
        return masker.apply(value, echoes) if is_content else value

    outcome.data, outcome.text = masker.apply(data), masker.apply(text, echoes)
    outcome.media = rewritten(media, in_media)
    changed = rewrite_notes(call, outcome, partial(masker.apply, echoes=echoes))
    if error:
        message = error.message
        for original, shorten in quoted:
            message = message.replace(shorten(original), shorten(masker.apply(original, echoes)))
        message = masker.apply(message, echoes)
        error.message, changed = message, changed or message != error.message
    return changed or outcome.data is not data or outcome.text is not text or outcome.media is not media


def masked_result(call: Call, outcome: Outcome, masker: Masker | None) -> bytes:
    masked = masker.apply(outcome.data, _echoes(call, masker)) if masker else outcome.data
    return outcome.payload() if masked is outcome.data else codec.encode(masked)


def masked_detail(call: Call, detail: JsonObject, masker: Masker) -> JsonObject:
    # A view is text, in which a masked field's values can no longer be told apart.
    detail.pop("shown", None)
    echoes = _echoes(call, masker, detail.get("error"))

    def in_filter(value: Json, key: str) -> Json:
        is_filter = key == "filter" and isinstance(value, str)
        return hidden if is_filter and (hidden := masker.without_literals(value)) != value else value

    for key, value in detail.items():
        if key in ("error", "approval") and isinstance(value, dict):
            # Their keys are Reach's own, and a mask on `code` or `id` is not about them.
            words = {name: masker.apply(value[name], echoes) for name in ("message", "reason") if name in value}
            detail[key] = value | words
        elif key not in _REACHS_OWN:
            detail[key] = masker.apply(rewritten(value, in_filter), echoes)
    return detail


def _echoes(call: Call, masker: Masker, error: Json = None) -> list[Spotter]:
    """Finds the values that the record must not repeat: those of masked fields, and those that came by reference."""
    values = masker.field_values([call.arguments, error["message"] if isinstance(error, dict) else None])
    return spotters_of(values | call.provenance.private if call.provenance else values)
