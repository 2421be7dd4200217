"""Hides secrets and masked values in what is kept of a call: its audit record, and whatever is logged during it."""

from collections.abc import Callable
from decimal import Decimal

import msgspec

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject, rewritten
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.core.secret_matcher import SecretMatcher
from agentreach.core.secrets import Secrets
from agentreach.redaction.masks import MASKED, Masker, matchers_for
from agentreach.redaction.secrets import holds_secret, redacted
from agentreach.redaction.selection import Maskers, MaskSelector
from agentreach.redaction.withheld import is_withheld, withheld_arguments, withheld_detail

_REACHS_OWN = {"version", "door", "route", "attempts", "stages", "handle", "result"}

REWRITTEN_ON_THE_LOOP = 16 * 1024
"""Values are hidden in a thread when there are more bytes than this."""


class RecordRedaction:
    """Gives the audit stage the parts of a call that may be stored.

    Args:
        masks: Chooses each call's masks.
        secrets: The secret values to hide.
    """

    def __init__(self, masks: MaskSelector, secrets: Secrets) -> None:
        self._masks = masks
        self._secrets = secrets

    def is_slow(self, call: Call) -> bool:
        """Says whether masking the call's record could take long enough to need a thread."""
        maskers = self._masks.of_call(call)
        return bool(maskers and maskers.record and (call.size >= REWRITTEN_ON_THE_LOOP or maskers.record.may_backtrack))

    def recorded_result(self, call: Call, outcome: Outcome) -> bytes:
        """Returns the outcome's data as the audit log may store it, encoded as JSON."""
        if is_withheld(call):
            return codec.encode(MASKED)
        maskers = self._masks.of_call(call)
        if maskers is None:
            return outcome.payload()
        data, recorded = vars(outcome).get("_recorded", (None, None))
        fresh = recorded and data is outcome.data and not call.masked_as and call.provenance is None
        return recorded if fresh else masked_result(call, outcome, maskers.record)

    def recorded_text(self, call: Call, outcome: Outcome, is_masked: bool) -> str | None:
        """Returns the text that the model reads, or None if it could show what is masked from the record.

        In a text, above all one that was cut, a masked field's values can no longer be told apart. Where the record
        hides more than the model's masks do, the text is kept only if it is whole and the result had nothing to hide.

        Args:
            call: The call.
            outcome: Its outcome, with the text.
            is_masked: Whether the record's copy of the result differs from the model's.
        """
        if is_withheld(call):
            return None
        model, record = self._masks.of_call(call) or (None, None)
        hides_more = record and (call.provenance or not (model and record.rules <= model.rules))
        return None if hides_more and (is_masked or outcome.handle) else outcome.text

    def recorded_head(self, head: bytes) -> bytes:
        """Returns the start of a result with any secrets in it replaced."""
        return self._secrets.blanked(head) if self._secrets.found_in(head) else head

    def recorded_detail(self, call: Call, detail: JsonObject) -> bytes:
        """Returns a call's details as the audit log may store them, without secrets or masked values."""
        if is_withheld(call):
            detail = withheld_detail(call, _plain(detail))
        maskers = self._masks.of_call(call)
        if maskers and maskers.record:
            detail = _masked_detail(call, _plain(detail), maskers.record)
            if (outer := above(call)) and (names := [tool.name for tool in self._masks.masking_tools(call)]):
                outer.masked_as = sorted({*outer.masked_as, *names})
        encoded = codec.encode(detail)
        return (
            codec.encode(redacted(self._secrets, _plain(detail))) if holds_secret(self._secrets, encoded) else encoded
        )


def masked_result(call: Call, outcome: Outcome, masker: Masker | None) -> bytes:
    """Returns the outcome's data as JSON for the audit log, with the masker applied if there is one."""
    return _masked_json(outcome, masker, _echoes(call, masker) if masker else [])


def masked_result_if_different(call: Call, outcome: Outcome, maskers: Maskers) -> bytes | None:
    """Returns what `masked_result` does, or None if the record must hide just what the model's masks will hide."""
    echoes = _echoes(call, maskers.record) if maskers.record else []
    return _masked_json(outcome, maskers.record, echoes) if echoes or maskers.record is not maskers.model else None


def _masked_json(outcome: Outcome, masker: Masker | None, echoes: list[SecretMatcher]) -> bytes:
    masked = masker.apply(outcome.data, echoes) if masker else outcome.data
    return outcome.payload() if masked is outcome.data else codec.encode(masked)


def log_mask(call: Call, masker: Masker) -> Callable[[str], str]:
    """Returns a function that masks a line that is logged about the call."""
    return lambda text: str(masker.apply(text, _echoes(call, masker)))


def _masked_detail(call: Call, detail: JsonObject, masker: Masker) -> JsonObject:
    """Masks the details of a call's audit record in place, and returns them. Reach's own fields are left alone."""
    echoes = _echoes(call, masker, detail.get("error"))

    def in_filter(value: Json, key: str) -> Json:
        is_filter = key == "filter" and isinstance(value, str)
        return hidden if is_filter and (hidden := masker.without_literals(value)) != value else value

    for key, value in detail.items():
        if key in ("error", "approval") and isinstance(value, dict):
            # These objects' keys are Reach's own, so a mask on `code` or `id` must not hide them.
            words = {name: masker.apply(value[name], echoes) for name in ("message", "reason") if name in value}
            detail[key] = value | words
        elif key not in _REACHS_OWN:
            detail[key] = masker.apply(rewritten(value, in_filter), echoes)
    return detail


def _echoes(call: Call, masker: Masker, error: Json = None) -> list[SecretMatcher]:
    """Returns matchers for what the record must not repeat: masked field values, and values passed by reference."""
    values = masker.field_values([call.arguments, error["message"] if isinstance(error, dict) else None])
    values |= withheld_arguments(call)
    return matchers_for(values | call.provenance.private if call.provenance else values)


def _plain(detail: JsonObject) -> JsonObject:
    plain: JsonObject = msgspec.to_builtins(detail, builtin_types=(Decimal,))
    return plain
