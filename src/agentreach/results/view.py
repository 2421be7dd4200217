"""Writes the text that the model reads for one outcome: the whole result if it fits, or else a shortened form.

The text also says how the call ended, and carries its warnings and caveats.

The call's budget comes first, then the tool's, then the defaults under `results`. CSV, JSON or XML text past
`text_budget` is shown within `budget`. Tokens are estimated without a vocabulary, usually to within a tenth of o200k,
so a view aims at 90% of its budget. With a `tokenizer` it uses all of it.

With `whole`, a result up to that size is shown in full, and an MCP server's in that server's own words. A larger result
gets a view, which is within `budget` if the call has an intent. Text from a file is always quoted verbatim, except that
a CSV or JSON Lines file is summarised as a table.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil

from agentreach.core.caveats import messages
from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.core.errors import CallError
from agentreach.core.outcome import Error, Outcome
from agentreach.core.spec import ToolSettings
from agentreach.results.budget import Budget
from agentreach.results.digest.shape import Focus, shape
from agentreach.results.fields import narrowed
from agentreach.results.paging import Pager, how_to_read
from agentreach.results.replays import notices
from agentreach.routing import cards
from agentreach.text import paths
from agentreach.text.parsing import structure
from agentreach.util import large_json

_LEAST_FOR_A_CAVEAT = 100
"""The tokens that each caveat may always use. Only a back end's own text, such as stderr, is longer than this."""


def describe(outcome: Outcome, *, is_read: bool = False) -> str:
    """Describes an outcome whose status is not `ok`.

    Text that a stage wrote is kept, after the error if there is any. A read is never said to have taken effect.
    """
    if outcome.text and not outcome.error:
        return outcome.text
    lines = [_error(outcome.error, is_read)] if outcome.error else []
    if outcome.text and outcome.text not in lines[0]:
        lines.append(outcome.text)
    if outcome.missing:
        lines.append(f"Ask the user for: {', '.join(outcome.missing)}.")
    if outcome.candidates:
        lines += ["Tools that may fit:", cards.lines(outcome.candidates)]
    if outcome.task:
        lines.append(f"Task {outcome.task.id} is {outcome.task.state}. Ask for its result with get_task.")
    if outcome.approval:
        lines.append(f"Not run: waiting for approval {outcome.approval.id}. Tell the user.")
    return "\n".join(lines) or f"The call ended as {outcome.status}."


def warnings(outcome: Outcome) -> str:
    """Returns the outcome's warnings as text, one on each line."""
    return "\n".join(f"Warning: {warning}" for warning in outcome.warnings)


def warnings_within(outcome: Outcome, room: Budget) -> str:
    """Shortens the warnings to fit `room`, except that every caveat is shown even if that takes more."""
    if room.holds(whole := warnings(outcome)):
        return whole
    caveats = messages(outcome.caveats)
    share = room.of(max(room.tokens / (len(caveats) or 1), _LEAST_FOR_A_CAVEAT))
    shown = "\n".join(share.clip(f"Warning: {message}") for message in caveats)
    others = "\n".join(f"Warning: {warning}" for warning in outcome.warnings if warning not in caveats)
    return "\n".join(filter(None, (shown, room.after(shown).clip(others))))


def with_caveats(outcome: Outcome) -> str:
    """Returns the outcome's text, followed by each caveat that the text does not yet show, whole or shortened."""
    lacking = [message for message in messages(outcome.caveats) if message[:_LEAST_FOR_A_CAVEAT] not in outcome.text]
    return "\n".join([outcome.text, *(f"Warning: {message}" for message in lacking)])


def _error(error: Error, is_read: bool) -> str:
    # These notes come before the message, since a small budget may cut the message.
    doubt = ", and the call may have taken effect" if error.executed == "unknown" and not is_read else ""
    wait = f", retry after {ceil(error.retry_after)} s" if error.retry_after else ""
    return f"Error ({error.code}{doubt}{wait}): {error.message}"


