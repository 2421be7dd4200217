"""The view stage, which writes the text that the model reads for each outcome and stores what the text leaves out.

Each caveat that is stored with a result has a `message`, a `source` and one of these kinds:

- `truncated`: the result was cut at a row or stream limit, or the back end sent only a part.
- `page`: the result is one page of several.
- `fallback`: the result came from a fallback.
- `replayed`: the result is an earlier call's, and nothing ran this time.
- `hidden`: secrets or masked values were taken out.
- `query`: a query skipped rows, or had to choose how to read a field.
- `backend`: any other warning of a back end or an adapter about its result, such as a command's stderr.

A warning about the call itself, such as a repaired argument, is not a caveat and is not repeated.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from cachetools import LRUCache

from agentreach.config.settings import ResultSettings
from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.codec import Json
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.files.display import file_note, readable
from agentreach.files.download import is_download
from agentreach.files.fields import declared_fields, may_hold_base64
from agentreach.files.json_text import is_json_text, parsed_for_base64
from agentreach.results.budget import Budget
from agentreach.results.cut_markers import CutMarkers
from agentreach.results.digest.shape import Focus, candidate_passages, prose
from agentreach.results.expectations import departures, expectations, report, required_fields
from agentreach.results.lineage import Lineage
from agentreach.results.main_part import main_part
from agentreach.results.recall import Recall
from agentreach.results.similarity import Similarity
from agentreach.results.store import ResultStore, new_handle
from agentreach.results.summaries import Summaries
from agentreach.results.view import Content, View
from agentreach.storage.result_parts import INLINE_RESULT_BYTES
from agentreach.text import paths
from agentreach.text.parsing import holds_records, names_document
from agentreach.text.tokens import estimate, roughly
from agentreach.util.threads import INLINE_BYTES, Workers

T = TypeVar("T")

_SUMMARY_INPUT_TOKENS = 6000
_PASSAGES_TO_EMBED = 96
_PREVIEW_TOKENS = 500
_SMALL_BYTES = 2048
"""So small a result has fields left out on the event loop, and its tokens counted roughly, as a whole result has."""
_LONG_TABLE_BUDGETS = 5
"""A table that would fill more budgets than this is too long for a sample of its rows to answer much."""


def _own_budget(call: Call) -> int | None:
    if call.options.budget and call.options.budget > 0:
        return call.options.budget
    return call.tool.spec.budget if call.resolved else None


def _may_hold_files(call: Call, outcome: Outcome) -> bool:
    if outcome.file and is_download(outcome.file):
        return True
    is_declared = call.resolved and call.tool.spec.output and call.tool.derived(declared_fields)
    is_data = not isinstance(outcome.data, str) or is_json_text(outcome.data)
    return is_data and bool(is_declared or may_hold_base64(outcome.payload()))


def _size(outcome: Outcome) -> int:
    """Returns the bytes that a view of the outcome is made from."""
    said = len(outcome.error.message) if outcome.error else 0
    return len(outcome.payload()) + len(outcome.text) + said + sum(map(len, outcome.warnings))


def _is_document(call: Call) -> bool:
    return isinstance(call.arguments, dict) and names_document(call.arguments)


def _hide_base64(call: Call, outcome: Outcome, content: Content) -> str | None:
    """Describes the content's base64 in its place. Returns a new handle if the result has a file to pass on."""
    declared, is_document = call.tool.derived(declared_fields) if call.resolved else (), _is_document(call)
    data = content.subject if outcome.file else parsed_for_base64(content.subject, is_document=is_document)
    shown = readable(data, declared)
    if shown is content.subject and not (outcome.file and is_download(outcome.file)):
        return None
    handle, path = new_handle(), ""
    content.is_json_text = data is not content.subject
    if content.is_json_text and isinstance(outcome.data, dict):
        path = paths.render(outcome.data)
        data = data if content.path else next(iter(data.values()))
    if (words := parsed_for_base64(content.words, is_document=is_document)) is not content.words:
        content.words = codec.as_json(readable(words))
    content.subject, content.file_note = shown, file_note(data, outcome.file, paths.join(handle, path), declared)
    return handle


