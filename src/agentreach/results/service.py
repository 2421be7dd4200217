"""The results service, through which the rest of Reach shows, stores, reads and refers to results."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from agentreach.config.settings import ResultSettings
from agentreach.core import codec, limits
from agentreach.core.builtin_names import READ
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.caller import Caller
from agentreach.core.caveats import Caveat, inherited, merged, messages
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.nesting import above, pass_up, provenance_of
from agentreach.core.outcome import Outcome
from agentreach.core.provenance import Provenance
from agentreach.core.request_budget import uncounted
from agentreach.files.arguments import with_file_references
from agentreach.llm import Llm
from agentreach.results import reading, references
from agentreach.results.budget import Budget
from agentreach.results.cut_markers import CutMarkers
from agentreach.results.lineage import Lineage, may_take_private
from agentreach.results.query.options import Query
from agentreach.results.query.select import Selection, select
from agentreach.results.recall import Recall
from agentreach.results.similarity import Similarity
from agentreach.results.stage import ViewStage
from agentreach.results.store import ResultStore, Stored, check_name
from agentreach.results.summaries import Summaries
from agentreach.results.view import WORDS, warnings_within
from agentreach.storage.store import Store
from agentreach.text import paths
from agentreach.text.tokens import estimate
from agentreach.util import large_json
from agentreach.util.threads import INLINE_BYTES, Workers, blocks, run_in_thread

__all__ = ["Query", "Results"]

T = TypeVar("T")

log = logging.getLogger("agentreach")


# Paging would otherwise store the rest of a large result again with each page.
_LARGEST_UNNAMED = 65_536
# However long the caveats are, a page keeps the tokens for a short row and the request for the next page.
_SMALLEST_PAGE = 80


class Referenced(NamedTuple):
    """The value that a reference stands for, with its caveats, its size in bytes and its provenance."""

    value: Json
    caveats: list[Caveat]
    """The caveats of the stored result, and those of the reference's own query."""
    size: int
    provenance: Provenance