WORDS = "$text"
"""The path at which `read` finds what a back end wrote beside its data."""


@dataclass(slots=True)
class Content:
    """An outcome's result with repetition removed, since a back end may send the same thing as data and as text."""

    subject: Json
    """The result itself, as data or text."""
    words: str = ""
    """What the back end wrote for the model, where that does not just repeat the subject."""
    path: str | None = None
    """Where the subject is in the data."""
    file_note: str = ""
    """How to pass on the result's file, if it has one. The subject then has descriptions in place of base64."""
    is_json_text: bool = False
    """Whether the subject was parsed from JSON text, to find that base64."""
    main: Json = None
    """The list or text that makes up most of the subject, or else the subject. The view stage finds it."""

    @classmethod
    def of(cls, outcome: Outcome) -> "Content | None":
        """Extracts the content of an outcome, or returns None for an unsuccessful outcome that has no data."""
        data, words = outcome.data, outcome.text if outcome.ok else ""
        if data is None and (words or outcome.media or not outcome.ok):
            return cls(words) if outcome.ok else None
        if not words or words == data:
            return cls(data)
        key, inner = next(iter(data.items())) if isinstance(data, dict) and len(data) == 1 else (None, data)
        if words == inner:
            return cls(inner, path=paths.render([key or ""]))
        with suppress(ValueError, RecursionError, CallError):
            if large_json.decode(words) in (data, inner):
                return cls(data)
        return cls(data, words)

    def request(self, handle: str) -> JsonObject:
        """Returns the arguments with which `read_result` gives the subject."""
        return {"handle": handle, "path": self.path} if self.path else {"handle": handle}


