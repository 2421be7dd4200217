"""The redact stage, and what the record may keep of a call."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from agentreach.config.settings import Settings
from agentreach.core import codec
from agentreach.core.call import Call, Proceed, Progress
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject
from agentreach.core.encoded import in_base64
from agentreach.core.errors import CallError
from agentreach.core.logs import hide_in_logs
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.core.quotations import Quotation, quotations
from agentreach.core.rewriting import rewritten
from agentreach.core.secrets import REDACTED, Secrets
from agentreach.core.spotting import to_bytes
from agentreach.core.tool import Catalog, Tool
from agentreach.results.mask_calls import mask_outcome, masked_detail, masked_result, rewrite_notes
from agentreach.results.masking import MASKED, Masker

# Larger results are searched in a thread.
_ON_THE_LOOP = 256 * 1024
_REWRITTEN_ON_THE_LOOP = 16 * 1024

_BASE64_LINE = 56
# Each pattern begins with its line end, as it stands in a text or in JSON, because a search for that is fast.
_BASE64_LINE_ENDS = [
    re.compile(rb"%b(?<=[\w+/-]{%d}%b)" % (end, _BASE64_LINE, end)) for end in (rb"\\[rn]", rb"\n", rb"\r")
]

MASKED_AS = "masked_as"
"""A fact: the tools called beneath this call, or whose result it reads. Their masks hold for its record too."""

SECRET_HIDDEN = Caveat("hidden", f"The result held a secret, which was replaced with {REDACTED}.")
VALUES_MASKED = Caveat("hidden", f"The operator hides some values in this result. They read {MASKED}.")


class _Maskers(NamedTuple):
    model: Masker | None
    record: Masker | None


class Redaction:
    def __init__(self, settings: Settings, secrets: Secrets, catalog: Catalog) -> None:
        self._secrets = secrets
        self._catalog = catalog
        self.configure(settings)
        hide_in_logs(secrets)

    def configure(self, settings: Settings) -> None:
        self._masks = settings.mask
        self._made: LRUCache[tuple[Tool, ...], _Maskers] = LRUCache(1024)
        self._everywhere = self._maskers_of(()) if settings.mask else None

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        maskers = self._maskers(call)
        if call.on_progress:
            call.on_progress = self._guarded(call.on_progress, maskers.model if maskers else None)
        if call.ask_user:
            call.ask_user = partial(self._ask, call.ask_user, maskers.model if maskers else None)
        quoted: list[Quotation] = []
        collecting = maskers and quotations.set(quoted)
        try:
            outcome = await proceed(call)
        except CallError as error:
            outcome = Outcome.failure(error)
        finally:
            if collecting:
                quotations.reset(collecting)
        payload, found_in = outcome.payload(), self._holds_secret
        size = len(payload) + len(outcome.text)
        has_notes = outcome.warnings or call.warnings or outcome.caveats or call.caveats
        plain = not (maskers or outcome.error or outcome.media or has_notes)
        if (
            plain
            and size < _ON_THE_LOOP
            and not (found_in(payload) or (outcome.text and found_in(to_bytes(outcome.text))))
        ):
            return outcome
        call.mark("redact")
        try:
            if size < _REWRITTEN_ON_THE_LOOP and not (outcome.media or quoted):
                self._conceal(call, outcome, maskers, quoted)
            else:
                await asyncio.to_thread(self._conceal, call, outcome, maskers, quoted)
        except RecursionError:
            message = "The result is nested too deeply for what is secret in it to be hidden. Ask the tool for less."
            return Outcome.failure(CallError("too_large", message, executed="yes"))
        return outcome

    def recorded_result(self, call: Call, outcome: Outcome) -> bytes:
        maskers = self._maskers(call)
        if maskers is None:
            return outcome.payload()
        data, recorded = vars(outcome).get("_recorded", (None, None))
        fresh = recorded and data is outcome.data and MASKED_AS not in call.facts
        return recorded if fresh else masked_result(call, outcome, maskers.record)

    def recorded_head(self, head: bytes) -> bytes:
        return self._secrets.blanked(head) if self._secrets.found_in(head) else head

    def recorded_detail(self, call: Call, detail: JsonObject) -> bytes:
        maskers = self._maskers(call)
        if maskers and maskers.record:
            detail = masked_detail(call, _plain(detail), maskers.record)
            if (outer := above(call)) and (names := [tool.name for tool in self._masking_tools(call)]):
                outer.facts[MASKED_AS] = sorted({*outer.facts.get(MASKED_AS, ()), *names})
        encoded = codec.encode(detail)
        return codec.encode(self._redacted(_plain(detail))) if self._holds_secret(encoded) else encoded

    def _conceal(self, call: Call, outcome: Outcome, maskers: _Maskers | None, quoted: Sequence[Quotation]) -> None:
        secrets, hidden, error = self._secrets, [], outcome.error
        shown = [outcome.data, outcome.text, outcome.media, error and error.message]
        if self._holds_secret(outcome.payload()):
            outcome.data = self._redacted(outcome.data)
        if self._holds_secret(to_bytes(outcome.text)):
            outcome.text = self._redacted(outcome.text)
        if error:
            outcome.text, error.message = secrets.scrub(outcome.text), secrets.scrub(self._redacted(error.message))
        outcome.media = rewritten(outcome.media, self._redacted_media)
        notes_changed = rewrite_notes(call, outcome, secrets.redact)
        if notes_changed or shown != [outcome.data, outcome.text, outcome.media, error and error.message]:
            hidden.append(SECRET_HIDDEN)
        if maskers:
            recorded = masked_result(call, outcome, maskers.record)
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
        """Whether a text, or the value whose JSON it is, holds a secret. Lines of base64 are searched as one."""
        found_in = self._secrets.found_in
        if found_in(data):
            return True
        is_wrapped = len(data) > _BASE64_LINE and any(line_end.search(data) for line_end in _BASE64_LINE_ENDS)
        return is_wrapped and found_in(data.replace(b"\\r", b"").replace(b"\\n", b"").translate(None, b"\r\n"))

    def _redacted(self, value: Json) -> Json:
        """Takes the secrets out of a value. Base64 that holds one among other content stays valid base64."""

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
        if call.resolved and not call.tool.spec.mask and MASKED_AS not in call.facts:
            return self._everywhere
        tools = self._masking_tools(call)
        return self._maskers_of(tools) if tools else self._everywhere

    def _masking_tools(self, call: Call) -> tuple[Tool, ...]:
        """A call that was refused early has only a name."""
        named = self._catalog.named
        tools = [call.tool if call.resolved else named(call.name), *map(named, call.facts.get(MASKED_AS, ()))]
        return tuple(tool for tool in tools if tool and tool.spec.mask)

    def _maskers_of(self, tools: tuple[Tool, ...]) -> _Maskers:
        if tools not in self._made:
            masks = [*self._masks, *(mask for tool in tools for mask in tool.spec.mask)]
            chosen = ([mask for mask in masks if mask.hide_from in (reader, "both")] for reader in _Maskers._fields)
            self._made[tools] = _Maskers(*(Masker(each) if each else None for each in chosen))
        return self._made[tools]


def _plain(detail: JsonObject) -> JsonObject:
    plain: JsonObject = msgspec.to_builtins(detail, builtin_types=(Decimal,))
    return plain
