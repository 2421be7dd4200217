"""The redaction stage, which hides secrets and masked values in a call's outcome and in its audit record.

The functions at the top say which parts of an outcome and of a record a mask covers.
"""

import base64
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from agentreach.config.settings import Settings
from agentreach.core import codec, limits
from agentreach.core.call import Call, Proceed, Progress
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject, rewritten
from agentreach.core.errors import CallError
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.core.provenance import Provenance
from agentreach.core.request_budget import RequestBudget
from agentreach.core.secret_matcher import SecretMatcher, to_bytes
from agentreach.core.secrets import REDACTED, Secrets, hide_in_logs, log_masks
from agentreach.core.spec import Mask
from agentreach.core.tool import Catalog, Tool
from agentreach.redaction.encoded import in_base64, in_encoded
from agentreach.redaction.masks import MASKED, Masker, matchers_for, repeated_in
from agentreach.redaction.quotations import Quotation, quotations
from agentreach.redaction.withheld import is_withheld, withheld_arguments, withheld_detail
from agentreach.util.threads import run_in_thread

_MEDIA_WORDS = {"text", "uri", "name", "title", "description"}
_REACHS_OWN = {"version", "door", "route", "attempts", "stages", "handle", "result"}


def rewrite_notes(call: Call, outcome: Outcome, rewrite: Callable[[str], str]) -> bool:
    """Rewrites the warnings and caveats of a call and its outcome, and says whether any of them changed."""
    before = [call.warnings, call.caveats, outcome.warnings, outcome.caveats]
    for holder in (call, outcome):
        holder.warnings = [rewrite(warning) for warning in holder.warnings]
        holder.caveats = [Caveat(caveat.kind, rewrite(caveat.message), caveat.source) for caveat in holder.caveats]
    return before != [call.warnings, call.caveats, outcome.warnings, outcome.caveats]


def _rewrite_file(outcome: Outcome, rewrite: Callable[[str], str], *, is_changed: bool) -> None:
    """Hides values in a download's name. Once its data has changed, its original bytes must not be passed on."""
    if file := outcome.file:
        original = None if is_changed else file.base64
        outcome.file = msgspec.structs.replace(file, name=rewrite(file.name), base64=original)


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
    echoes = masker.echoes([call.arguments, data, said]) if has_words else []

    def in_media(value: Json, key: str) -> Json:
        if key in ("data", "blob") and isinstance(value, str):
            return value if (masked := in_encoded(value, partial(masker.apply, echoes=echoes))) == value else masked
        is_content = key == "_meta" or (isinstance(value, str) and key in _MEDIA_WORDS)
        return masker.apply(value, echoes) if is_content else value

    outcome.data, outcome.text = masker.apply(data), masker.apply(text, echoes)
    outcome.media = rewritten(media, in_media)
    _rewrite_file(outcome, masker.apply, is_changed=outcome.data is not data)
    changed = rewrite_notes(call, outcome, partial(masker.apply, echoes=echoes))
    if error:
        message = error.message
        for original, shorten in quoted:
            message = message.replace(shorten(original), shorten(masker.apply(original, echoes)))
        message = masker.apply(message, echoes)
        error.message, changed = message, changed or message != error.message
    return changed or outcome.data is not data or outcome.text is not text or outcome.media is not media


def masked_result(call: Call, outcome: Outcome, masker: Masker | None) -> bytes:
    """Returns the outcome's data as JSON for the audit log, with the masker applied if there is one."""
    masked = masker.apply(outcome.data, _echoes(call, masker)) if masker else outcome.data
    return outcome.payload() if masked is outcome.data else codec.encode(masked)


def masked_detail(call: Call, detail: JsonObject, masker: Masker) -> JsonObject:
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


def _log_mask(call: Call, masker: Masker) -> Callable[[str], str]:
    return lambda text: str(masker.apply(text, _echoes(call, masker)))


# Larger results are searched in a thread.
_ON_THE_LOOP = 256 * 1024
_REWRITTEN_ON_THE_LOOP = 16 * 1024

_BASE64_LINE = 56
# Each pattern begins with its line end, as it stands in a text or in JSON, because a search for that is fast.
_BASE64_LINE_ENDS = [
    re.compile(rb"%b(?<=[\w+/-]{%d}%b)" % (end, _BASE64_LINE, end)) for end in (rb"\\[rn]", rb"\n", rb"\r")
]

SECRET_HIDDEN = Caveat("hidden", f"The result held a secret, which was replaced with {REDACTED}.")
VALUES_MASKED = Caveat("hidden", f"The operator hides some values in this result. They read {MASKED}.")