@dataclass
class View:
    """Writes one outcome as text within a budget, following the tool's `keep` and `drop` settings."""

    outcome: Outcome
    content: Content | None
    spec: ToolSettings | None
    budget: Budget
    as_given: bool = False
    """Whether a whole result is shown in the back end's own words, with none of its data written out again."""
    handle: str | None = None
    """The result's handle, if the result needs one even when it is shown whole, as a file does."""
    is_read: bool = False
    """Whether the outcome is that of a tool that only reads."""
    _table_notes: list[str] = field(default_factory=list)
    """What `shown` left out of a CSV besides fields, such as a total row."""

    def whole(self) -> str | None:
        """Returns the full text, or None if it does not fit or the tool's settings leave fields out."""
        parts = [] if self.outcome.ok else [self._given_error or self.description]
        if content := self.content:
            subject, is_data = content.subject, not isinstance(content.subject, str)
            is_quoted = self.as_given and self.outcome.ok and self.outcome.text
            if is_data:
                subject = large_json.encode_in_chunks(subject) if content.file_note else self.outcome.payload()
            if ((is_data or not is_quoted) and not self.budget.may_hold(subject)) or self.shown[1]:
                return None
            if is_quoted:
                parts.append(self.outcome.text)
            else:
                parts += [content.words, subject.decode() if is_data else subject, content.file_note]
        text = _joined(self._lead, *parts, warnings(self._rest))
        return text if self.budget.holds(text) else None

    def narrowed(self, handle: str) -> str | None:
        """Returns the text of a successful outcome whose tool leaves fields out, or None if the rest does not fit."""
        subject, left_out = self.shown
        if not (self.content and left_out):
            return None
        note = self._fields_note(self.content.request(handle))
        text = _joined(self._lead, self.content.words, as_text(subject), note, warnings(self._rest))
        return text if self.budget.with_margin().holds(text) else None

    def partial(self, handle: str, focus: Focus, summary: str | None = None) -> str:
        """Returns a shortened text that tells the model how to read the rest.

        Args:
            handle: The handle under which the whole result is stored.
            focus: What the model asked, which decides the parts that are shown.
            summary: An LLM's summary to show in place of the result.
        """
        room = self.budget.with_margin()
        lead, tail = self._lead, warnings_within(self._rest, room.of(room.tokens / 3))
        tail = _joined(self.content.file_note if self.content else "", tail)
        notes = _joined(lead, tail)
        # Caveats may overrun a tight budget, but they never take all the room for the result and its handle.
        most = self.budget.of(max(self.budget.after(notes).tokens, self.budget.tokens / 2))
        room = room.of(max(room.after(notes).tokens, room.tokens / 2))
        if self.content is None:
            return _joined(lead, most.clip(_ends(self.description, handle, room)), tail)
        head = "" if self.outcome.ok else room.of(room.tokens / 2).clip(self.description)
        body = self._body(self.content, handle, focus, summary, room.after(head))
        return _joined(lead, most.clip(_joined(head, body)), tail)

    def _body(self, content: Content, handle: str, focus: Focus, summary: str | None, room: Budget) -> str:
        request = content.request(handle)
        if summary:
            note = f"[A model's summary, which may be wrong. The original: {how_to_read(request)}]"
            return _joined(note, room.after(note).clip(summary))
        subject, left_out = self.shown
        note = self._fields_note(request) if left_out else ""
        words, text = content.words, as_text(subject) if left_out or content.words else None
        if text and room.holds(whole := _joined(words, text, note)):
            return whole
        room = room.after(note)
        if words and not room.of(room.tokens / 2).holds(words):
            half = room.of(room.tokens / 2)
            share = room.after(text) if text is not None and half.holds(text) else half
            words = Pager({"handle": handle, "path": WORDS}, share).lines(words)
        room = room.after(words)
        return _joined(words, text if text and room.holds(text) else shape(subject, focus, request, room), note)

    def _fields_note(self, request: JsonObject) -> str:
        note = f"[Fields left out: {', '.join(self.shown[1][:8])[:120]}. All: {how_to_read(request)}]"
        return _joined(f"[{' '.join(self._table_notes)}]", note) if self._table_notes else note

    @property
    def description(self) -> str:
        """What the model is told of an outcome whose status is not `ok`."""
        return describe(self.outcome, is_read=self.is_read)

    @property
    def _given_error(self) -> str | None:
        """The tool's own report of its failure, if that is to be shown with nothing before it."""
        error = self.outcome.error
        is_own = error and error.code == "upstream_error" and error.executed == "yes" and not self.outcome.text
        return error.message if error and is_own and self.as_given else None

    @property
    def _lead(self) -> str:
        """The notices that open the text whatever the budget, which say that the result is from an earlier call."""
        return _joined(*notices(self.outcome)) if self.outcome.caveats else ""

    @property
    def _rest(self) -> Outcome:
        """The outcome without the warnings that lead the text, so that they are said once."""
        if not self._lead:
            return self.outcome
        said = notices(self.outcome)
        caveats = [caveat for caveat in self.outcome.caveats if caveat.message not in said]
        return Outcome(caveats=caveats, warnings=[warning for warning in self.outcome.warnings if warning not in said])

    @cached_property
    def shown(self) -> tuple[Json, list[str]]:
        """The subject under the tool's `keep` and `drop`, and the names of the fields that they leave out."""
        subject = self.content and self.content.subject
        if not (self.spec and (self.spec.keep or self.spec.drop)):
            return subject, []
        data = structure(subject, self._table_notes) if isinstance(subject, str) else subject
        shown, left_out = narrowed(data, self.spec.keep, self.spec.drop)
        return (shown, left_out) if left_out else (subject, [])


def _ends(message: str, handle: str, room: Budget) -> str:
    """Shortens a long error to its beginning and its end, since the cause is often in the last lines."""
    if room.holds(message):
        return message
    note = f"[Cut here. The whole: {how_to_read({'handle': handle})}]"
    half = room.of(room.after(note).tokens / 2 - 1)
    return (
        _joined(half.prefix(message), note, half.prefix(message[::-1])[::-1])
        if half.tokens > 20
        else room.clip(message)
    )


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))
