"""Runs a search from start to end: it embeds the request, applies the rules, and scores and ranks the tools.

1. A `hint` that is a tool's name, or a rule whose `intent` equals the hint or the whole request.
2. Rules that match by keyword or pattern. Keywords ignore case and match whole words, or anywhere in Chinese text.
3. The tool that feedback gave for this very request.
4. The tool whose name is the whole request.
5. Every tool that the request names, with or without its source's prefix, even beyond `limit`. A name that reads as a
   plain word, such as `search`, counts only in quotes or in a list of names.
6. Search.

Among rules, the higher rule `priority` goes first, then the higher tool `priority`. Rules that tie on different tools
are not confident. A hint that is a category, tag or source favours those tools, and any other hint is added to the
request's words.

A request is also split at sentence ends and at words such as "and", "then" and "然后". Up to six parts are
searched separately, and the best tool for each follows the best for the whole.

Each candidate has a `name`, a `summary`, its `required` arguments, a write's `optional` ones and a `score` from 0 to 1.
The first one's score is the estimated probability that it is right. A call to a name that does not exist runs nothing,
and its outcome carries up to three `candidates` that are spelt like that name or mean the same.

`await reach.services.router.explain(session.caller, text)` gives each candidate's terms, and the rule or part that
placed it.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from agentreach.config.models import RoutingSettings
from agentreach.core.caller import Access, Caller
from agentreach.core.tool import Catalog
from agentreach.llm import Llm
from agentreach.routing.embedding.embedders import Embedder, EmbeddingError
from agentreach.routing.explanation import Explanation
from agentreach.routing.search.examples import ExampleWriter
from agentreach.routing.search.history import History
from agentreach.routing.search.index import Index
from agentreach.routing.search.indexer import Indexer
from agentreach.routing.search.postings import Floats
from agentreach.routing.search.ranking import Ranking, Scores, shortlist
from agentreach.routing.search.request import Embedded, Request
from agentreach.routing.search.rules import Rules
from agentreach.routing.search.vectors import Vectors
from agentreach.storage.routing import Lesson, ModelOutputs
from agentreach.storage.store import Store
from agentreach.text.words import searchable
from agentreach.util.threads import run_in_thread

_EMBEDDING_TIMEOUT_SECONDS = 5
_PRIVATE_HISTORIES = 32
_UNTAUGHT = Caller("(no lessons)")
_RUNNERS_UP, _WITH_SIBLINGS, _MOST_SIBLINGS = 60, 3, 15
_WORTH_A_THREAD = 12_000_000
"""The number of multiplications that take about a millisecond. Smaller searches stay on the event loop."""


class Finder:
    """Runs searches, and holds the index and each agent's indexed lessons between them."""

    def __init__(
        self,
        settings: RoutingSettings,
        catalog: Catalog,
        access: Access,
        store: Store,
        embedder: Embedder | None,
        llm: Llm | None,
    ) -> None:
        self._catalog = catalog
        self._access = access
        self._confidence = settings.confidence
        self._rules = Rules(settings.rules, catalog)
        cache = ModelOutputs(store)
        self._vectors = Vectors(embedder, cache) if embedder else None
        writer = ExampleWriter(llm, cache) if llm and settings.write_examples else None
        self.indexer = Indexer(catalog, self._vectors, writer, store.clock)
        self._histories: dict[str | None, History] = {}
        self._private: LRUCache[str, tuple[History, Sequence[Lesson], History]] = LRUCache(_PRIVATE_HISTORIES)
        """By scope: the agent's history, the caller's private lessons, and the history made of both."""

    async def search(
        self,
        caller: Caller,
        text: str,
        hint: str,
        limit: int,
        lessons: Sequence[Lesson] | None,
        usage_prior: Callable[[str], float],
        private: Sequence[Lesson] = (),
        *,
        others: bool = False,
        among: Collection[str] | None = None,
    ) -> Explanation:
        """Ranks the caller's online tools for a request.

        Args:
            caller: Who is searching.
            text: The request.
            hint: A tool's name, a rule's intent, or a group to favour. It may be empty.
            limit: The most candidates to return.
            lessons: The agent's lessons, or None to reuse the lessons of the agent's last search.
            usage_prior: Gives the bonus that past use adds to a tool's score.
            private: The caller's own lessons.
            others: Whether to name sibling operations and runners-up as well.
            among: The only tools to rank. Such a search has a history of its own, which is empty.
        """
        index = await self.indexer.current()
        text, hint = searchable(text), searchable(hint)
        if not (index.tools and (text or hint)):
            return Explanation([], 0.0, fused=False)
        if lessons is None:
            lessons = self._histories[caller.agent].lessons if caller.agent in self._histories else ()
        allowed = index.mask(caller.agent, self._access.visible(caller))
        if among is not None:
            caller, allowed = _UNTAUGHT, allowed & np.fromiter((name in among for name in index.rows), np.bool_)
        favoured = [row for row in index.groups.get(hint.casefold(), ()) if allowed[row]] if hint else []
        request = Request(text if favoured and text else f"{text} {hint}".strip())
        request.embedded, history = await self._prepare(caller, index, request, lessons, private)
        pinned = partial(self._rules.pins, text, hint, history.taught)
        by_name = await run_in_thread(pinned) if self._rules.may_backtrack else pinned()
        pins = {index.rows[name]: pin for name, pin in by_name.items() if name in index.rows}
        while True:
            score = partial(Scores, index, history, request, allowed=allowed, favoured=favoured)
            heavy = request.embedded and request.embedded.tools.size * len(request.texts) > _WORTH_A_THREAD
            scores = await run_in_thread(score) if heavy else score()
            rows = shortlist(scores, limit + _RUNNERS_UP * others, pins)
            if all(self._catalog.online(index.tools[row]) for row in rows.tolist()):
                break
            # Checking that every tool is online is slow, so it is done only when a shortlisted tool is offline.
            allowed = allowed & np.fromiter(map(self._catalog.online, index.tools), np.bool_)
        ranking = Ranking(scores, rows, pins, usage_prior)
        explanation = ranking.explain(limit)
        if others:
            explanation.others = self._others(index, allowed, ranking.rows(), explanation)
        return explanation

    async def prime(self, request: str) -> None:
        """Embeds a new lesson's request now, so that no search has to wait for many lessons to be embedded."""
        if self._vectors and (await self.indexer.current()).vectors is not None:
            with suppress(EmbeddingError):
                await self._vectors.of([request], {})

    async def close(self) -> None:
        """Stops the background indexing and the embedding model."""
        await self.indexer.close()
        if self._vectors:
            await self._vectors.close()

    def _others(
        self, index: Index, allowed: NDArray[np.bool_], ranked: list[int], explanation: Explanation
    ) -> list[str]:
        """Names the best candidates' siblings and then the runners-up. A confident answer needs no runners-up."""
        shown = ranked[: len(explanation.reasons)]
        leaders, runners_up = shown[:_WITH_SIBLINGS], ranked[len(shown) :][:_RUNNERS_UP]
        if explanation.probability >= self._confidence:
            leaders, runners_up = shown[:1], []
        siblings = dict.fromkeys(row for each in leaders for row in index.operations.siblings(each))
        offered = [row for row in siblings if allowed[row] and row not in shown][:_MOST_SIBLINGS]
        tools = (index.tools[row] for row in dict.fromkeys([*offered, *runners_up]))
        return [tool.name for tool in tools if self._catalog.online(tool)]

    async def _prepare(
        self, caller: Caller, index: Index, request: Request, lessons: Sequence[Lesson], private: Sequence[Lesson]
    ) -> tuple[Embedded | None, History]:
        """Returns the request's vectors, or None if the model fails or is slow, and the matching history."""
        if self._vectors and (tools := index.vectors) is not None:
            try:
                async with asyncio.timeout(_EMBEDDING_TIMEOUT_SECONDS):
                    embedded = Embedded(await self._vectors.fresh(request.texts), tools, self._vectors.floor)
                    shared = await self._history(caller.agent, index, lessons, tools)
                    return embedded, await self._with_private(caller, shared, private)
            except EmbeddingError as error:
                self.indexer.lost_vectors(index, error)
            except TimeoutError:
                self.indexer.lost_vectors(index, EmbeddingError(f"the model took over {_EMBEDDING_TIMEOUT_SECONDS} s"))
        return None, await self._with_private(caller, await self._history(caller.agent, index, lessons, None), private)

    async def _with_private(self, caller: Caller, shared: History, private: Sequence[Lesson]) -> History:
        """Adds a caller's lessons after its agent's, so that the caller's feedback wins for the same request."""
        if not private:
            return shared
        known = self._private.get(caller.scope)
        if known and known[0] is shared and known[1] == private:
            return known[2]
        lessons, embedded = [*shared.lessons, *private], shared.embedded
        if self._vectors and shared.tools is not None:
            embedded = await self._vectors.of((lesson.request for lesson in lessons), embedded)
        history = await run_in_thread(History, shared.index, lessons, shared.tools, embedded)
        self._private[caller.scope] = shared, private, history
        return history

    async def _history(
        self, agent: str | None, index: Index, lessons: Sequence[Lesson], tools: Floats | None
    ) -> History:
        known = self._histories.get(agent)
        if known and (known.index is not index or known.tools is not tools):
            known = None
        if known and known.lessons is lessons:
            return known
        embedded: Mapping[str, Floats] = {}
        if self._vectors and tools is not None:
            embedded = await self._vectors.of((lesson.request for lesson in lessons), known.embedded if known else {})
        history = await run_in_thread(History, index, lessons, tools, embedded)
        # An agent that has stopped searching would otherwise keep a whole earlier index in memory.
        if any(each.index is not index for each in self._histories.values()):
            self._private.clear()
        self._histories = {name: each for name, each in self._histories.items() if each.index is index}
        self._histories[agent] = history
        return history
