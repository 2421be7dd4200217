"""Hides secrets and masked values in each part of an outcome: its data, text, media, file, error and notes."""

from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, rewritten
from agentreach.core.outcome import Outcome
from agentreach.core.secret_matcher import to_bytes
from agentreach.core.secrets import REDACTED, Secrets
from agentreach.pagination.advice import without_hidden_arguments, without_next_arguments
from agentreach.redaction.encoded import in_encoded
from agentreach.redaction.masks import MASKED, Masker, matchers_for
from agentreach.redaction.quotations import Quotation
from agentreach.redaction.secrets import holds_secret, redacted, redacted_media

SECRET_HIDDEN = Caveat("hidden", f"The result held a secret, which was replaced with {REDACTED}.")
VALUES_MASKED = Caveat("hidden", f"The operator hides some values in this result. They read {MASKED}.")

_MEDIA_WORDS = {"text", "uri", "name", "title", "description"}


def redact_outcome(call: Call, outcome: Outcome, secrets: Secrets) -> bool:
    """Replaces the secrets in everything that the caller receives, in place, and returns whether anything changed."""
    error = outcome.error
    shown = [outcome.data, outcome.text, outcome.media, error and error.message]
    if holds_secret(secrets, outcome.payload()):
        outcome.data = redacted(secrets, outcome.data)
    if holds_secret(secrets, to_bytes(outcome.text)):
        outcome.text = redacted(secrets, outcome.text)
    if error:
        outcome.text, error.message = secrets.scrub(outcome.text), secrets.scrub(redacted(secrets, error.message))
    outcome.media = rewritten(outcome.media, partial(redacted_media, secrets))
    _rewrite_file(outcome, secrets.redact, is_changed=outcome.data is not shown[0])
    notes_changed = _rewrite_notes(call, outcome, secrets.redact)
    return notes_changed or shown != [outcome.data, outcome.text, outcome.media, error and error.message]


def mask_outcome(call: Call, outcome: Outcome, masker: Masker, quoted: Sequence[Quotation] = ()) -> bool:
    """Masks everything that the caller receives, in place, and returns whether anything changed.

    Args:
        call: The call, whose masked arguments are also hidden wherever the outcome's text repeats them.
        outcome: The outcome to mask.
        masker: The masks that hide values from the model.
        quoted: The texts that the error message quotes in shortened form. Each is masked whole and shortened again.
    """
    data, text, media, error = outcome.data, outcome.text, outcome.media, outcome.error
    has_words = text or media or error or outcome.warnings or outcome.caveats or call.warnings or call.caveats
    said = [error and error.message, *(quotation.original for quotation in quoted)]
    values = masker.field_values([call.arguments, data, said]) if has_words else set()
    echoes = matchers_for(values)
    if call.page and call.page.cursor in values:
        # The cursor is known to be a masked value, even if it is too short to be searched for in texts.
        outcome.caveats = [
            Caveat("page", without_next_arguments(each.message), each.source) if each.kind == "page" else each
            for each in outcome.caveats
        ]

    def in_media(value: Json, key: str) -> Json:
        if key in ("data", "blob") and isinstance(value, str):
            return value if (masked := in_encoded(value, partial(masker.apply, echoes=echoes))) == value else masked
        is_content = key == "_meta" or (isinstance(value, str) and key in _MEDIA_WORDS)
        return masker.apply(value, echoes) if is_content else value

    outcome.data, outcome.text = masker.apply(data), masker.apply(text, echoes)
    outcome.media = rewritten(media, in_media)
    _rewrite_file(outcome, masker.apply, is_changed=outcome.data is not data)
    changed = _rewrite_notes(call, outcome, partial(masker.apply, echoes=echoes))
    if error:
        message = error.message
        for original, shorten in quoted:
            message = message.replace(shorten(original), shorten(masker.apply(original, echoes)))
        message = masker.apply(message, echoes)
        error.message, changed = message, changed or message != error.message
    return changed or outcome.data is not data or outcome.text is not text or outcome.media is not media


def rewritten_caveat(caveat: Caveat, rewrite: Callable[[str], str]) -> Caveat:
    """Hides values in a caveat. A page's caveat then no longer advises passing one of them."""
    message = rewrite(caveat.message)
    if caveat.kind == "page" and message != caveat.message:
        message = without_hidden_arguments(caveat.message, message)
    return Caveat(caveat.kind, message, caveat.source)


def _rewrite_notes(call: Call, outcome: Outcome, rewrite: Callable[[str], str]) -> bool:
    """Rewrites the warnings and caveats of a call and its outcome, and says whether any of them changed."""
    before = [call.warnings, call.caveats, outcome.warnings, outcome.caveats]
    for holder in (call, outcome):
        holder.warnings = [rewrite(warning) for warning in holder.warnings]
        holder.caveats = [rewritten_caveat(caveat, rewrite) for caveat in holder.caveats]
    return before != [call.warnings, call.caveats, outcome.warnings, outcome.caveats]


def _rewrite_file(outcome: Outcome, rewrite: Callable[[str], str], *, is_changed: bool) -> None:
    """Hides values in a download's name. Once its data has changed, its original bytes must not be passed on."""
    if file := outcome.file:
        original = None if is_changed else file.base64
        outcome.file = msgspec.structs.replace(file, name=rewrite(file.name), base64=original)