class ViewStage:
    """Fits each outcome to its token budget, and stores results for later reading.

    Args:
        settings: The `results` section of the config, with the default budgets.
        memory: Stores the results.
        workers: The threads in which large results are processed.
        summaries: Summarises prose for the tools that ask for it, if an LLM is configured.
        similarity: Compares passages with an intent by meaning.
        lineage: Gives the provenance to store with each result.
        recall: Applies the current masks and grants to replayed and cached outcomes.
    """

    def __init__(
        self,
        settings: ResultSettings,
        memory: ResultStore,
        workers: Workers,
        summaries: Summaries | None,
        similarity: Similarity,
        lineage: Lineage,
        recall: Recall,
        cut_markers: CutMarkers,
    ) -> None:
        self.requests: LRUCache[str, str] = LRUCache(10_000)
        """Each session's latest request, by scope."""
        self._settings = settings
        self._count = settings.tokenizer or estimate
        self._memory = memory
        self._workers = workers
        self._summaries = summaries
        self._similarity = similarity
        self._lineage = lineage
        self._recall = recall
        self._cut_markers = cut_markers

    async def view(self, call: Call, proceed: Proceed) -> Outcome:
        """Runs the rest of the pipeline, and then writes the outcome's text.

        The stage needs nothing from earlier stages, since it also handles calls that never reached a tool. It sets
        `outcome.text`, and `outcome.handle` if the text leaves something out. It puts the statement that stores the
        result on the call, to be committed with the audit record. A step of a plan gets no text.
        """
        outcome = await proceed(call)
        call.mark("view")
        if call.replay_of or call.cached:
            outcome = await self._recall.outcome(call.caller, outcome, viewed=False)
        if (outer := above(call)) or call.provenance:
            await self._lineage.note_outcome(call, outcome, outer)
        spec = call.tool.spec if call.resolved else None
        is_ok, data = outcome.status == "ok", outcome.data
        if is_ok and spec and (spec.output or spec.example is not None) and outcome.tool == call.tool.name:
            found = await self._run(outcome, departures, call.tool.derived(expectations), data)
            report(call, outcome, found)
        # A plan's step needs no text, and a read has already written its own page and its row of the history.
        if call.parent or call.appended:
            return outcome
        if call.options.intent and call.caller.session is not None:
            self.requests[call.caller.scope] = call.options.intent[:1000]
        words = outcome.text and outcome.text is not data and not self._only_repeats_data(outcome)
        extras = (
            words or outcome.warnings or outcome.media or call.options.save_as or (spec and (spec.keep or spec.drop))
        )
        # No token is shorter than a byte.
        fits = is_ok and not extras and len(payload := outcome.payload()) <= self._whole_tokens(call, data)
        if fits and not _may_hold_files(call, outcome):
            outcome.text = data if isinstance(data, str) else payload.decode()
            if call.caller.session is not None:
                self._keep(call, outcome, payload, tokens=(roughly(len(payload)),) * 2)
                if len(payload) > INLINE_RESULT_BYTES:
                    await self._memory.write_parts(call)
        else:
            await self._present(call, outcome)
            await self._run(outcome, self._cut_markers.note, call, outcome)
            await self._memory.write_parts(call)
        return outcome

    def _only_repeats_data(self, outcome: Outcome) -> bool:
        """Returns whether a short text is just the outcome's data as JSON, which is what most MCP servers send.

        Under `whole`, the text is shown as the server wrote it, so it is never left out.
        """
        if self._settings.whole or len(outcome.text) >= _SMALL_BYTES:
            return False
        content = Content.of(outcome)
        return content is not None and content.subject is outcome.data and not content.words

    def _tokens(self, call: Call, subject: object) -> int:
        """Returns the token budget: the call's own, or else the tool's, or else the default for text or for data."""
        return _own_budget(call) or (self._settings.text_budget if isinstance(subject, str) else self._settings.budget)

    def _whole_tokens(self, call: Call, subject: object) -> int:
        """Returns the most tokens that a result may have and still be shown whole."""
        return _own_budget(call) or self._settings.whole or self._tokens(call, subject)

    async def _present(self, call: Call, outcome: Outcome) -> None:
        if call.options.save_as and outcome.ok:
            outcome.warnings += await self._memory.overwriting(call.caller, call.options.save_as)
        if _size(outcome) < _SMALL_BYTES and self._present_narrowed(call, outcome):
            return
        view, text = await self._run(outcome, self._attempt, call, outcome)
        if text is None:
            focus = await self._with_similarities(call, view, self._focus(call))
            if self._settings.whole:
                # A model that says what it wants gets a short answer. Any other gets the usual view.
                main = None if focus.intent else view.content and view.content.main
                view.budget = view.budget.of(min(self._tokens(call, main), view.budget.tokens))
            await self._workers.run(self._cut, call, view, focus, await self._summary(call, view, focus))
        elif call.caller.session is not None or view.handle:
            outcome.handle = view.handle or outcome.handle
            await self._run(outcome, self._finish, call, view, text)
        else:
            outcome.text = text

    def _present_narrowed(self, call: Call, outcome: Outcome) -> bool:
        """Shows a small result without the fields that its tool leaves out, and says whether that was all it took.

        What is left usually fits, so nothing has to be chosen from it. This is the usual view of a plan's outcome.
        """
        spec = call.tool.spec if call.resolved and outcome.ok else None
        if not (spec and (spec.keep or spec.drop)) or spec.summarize or _may_hold_files(call, outcome):
            return False
        tokens = min(self._tokens(call, None), self._tokens(call, ""), self._whole_tokens(call, None))
        view, handle = View(outcome, Content.of(outcome), spec, Budget(tokens, self._count)), new_handle()
        if text := view.narrowed(handle):
            outcome.handle = handle
            self._finish(call, view, text, is_cut=True)
        return bool(text)

    def _attempt(self, call: Call, outcome: Outcome) -> tuple[View, str | None]:
        """Prepares the outcome's view, and returns it with the whole text, or with None if that does not fit."""
        content, handle = Content.of(outcome), None
        if content and _may_hold_files(call, outcome):
            handle = _hide_base64(call, outcome, content)
        if content:
            content.main = main_part(content.subject)[1]
        # An object that is mostly one text, such as a command's output, is as likely to be written back.
        budget = Budget(self._whole_tokens(call, content and content.main), self._count)
        as_given = bool(self._settings.whole) and call.resolved and call.tool.hints is not None
        spec, is_read = (call.tool.spec, call.tool.effect == "read") if call.resolved else (None, False)
        view = View(outcome, content, spec, budget, as_given and not handle, handle, is_read)
        return view, view.whole()

    def _focus(self, call: Call) -> Focus:
        required = call.tool.derived(required_fields) if call.resolved else frozenset[str]()
        arguments = tuple(call.arguments.values()) if isinstance(call.arguments, dict) else ()
        request, is_brief = self.requests.get(call.caller.scope, ""), bool(self._settings.whole)
        return Focus(call.options.intent or "", request, arguments, required, _is_document(call), is_brief)

    async def _with_similarities(self, call: Call, view: View, focus: Focus) -> Focus:
        if not (focus.intent and view.content and self._similarity.loaded_model()):
            return focus
        passages = await self._workers.run(lambda: candidate_passages(view.shown[0], focus, _PASSAGES_TO_EMBED))
        return replace(focus, similarities=await self._similarity.of(call.caller, focus.intent, passages))

    async def _summary(self, call: Call, view: View, focus: Focus) -> str | None:
        if not (self._summaries and view.spec and view.spec.summarize and view.content and view.outcome.ok):
            return None
        document = await self._workers.run(lambda: prose(view.shown[0], focus, view.budget.of(_SUMMARY_INPUT_TOKENS)))
        tokens = min(view.budget.tokens * 3 // 4, 1000)
        return document and await self._summaries.of(call.caller, document, focus.intent, tokens)

    def _cut(self, call: Call, view: View, focus: Focus, summary: str | None) -> None:
        """Gives the outcome a handle and a shortened text."""
        view.outcome.handle = view.handle or new_handle()
        # A table that has to be cut anyway is there to be queried, not read through.
        main = view.content and view.content.main
        if is_table := isinstance(main, str) and holds_records(main):
            view.budget = view.budget.of(min(self._tokens(call, None), view.budget.tokens))
        # With no intent to choose rows by, a long table's preview need only show enough to write that query.
        is_unasked = not (focus.intent or _own_budget(call) or self._settings.whole)
        is_unasked = is_unasked and "budget" not in self._settings.model_fields_set
        if is_unasked and (is_table or isinstance(main, list)) and view.outcome.ok:
            size = view.budget.measure(main if isinstance(main, str) else view.outcome.payload())
            if size > _LONG_TABLE_BUDGETS * view.budget.tokens:
                view.budget = view.budget.of(min(_PREVIEW_TOKENS, view.budget.tokens))
        self._finish(call, view, view.partial(view.outcome.handle, focus, summary), is_cut=True)

    def _finish(self, call: Call, view: View, text: str, *, is_cut: bool = False) -> None:
        """Sets the outcome's text, records its token counts, and prepares the result for storage."""
        outcome, content = view.outcome, view.content
        words = content.words if content else ""
        subject: Json = content.subject if content else view.description
        payload = codec.encode(subject) if outcome.data is None and isinstance(subject, str) else outcome.payload()
        raw = shown = roughly(len(text.encode()))
        if outcome.handle and (size := len(payload) + len(words)) < _SMALL_BYTES:
            raw = roughly(size)
        elif outcome.handle:
            measure = view.budget.measure
            raw = measure(subject if isinstance(subject, str) else payload) + measure(words)
            shown = view.budget.count(text)
        call.record.facts["tokens"] = {"raw": raw, "shown": shown}
        if is_cut:
            call.tokens_saved = max(raw - shown, 0)
        outcome.text = text
        kept, is_parsed = payload if outcome.ok or outcome.handle else None, bool(content and content.is_json_text)
        self._keep(call, outcome, kept, is_parsed=is_parsed, words=words, tokens=(raw, shown))

    def _keep(
        self, call: Call, outcome: Outcome, payload: bytes | None, *, is_parsed: bool = False, **more: Any
    ) -> None:
        call.appended = self._memory.row(
            call.caller,
            call.tool.wire_name if call.resolved else call.name[:128],
            payload,
            outcome.caveats,
            status=outcome.status,
            trace_id=call.trace_id,
            handle=outcome.handle,
            name=call.options.save_as if outcome.status == "ok" else None,
            provenance=self._lineage.to_store(call, outcome, is_json_text=is_parsed),
            **more,
        )

    async def _run(self, outcome: Outcome, work: Callable[..., T], *arguments: Any) -> T:
        """Runs `work` on the event loop for a small outcome, and in a worker thread for a large outcome."""
        if _size(outcome) < INLINE_BYTES:
            return work(*arguments)
        return await self._workers.run(work, *arguments)