_NO_RULES = frozenset[str]()


class _Maskers(NamedTuple):
    """The masker for each of the two readers, or None where no mask applies to that reader."""

    model: Masker | None
    record: Masker | None


class Redaction:
    """The stage that hides secrets and masked values in what a tool returns.

    It needs the call's tool. It rewrites the outcome's data, text, media, error and notes, and adds a `hidden` caveat
    if anything changed. It also filters the progress reports and questions that the tool sends while it runs. The audit
    stage uses the `recorded_` methods to get what may be stored.

    Args:
        settings: The settings, whose `mask` applies to every tool.
        secrets: The secret values to hide. They are hidden from the logs too.
        catalog: Gives each tool's current masks, which may change while a call runs.
    """

    def __init__(self, settings: Settings, secrets: Secrets, catalog: Catalog) -> None:
        self._secrets = secrets
        self._catalog = catalog
        self._making = threading.Lock()
        self.configure(settings)
        hide_in_logs(secrets)

    def configure(self, settings: Settings) -> None:
        """Takes the masks for every tool from new settings, and drops the cached maskers."""
        self._masks = settings.mask
        self._made: LRUCache[tuple[tuple[Tool, ...], frozenset[str]], _Maskers] = LRUCache(1024)
        self._everywhere = self._maskers_of(()) if settings.mask else None

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        """Runs the rest of the pipeline, and returns its outcome with secrets and masked values hidden."""
        maskers = self._maskers(call)
        if call.on_progress:
            call.on_progress = self._guarded(call.on_progress, maskers.model if maskers else None)
        if call.ask_user:
            call.ask_user = partial(self._ask, call.ask_user, maskers.model if maskers else None)
        quoted: list[Quotation] = []
        collecting = maskers and quotations.set(quoted)
        logging = maskers and maskers.record and log_masks.set((*log_masks.get(), _log_mask(call, maskers.record)))
        try:
            outcome = await proceed(call)
        except CallError as error:
            outcome = Outcome.failure(error)
        finally:
            if collecting:
                quotations.reset(collecting)
            if logging:
                log_masks.reset(logging)
        self._secrets.renew()
        # A mask may have been added while the call ran.
        current = self._catalog.named(call.tool.name)
        if maskers or self._everywhere or call.provenance or (current and current.spec.mask):
            maskers = self._all_maskers(call)
        payload, found_in = outcome.payload(), self._holds_secret
        outcome.meta = outcome.meta and self._shown_meta(outcome.meta, maskers)
        size = len(payload) + len(outcome.text)
        has_notes = outcome.warnings or call.warnings or outcome.caveats or call.caveats
        plain = not (maskers or outcome.error or outcome.media or outcome.file or has_notes)
        if (
            plain
            and size < _ON_THE_LOOP
            and not (found_in(payload) or (outcome.text and found_in(to_bytes(outcome.text))))
        ):
            return outcome
        call.mark("redact")
        try:
            if maskers and any(masker and masker.may_backtrack for masker in maskers):
                # A budget of its own, since a result is masked whatever its request has spent.
                seconds = limits.CHECK_SECONDS + limits.PATTERN_SECONDS * size / 1_000_000
                await RequestBudget().run(
                    run_in_thread, seconds, partial(self._conceal, call, outcome, maskers, quoted)
                )
            elif size + (call.size if maskers else 0) < _REWRITTEN_ON_THE_LOOP and not (outcome.media or quoted):
                self._conceal(call, outcome, maskers, quoted)
            else:
                await run_in_thread(self._conceal, call, outcome, maskers, quoted)
        except CallError as error:
            message = f"The result is withheld, since its masks could not be applied in time. {error.message}"
            return Outcome.failure(CallError(error.code, message, executed=outcome.executed))
        except RecursionError:
            message = "The result is nested too deeply for what is secret in it to be hidden. Ask the tool for less."
            return Outcome.failure(CallError("too_large", message, executed="yes"))
        return outcome

    def tools(self, names: Iterable[str]) -> list[Tool]:
        """Returns the tools that now have these names, and skips names that no tool has."""
        return list(dict.fromkeys(filter(None, map(self._catalog.named, names))))

    def rules(self, tool: Tool) -> frozenset[str]:
        """Returns the rules that hide values in a tool's results from the model."""
        masker = self.model_masker([tool]) if self._everywhere or tool.spec.mask else None
        return masker.rules if masker else _NO_RULES

    def model_masker(self, tools: Iterable[Tool]) -> Masker | None:
        """Returns the model's masker for these tools' masks and the global masks, or None if no mask applies."""
        return self._maskers_of(tuple(tool for tool in tools if tool.spec.mask)).model

    def record_masker(self, provenance: Provenance) -> Masker | None:
        """Returns the audit log's masker for data of this provenance, or None if no mask applies."""
        masking = tuple(tool for tool in self.tools(provenance.tools) if tool.spec.mask)
        return self._maskers_of(masking, _fields_of(provenance)).record

    def masks_arguments(self, call: Call) -> bool:
        """Says whether a mask may hide part of a call's arguments from the audit."""
        has_own = call.resolved and call.tool.spec.mask
        return bool(self._masks or has_own or (call.provenance and call.provenance.private) or is_withheld(call))

    def is_slow(self, call: Call) -> bool:
        """Says whether masking the call's record could take long enough to need a thread."""
        maskers = self._maskers(call)
        return bool(
            maskers and maskers.record and (call.size >= _REWRITTEN_ON_THE_LOOP or maskers.record.may_backtrack)
        )

    def recorded_result(self, call: Call, outcome: Outcome) -> bytes:
        """Returns the outcome's data as the audit log may store it, encoded as JSON."""
        if is_withheld(call):
            return codec.encode(MASKED)
        maskers = self._maskers(call)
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
        model, record = self._maskers(call) or (None, None)
        hides_more = record and (call.provenance or not (model and record.rules <= model.rules))
        return None if hides_more and (is_masked or outcome.handle) else outcome.text

    def recorded_head(self, head: bytes) -> bytes:
        """Returns the start of a result with any secrets in it replaced."""
        return self._secrets.blanked(head) if self._secrets.found_in(head) else head

    def recorded_detail(self, call: Call, detail: JsonObject) -> bytes:
        """Returns a call's details as the audit log may store them, without secrets or masked values."""
        if is_withheld(call):
            detail = withheld_detail(call, _plain(detail))
        maskers = self._maskers(call)
        if maskers and maskers.record:
            detail = masked_detail(call, _plain(detail), maskers.record)
            if (outer := above(call)) and (names := [tool.name for tool in self._masking_tools(call)]):
                outer.masked_as = sorted({*outer.masked_as, *names})
        encoded = codec.encode(detail)
        return codec.encode(self._redacted(_plain(detail))) if self._holds_secret(encoded) else encoded

    def _shown_meta(self, meta: JsonObject, maskers: _Maskers | None) -> JsonObject | None:
        """Returns a result's `_meta`, or None if there is anything to hide, since masks are not written for `_meta`."""
        return None if (maskers and maskers.model) or self._holds_secret(codec.encode(meta)) else meta

    def _conceal(self, call: Call, outcome: Outcome, maskers: _Maskers | None, quoted: Sequence[Quotation]) -> None:
        """Hides secrets and masked values in the outcome, in place, and keeps the audit log's copy of the data."""
        secrets, hidden, error = self._secrets, [], outcome.error
        shown = [outcome.data, outcome.text, outcome.media, error and error.message]
        if self._holds_secret(outcome.payload()):
            outcome.data = self._redacted(outcome.data)
        if self._holds_secret(to_bytes(outcome.text)):
            outcome.text = self._redacted(outcome.text)
        if error:
            outcome.text, error.message = secrets.scrub(outcome.text), secrets.scrub(self._redacted(error.message))
        outcome.media = rewritten(outcome.media, self._redacted_media)
        _rewrite_file(outcome, secrets.redact, is_changed=outcome.data is not shown[0])
        notes_changed = rewrite_notes(call, outcome, secrets.redact)
        if notes_changed or shown != [outcome.data, outcome.text, outcome.media, error and error.message]:
            hidden.append(SECRET_HIDDEN)
        if maskers:
            recorded = masked_result(call, outcome, maskers.record)
            if maskers.record and error:
                # The record has only the message, whose shortened quotations no longer say which field is which.
                values = maskers.record.field_values([outcome.data, [each.original for each in quoted]])
                if private := repeated_in(error.message, values):
                    call.provenance = call.provenance or Provenance()
                    call.provenance.private = call.provenance.private | private
            if maskers.model and mask_outcome(call, outcome, maskers.model, quoted):
                hidden.append(VALUES_MASKED)
            vars(outcome)["_recorded"] = outcome.data, recorded
        outcome.caveats = list(dict.fromkeys([*outcome.caveats, *hidden]))
        outcome.payload()

    def _redacted_media(self, value: Json, key: str) -> Json:
        if isinstance(value, str) and key in ("data", "blob"):
            with suppress(ValueError):
                content = base64.b64decode(value, validate=True)
                clean = self._secrets.blanked(content)
                return value if clean is content else base64.b64encode(clean).decode()
        return self._redacted(value) if isinstance(value, str) else value

    def _holds_secret(self, data: bytes) -> bool:
        """Returns whether a text or encoded JSON holds a secret. Wrapped base64 is searched with its lines joined."""
        found_in = self._secrets.found_in
        if found_in(data):
            return True
        is_wrapped = len(data) > _BASE64_LINE and any(line_end.search(data) for line_end in _BASE64_LINE_ENDS)
        return is_wrapped and found_in(data.replace(b"\\r", b"").replace(b"\\n", b"").translate(None, b"\r\n"))

    def _redacted(self, value: Json) -> Json:
        """Replaces the secrets in a value. Base64 that holds a secret among other content stays valid base64."""

        def blanked(content: bytes) -> bytes:
            clean = self._secrets.blanked(content)
            # A secret that is all of the content is left for `redact`, which puts a readable placeholder there.
            return content if clean == REDACTED.encode() else clean

        def in_text(item: Json, key: str) -> Json:
            return clean if isinstance(item, str) and (clean := in_base64(item, blanked)) != item else item

        return self._secrets.redact(rewritten(value, in_text))

    def _guarded(self, report: Callable[[Progress], None], masker: Masker | None) -> Callable[[Progress], None]:
        def guarded(step: Progress) -> None:
            said = self._redacted([step.message, step.frame])
            report(Progress(step.done, step.total, *(masker.apply(said) if masker else said)))

        return guarded

    def _ask(
        self, ask: Callable[[JsonObject], Awaitable[JsonObject]], masker: Masker | None, question: JsonObject
    ) -> Awaitable[JsonObject]:
        question = self._secrets.redact(question)
        return ask(question | {"message": masker.apply(question.get("message"))} if masker else question)

    def _maskers(self, call: Call) -> _Maskers | None:
        if call.resolved and not call.tool.spec.mask and call.provenance is None and not call.masked_as:
            return self._everywhere
        return self._all_maskers(call)

    def _all_maskers(self, call: Call) -> _Maskers | None:
        """Returns the maskers for a call, or None if no mask applies.

        The model's masker has the tool's own masks. The record's masker also has the masks of every tool that the
        call's data came from.
        """
        provenance = call.provenance
        own = self._own_tools(call)
        fields = _fields_of(provenance) if provenance else _NO_RULES
        maskers = _Maskers(self._maskers_of(own).model, self._maskers_of(self._masking_tools(call), fields).record)
        return maskers if any(maskers) else None

    def _own_tools(self, call: Call) -> tuple[Tool, ...]:
        """Returns the call's tool as it was resolved and as it is now, keeping the versions that have masks.

        A call that was refused before it was resolved is looked up by name.
        """
        tools = [call.tool, *self.tools([call.tool.name])] if call.resolved else self.tools([call.name])
        return tuple(tool for tool in dict.fromkeys(tools) if tool.spec.mask)

    def _masking_tools(self, call: Call) -> tuple[Tool, ...]:
        others = self.tools([*call.masked_as, *(call.provenance.tools if call.provenance else ())])
        return tuple(dict.fromkeys([*self._own_tools(call), *(tool for tool in others if tool.spec.mask)]))

    def _maskers_of(self, tools: tuple[Tool, ...], fields: frozenset[str] = _NO_RULES) -> _Maskers:
        """Returns cached maskers for these tools. `fields` are further names to mask from the record."""
        with self._making:
            if (tools, fields) not in self._made:
                masks = [*self._masks, *(mask for tool in tools for mask in tool.spec.mask)]
                masks += [Mask.model_validate({"fields": sorted(fields), "from": "record"})] if fields else []
                chosen = ([mask for mask in masks if mask.hide_from in (reader, "both")] for reader in _Maskers._fields)
                self._made[tools, fields] = _Maskers(*(Masker(each) if each else None for each in chosen))
            return self._made[tools, fields]


def _fields_of(provenance: Provenance) -> frozenset[str]:
    """Returns the field names to mask from the record of data with this provenance.

    Private values need a masker even if their mask has since been removed, so a dummy name is returned for them.
    """
    return frozenset(provenance.fields or ([MASKED] if provenance.private or provenance.withheld else ()))


def _plain(detail: JsonObject) -> JsonObject:
    plain: JsonObject = msgspec.to_builtins(detail, builtin_types=(Decimal,))
    return plain