class Results:
    """Provides the view and references stages, and answers queries on stored results.

    Args:
        settings: The `results` section of the config.
        store: Keeps the results.
        llm: Writes summaries for the tools that ask for them, if an LLM is configured.
        lineage: Tracks the values that must stay out of the audit log.
        recall: Applies the current masks and grants to stored results.
        similarity: Compares passages with an intent by meaning.
    """

    def __init__(
        self,
        settings: ResultSettings,
        store: Store,
        llm: Llm | None,
        lineage: Lineage,
        recall: Recall,
        similarity: Similarity,
    ) -> None:
        self.lineage = lineage
        self.recall = recall
        self._settings = settings
        self._workers = Workers()
        self.memory = ResultStore(store, settings.lifetime, settings.quota, self._workers)
        summaries = Summaries(llm, settings.summary_timeout) if llm else None
        self.cut_markers = CutMarkers(store, settings.lifetime)
        self._viewer = ViewStage(
            settings, self.memory, self._workers, summaries, similarity, lineage, recall, self.cut_markers
        )
        self.view = self._viewer.view
        """The view stage."""

    def references(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """The references stage, which replaces each `$from` in the arguments with part of a stored result.

        It needs the caller and the arguments. It sets `call.arguments`, and adds the caveats and provenance of the
        referenced results to the call. It also refuses a bad `save_as` name before anything runs.
        """
        if call.options.save_as is not None:
            check_name(call.caller, call.options.save_as)
        if call.decision or call.route in ("plan", "fallback", "page") or not references.may_refer(call.arguments):
            is_marked = (call.provenance or above(call)) and may_take_private(call)
            return self._with_marks(call, proceed) if is_marked else proceed(call)
        return self._with_values(call, proceed)

    async def read(self, call: Call, query: Query) -> Outcome:
        """Runs a query on a stored result.

        Args:
            call: The read, which is given the query's caveats and provenance.
            query: The result's handle or name, and what to select from the result.

        Returns:
            An outcome whose `data` is the whole selection. Its `text` is the first page that fits the budget, and says
            how to get the next page.
        """
        if query.save_as is not None:
            check_name(call.caller, query.save_as)
        query, selected = await self._selector(call, query, provenance_of(call), {}, as_text=True)
        notes = [] if query.save_as is None else await self.memory.overwriting(call.caller, query.save_as)
        outcome = Outcome(handle=query.handle, warnings=[*call.warnings, *notes])
        call.appended = await self.compute(call, lambda: self._answer(call, query, *selected(), outcome))
        await self.memory.write_parts(call)
        call.caveats += outcome.caveats
        call.warnings += notes
        return outcome

    async def value(self, caller: Caller, reference: str | JsonObject) -> Json:
        """Returns the value that a reference stands for.

        A bare value cannot carry caveats, so they are added to the answer of the tool that is running, or else are
        logged.

        Args:
            caller: Whose results to look in.
            reference: A text such as `name.path`, or an object with `$from` and any options of a query.
        """
        call = Call(caller, READ, {})
        value, caveats, _, provenance = await self.fetch(call, reference, {})
        source = references.label(reference)
        if caveats and not pass_up(call, caveats, source):
            log.warning("%s: %s", source, self.lineage.masked_copy(" ".join(messages(caveats)), provenance))
        return value

    def compute(self, call: Call, work: Callable[[], T]) -> Awaitable[T]:
        """Runs a query in a worker thread. All the queries of one request share one `query_timeout`."""
        budget = call.request_budget()
        budget.count()
        return budget.run(self._workers.run, self._settings.query_timeout, work)

    def note_request(self, caller: Caller, text: str) -> None:
        """Remembers the session's latest request, which guides the views of calls that state no intent."""
        if caller.session is not None:
            self._viewer.requests[caller.scope] = text[:1000]

    def forget_callers(self, scopes: set[str]) -> None:
        """Drops the latest requests of erased callers."""
        for scope in scopes:
            self._viewer.requests.pop(scope, None)

    def latest_request(self, caller: Caller) -> str:
        """Returns the session's latest request, or an empty text if there is none."""
        return self._viewer.requests.get(caller.scope, "")

    async def close(self) -> None:
        """Stops the worker threads."""
        await self._workers.close()

    async def _with_values(self, call: Call, proceed: Proceed) -> Outcome:
        used, room = [], limits.RESULT_BYTES
        loaded: dict[str, Stored] = {}

        async def fetch(reference: JsonObject) -> Json:
            nonlocal room
            used.append(reference)
            value, caveats, size, provenance = await self.fetch(call, reference, loaded)
            provenance_of(call).absorb(provenance, grants=False)
            if caveats:
                call.caveats = merged(call.caveats, inherited(caveats, references.label(reference)))
            if (room := room - size) < 0:
                raise CallError("too_large", f"The references come to more than {limits.RESULT_BYTES:,} bytes.")
            return value

        marked = with_file_references(call.arguments, call.tool) if call.resolved else call.arguments
        arguments = await references.resolve(marked, fetch, is_large=call.size >= INLINE_BYTES)
        loaded.clear()
        call.size += limits.RESULT_BYTES - room
        if not isinstance(arguments, dict):
            raise CallError("invalid_params", "A reference that stands for all the arguments must lead to an object.")
        if _is_too_deep(arguments) if call.size < INLINE_BYTES else await self._workers.run(_is_too_deep, arguments):
            message = f"With their references, the arguments are nested more than {limits.NESTING} deep. Flatten them."
            raise CallError("too_large", message)
        call.arguments = arguments
        call.record.facts["references"] = [reference[references.KEY] for reference in used]
        return await (self._with_marks(call, proceed) if may_take_private(call) else proceed(call))

    async def _with_marks(self, call: Call, proceed: Proceed) -> Outcome:
        await run_in_thread(self.lineage.mark_arguments, call)
        return await proceed(call)

    async def fetch(self, call: Call, reference: str | JsonObject, loaded: dict[str, Stored]) -> Referenced:
        """Looks up a reference. Whoever passes the value on must pass its caveats on too.

        Args:
            call: The call whose caller owns the result, and whose request pays for the query.
            reference: A text such as `name.path`, or an object with `$from` and any options of a query.
            loaded: The results that the call's earlier references have loaded, by name. This one's is added.
        """
        options = {references.KEY: reference} if isinstance(reference, str) else dict(reference)
        handle = options.pop(references.KEY, None)
        provenance = Provenance()
        _, selected = await self._selector(call, Query.of(options | {"handle": handle}), provenance, loaded)

        def copy() -> Referenced:
            selection, caveats = selected()
            value, payload = _copied(selection.data)
            return Referenced(value, caveats, len(payload), provenance)

        return await self.compute(call, copy)

    async def _selector(
        self, call: Call, query: Query, provenance: Provenance, loaded: dict[str, Stored], *, as_text: bool = False
    ) -> tuple[Query, Callable[[], tuple[Selection, list[Caveat]]]]:
        """Loads the stored result, and returns the query as it will be applied and a function that applies it.

        The function is returned so that it can share one trip to a worker thread with whatever follows. It fills in
        `provenance` for what it selects.
        """
        name, path = references.split(query.handle)
        if path:
            query = replace(query, handle=name, path=paths.join(path, query.path or ""))
        if (stored := loaded.get(name)) is None:
            stored = loaded[name] = await self.recall.result(
                call.caller, name, await self.memory.load(call.caller, name)
            )
            call.request_budget().reserve(name, stored.size)
        source = stored.provenance or Provenance()
        provenance.absorb(replace(source, private=set()), grants=True)
        value, applied = (
            (stored.words or "", replace(query, path=None)) if query.path == WORDS else (stored.data, query)
        )

        def run(data: Json) -> Selection:
            return select(data, applied, source, as_text=as_text)

        def selected() -> tuple[Selection, list[Caveat]]:
            try:
                selection = run(value)
            except CallError as error:
                provenance.private = self.lineage.quoted_values(value, source, [error.message])
                raise
            caveats = merged(stored.caveats, caveats_of(selection))
            if (masked := self._masked_copy(stored, source, value)) is not value:
                from_masked = None
                with suppress(CallError):
                    from_masked = run(masked).data
                private = self.lineage.private_values(selection.data, from_masked, source)
                provenance.private = private | self.lineage.quoted_values(value, source, selection.warnings)
            return selection, caveats

        return query, selected

    def _masked_copy(self, stored: Stored, source: Provenance, value: Json) -> Json:
        """Returns the stored value as the audit log may hold it. The copy is cached for the following pages."""
        key = (self.lineage.record_masker(source), value is stored.data)
        if key not in stored.copies:
            with uncounted():
                stored.copies[key] = self.lineage.masked_copy(value, source, stored.data)
        return stored.copies[key]

    def _answer(
        self, call: Call, query: Query, selection: Selection, caveats: list[Caveat], outcome: Outcome
    ) -> Statement | None:
        """Fills in the outcome of a read, and returns the statement that adds the read to the session's history."""
        settings, caller = self._settings, call.caller
        tokens = query.budget or (settings.text_budget if isinstance(selection.data, str) else settings.budget)
        budget = Budget(max(tokens, reading.SMALLEST_BUDGET), settings.tokenizer or estimate)
        outcome.add_caveats(caveats)
        warnings = warnings_within(outcome, budget.of(budget.tokens / 3))
        room = budget.of(max(budget.after(warnings).tokens, budget.tokens / 2, _SMALLEST_PAGE))
        outcome.data, payload = _copied(selection.data)
        outcome.payload(lambda _: payload)
        outcome.text = "\n".join(filter(None, (reading.page(selection, payload, query, room), warnings)))
        self.cut_markers.note(call, outcome)
        if caller.session is None:
            return None
        kept = payload if query.save_as or len(payload) <= _LARGEST_UNNAMED else None
        shown = budget.count(outcome.text)
        return self.memory.row(
            caller, READ, kept, outcome.caveats, name=query.save_as, tokens=(0, shown), provenance=call.provenance
        )


def caveats_of(selection: Selection) -> list[Caveat]:
    """Returns a query's warnings about its own answer as caveats, such as that it skipped rows."""
    return [Caveat("query", warning) for warning in selection.warnings]


def _is_too_deep(arguments: JsonObject) -> bool:
    """Measures the arguments' lists and objects as JSON, which is many times faster than walking them."""
    nested = [value for value in arguments.values() if not isinstance(value, str)]
    return large_json.nests_deeper(large_json.encode_in_chunks(nested), limits.NESTING)


def _copied(value: Json) -> tuple[Json, bytes]:
    """Returns a copy of a value and its JSON. Stored values are shared between readers, so none may be handed out."""
    if isinstance(value, list):
        parts = [codec.encode(block) for block in blocks(value)]
        copy = [item for part in parts for item in codec.decode(part)]
        return copy, b"[%b]" % b",".join(part[1:-1] for part in parts)
    payload = codec.encode(value)
    return value if isinstance(value, str) else codec.decode(payload), payload
