"""The redaction stage, which hides secrets and masked values in what a tool returns."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from agentreach.config.settings import Settings
from agentreach.core import codec, limits
from agentreach.core.call import Call, Proceed, Progress
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.nesting import provenance_of
from agentreach.core.outcome import Outcome
from agentreach.core.request_budget import RequestBudget
from agentreach.core.secret_matcher import to_bytes
from agentreach.core.secrets import Secrets
from agentreach.core.tool import Catalog
from agentreach.redaction.logs import hide_in_logs, log_masks
from agentreach.redaction.masks import Masker, repeated_in
from agentreach.redaction.outcomes import SECRET_HIDDEN, VALUES_MASKED, mask_outcome, redact_outcome
from agentreach.redaction.partial_tables import check_header_is_read
from agentreach.redaction.placeholders import refuse_masked_lookup
from agentreach.redaction.quotations import Quotation, quotations
from agentreach.redaction.records import REWRITTEN_ON_THE_LOOP, RecordRedaction, log_mask, masked_result_if_different
from agentreach.redaction.secrets import holds_secret, redacted
from agentreach.redaction.selection import Maskers, MaskSelector
from agentreach.util.threads import run_in_thread

# Larger results are searched in a thread.
_ON_THE_LOOP = 256 * 1024


class Redaction:
    """The stage that hides secrets and masked values in what a tool returns.

    It needs the call's tool. It rewrites the outcome's data, text, media, error and notes, and adds a `hidden` caveat
    if anything changed. It also filters the progress reports and questions that the tool sends while it runs.

    Args:
        settings: The settings, whose `mask` applies to every tool.
        secrets: The secret values to hide. They are hidden from the logs too.
        catalog: Gives each tool's current masks, which may change while a call runs.
    """

    def __init__(self, settings: Settings, secrets: Secrets, catalog: Catalog) -> None:
        self._secrets = secrets
        self.masks = MaskSelector(settings, catalog)
        """Chooses the masks, also for results that were stored earlier."""
        self.records = RecordRedaction(self.masks, secrets)
        """Gives the audit stage what may be stored."""
        hide_in_logs(secrets)

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        """Runs the rest of the pipeline, and returns its outcome with secrets and masked values hidden."""
        maskers = self.masks.of_call(call)
        if maskers:
            _check_arguments(call, maskers)
        if call.on_progress:
            call.on_progress = self._guarded(call.on_progress, maskers.model if maskers else None)
        if call.ask_user:
            call.ask_user = partial(self._ask, call.ask_user, maskers.model if maskers else None)
        quoted: list[Quotation] = []
        collecting = maskers and quotations.set(quoted)
        logging = maskers and maskers.record and log_masks.set((*log_masks.get(), log_mask(call, maskers.record)))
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
        maskers = self.masks.after_call(call, maskers)
        payload, secrets = outcome.payload(), self._secrets
        outcome.meta = outcome.meta and self._shown_meta(outcome.meta, maskers)
        size = len(payload) + len(outcome.text)
        has_notes = outcome.warnings or call.warnings or outcome.caveats or call.caveats
        plain = not (maskers or outcome.error or outcome.media or outcome.file or has_notes)
        if (
            plain
            and size < _ON_THE_LOOP
            and not (holds_secret(secrets, payload) or (outcome.text and holds_secret(secrets, to_bytes(outcome.text))))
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
            elif size + (call.size if maskers else 0) < REWRITTEN_ON_THE_LOOP and not (outcome.media or quoted):
                self._conceal(call, outcome, maskers, quoted)
            else:
                await run_in_thread(self._conceal, call, outcome, maskers, quoted, heavy=size >= _ON_THE_LOOP)
        except CallError as error:
            message = f"The result is withheld, since its masks could not be applied in time. {error.message}"
            return Outcome.failure(CallError(error.code, message, executed=outcome.executed))
        except RecursionError:
            message = "The result is nested too deeply for what is secret in it to be hidden. Ask the tool for less."
            return Outcome.failure(CallError("too_large", message, executed="yes"))
        return outcome

    def _shown_meta(self, meta: JsonObject, maskers: Maskers | None) -> JsonObject | None:
        """Returns a result's `_meta`, or None if there is anything to hide, since masks are not written for `_meta`."""
        return None if (maskers and maskers.model) or holds_secret(self._secrets, codec.encode(meta)) else meta

    def _conceal(self, call: Call, outcome: Outcome, maskers: Maskers | None, quoted: Sequence[Quotation]) -> None:
        """Hides secrets and masked values in the outcome, in place, and keeps the audit log's copy of the data."""
        hidden, error = [SECRET_HIDDEN] if redact_outcome(call, outcome, self._secrets) else [], outcome.error
        if maskers:
            recorded = masked_result_if_different(call, outcome, maskers)
            if maskers.record and error:
                # The record has only the message, whose shortened quotations no longer say which field is which.
                values = maskers.record.field_values([outcome.data, [each.original for each in quoted]])
                if private := repeated_in(error.message, values):
                    provenance = provenance_of(call)
                    provenance.private = provenance.private | private
            if maskers.model and mask_outcome(call, outcome, maskers.model, quoted):
                hidden.append(VALUES_MASKED)
            vars(outcome)["_recorded"] = outcome.data, recorded or outcome.payload()
        outcome.caveats = list(dict.fromkeys([*outcome.caveats, *hidden]))
        outcome.payload()

    def _guarded(self, report: Callable[[Progress], None], masker: Masker | None) -> Callable[[Progress], None]:
        def guarded(step: Progress) -> None:
            said = redacted(self._secrets, [step.message, step.frame])
            report(Progress(step.done, step.total, *(masker.apply(said) if masker else said)))

        return guarded

    def _ask(
        self, ask: Callable[[JsonObject], Awaitable[JsonObject]], masker: Masker | None, question: JsonObject
    ) -> Awaitable[JsonObject]:
        question = self._secrets.redact(question)
        return ask(question | {"message": masker.apply(question.get("message"))} if masker else question)


def _check_arguments(call: Call, maskers: Maskers) -> None:
    """Refuses a call whose arguments would get around a mask, or that looks up a masked value."""
    check_header_is_read(call, maskers)
    if maskers.model and call.tool.effect == "read":
        refuse_masked_lookup(call)
