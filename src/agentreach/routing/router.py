"""The router, through which the rest of Reach searches for tools and teaches search what requests mean."""

import difflib
from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentreach.config.models import RoutingSettings
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caller import Access, Caller
from agentreach.core.clock import Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError, ReachError
from agentreach.core.model import suggest
from agentreach.core.outcome import Candidate, Found
from agentreach.core.tool import Catalog
from agentreach.llm import Llm
from agentreach.routing.cards import card
from agentreach.routing.embedding import embedder_for
from agentreach.routing.embedding.embedders import Embedder, LocalEmbedder
from agentreach.routing.explanation import Confusion, Explanation, Learned
from agentreach.routing.learning import FollowUp, Lessons, Usage
from agentreach.storage.store import Store
from agentreach.text.words import searchable
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.routing.search.finder import Finder


_NEAR = 3
_RANKED = 25
_MISSPELT = 0.8
_LONGEST_NAME = 128
_SAVE_USAGE_SECONDS = 10


class Router:
    """Searches a caller's tools, and learns from feedback and from the calls that follow searches.

    Args:
        settings: The `routing` section of the config.
        catalog: The tools to search.
        access: Says which tools each caller may see.
        store: Keeps lessons, call counts and vectors.
        llm: Writes example requests, if `write_examples` is set.
        concealer: Encodes a call's details as the audit log does, without secrets or masked values.
    """

    def __init__(
        self,
        settings: RoutingSettings,
        catalog: Catalog,
        access: Access,
        store: Store,
        llm: Llm | None,
        concealer: Callable[[Call, JsonObject], bytes],
    ) -> None:
        self._concealer = concealer
        if settings.write_examples and llm is None:
            raise ConfigError("routing.write_examples needs an `llm` section.")
        self._settings, self._catalog, self._access, self._store, self._llm = settings, catalog, access, store, llm
        self._embedder = embedder_for(settings)
        self._finder: Finder | None = None
        self._lessons = Lessons(store)
        self._usage = Usage(store)
        self._follow_up = FollowUp(self._lessons, self._usage, store.clock)
        self._background = Background()
        self.learn = self._follow_up.learn
        """The learn stage."""

    async def find(
        self,
        caller: Caller,
        text: str,
        limit: int = 5,
        hint: str | None = None,
        *,
        for_agent: bool = False,
        others: bool = False,
    ) -> Found:
        """Searches the caller's tools. A result with no candidates means that no tool fits.

        Args:
            caller: Who is searching.
            text: The request, in everyday words.
            limit: The most candidates to return, unless the request names more tools than that.
            hint: A tool's name, a rule's intent, or a category, tag or source to favour.
            for_agent: Whether the call that follows teaches every session of the agent, provided that the host makes
                that call. Otherwise it teaches only the caller's own session.
            others: Whether to name sibling operations and runners-up as well.
        """
        explanation = await self.explain(caller, text, limit, hint, others=others)
        candidates = self._cards(caller, {reason.name: reason.score for reason in explanation.reasons})
        confident = bool(candidates) and explanation.probability >= self._settings.confidence
        if self._settings.learn and (text := searchable(text)):
            self._follow_up.searched(caller, text, explanation.reasons, confident, for_agent=for_agent)
        visible = self._access.visible(caller)
        return Found(candidates, confident, others=[name for name in explanation.others if name in visible])

    async def explain(
        self, caller: Caller, text: str, limit: int = 5, hint: str | None = None, *, others: bool = False
    ) -> Explanation:
        """Returns what `find` would answer, with the reasons. Nothing is learned from this search."""
        if limit < 1:
            raise ReachError("The limit must be at least 1.")
        finder = self._finder or await self._load()
        lessons, usage_prior = await self._lessons.of(caller.agent), await self._usage.prior(caller.agent_in_tenant)
        return await finder.search(
            caller, text, hint or "", limit, lessons, usage_prior, await self._lessons.private(caller), others=others
        )

    async def rank(self, caller: Caller, text: str, among: Collection[str]) -> Explanation:
        """Ranks some of the caller's tools without lessons or call counts, both of which a model can influence."""
        finder = self._finder or await self._load()
        return await finder.search(caller, text, "", _RANKED, (), lambda _: 0, among=among)

    async def near(self, call: Call) -> list[Candidate]:
        """Suggests tools for a call to an unknown name: first by similar spelling, then by similar meaning."""
        caller, name = call.caller, call.name[:_LONGEST_NAME]
        visible = self._access.visible(caller)
        spelt = await run_in_thread(difflib.get_close_matches, name, visible, 1, _MISSPELT, heavy=True)
        scores = {each: round(difflib.SequenceMatcher(None, each, name).ratio(), 4) for each in spelt}
        meaning = " ".join([name.replace("_", " "), *list(call.arguments)[:10], call.options.intent or ""])
        for reason in (await self.explain(caller, meaning, _NEAR)).reasons:
            scores.setdefault(reason.name, min([reason.score, *scores.values()]))
        return self._cards(caller, scores)[:_NEAR]

    async def feedback(self, caller: Caller, text: str, tool: str, *, for_agent: bool) -> None:
        """Teaches search that a request meant a certain tool.

        Args:
            caller: Who gives the feedback.
            text: The request.
            tool: The name of the tool that was meant.
            for_agent: Whether to teach every session of the agent, instead of only the caller's own session.

        Raises:
            ReachError: The caller has no such tool, or the text is empty.
        """
        meant, visible = self._catalog.named(tool), self._access.visible(caller)
        if meant is None or meant.name not in visible:
            raise ReachError(
                f"There is no tool named '{tool[:_LONGEST_NAME]}'. {suggest(tool[:_LONGEST_NAME], visible)}"
            )
        if not (text := searchable(text)):
            raise ReachError("Feedback needs the text of the request.")
        finder = self._finder or await self._load()
        picked = (await finder.search(caller, text, "", 1, None, lambda _: 0)).reasons
        lesson = self._lessons.lesson(text, meant.name, taught=True, first=picked[0].name if picked else None)
        await finder.prime(lesson.request)
        await self._lessons.add(caller, lesson, for_agent=for_agent)

    async def most_used(self, caller: Caller) -> list[str]:
        """Returns the names of the granted tools that the caller's agent has called, the most called first."""
        calls = await self._usage.calls(caller.agent_in_tenant)
        return sorted(calls.keys() & self._access.visible(caller).keys(), key=lambda name: (-calls[name], name))

    async def learned(self, agent: str | None) -> Learned:
        """Returns an agent's lessons and call counts, without secrets or masked values. None is the program's owner."""
        lessons = await self._lessons.of(agent)
        about, requests = Call(Caller(agent), "", {}), {"intent": [lesson.request for lesson in lessons]}
        shown = codec.decode(await run_in_thread(self._concealer, about, requests))["intent"]
        concealed = [replace(lesson, request=request) for lesson, request in zip(lessons, shown, strict=True)]
        return Learned(concealed, dict(await self._usage.calls(agent)))

    async def forget(self, agent: str | None, tool: str | None = None) -> None:
        """Deletes what was learned from an agent about one tool, or about every tool if `tool` is None."""
        await self._lessons.forget(agent, tool)
        await self._usage.forget(agent, tool)

    def forget_callers(self, scopes: set[str]) -> None:
        """Drops the searches of erased callers, so that no lesson is made from them."""
        for scope in scopes:
            self._follow_up.forget(scope)

    async def confusable(self) -> list[Confusion]:
        """Returns the groups of tools whose descriptions do not say how they differ, the most alike first."""
        await self._load()
        from agentreach.routing.search.confusion import confusions

        return await run_in_thread(confusions, list(self._catalog.tools.values()))

    @property
    def problems(self) -> list[str]:
        """A message for each problem that keeps search from working as it is configured."""
        absent = dict.fromkeys(rule.tool for rule in self._settings.rules if not self._catalog.named(rule.tool))
        rules = [f"A routing rule names '{tool}', which is not an enabled tool" for tool in absent]
        return [*rules, *(self._finder.indexer.problems if self._finder else ())]

    async def open(self) -> None:
        """Starts saving the call counts in the background."""
        # This uses real time, since a clock that a test moves by days would otherwise save thousands of times.
        self._background.every(_SAVE_USAGE_SECONDS, Clock(), self._usage.save)

    def loaded_model(self) -> Embedder | None:
        """Returns the local embedding model if it is loaded. An endpoint is left out, so no result is sent there."""
        return self._embedder if isinstance(self._embedder, LocalEmbedder) and self._embedder.is_loaded else None

    async def ready(self) -> None:
        """Waits until the index is built, and its example requests and vectors are made or have failed."""
        await (await self._load()).indexer.ready()

    async def close(self) -> None:
        """Stops the background work and the embedding model, and saves the last call counts."""
        await self._background.close()
        if self._finder:
            await self._finder.close()
        # The save runs as a background task, so that a failing store cannot interrupt the rest of the shutdown.
        self._background.spawn(self._usage.save())
        await self._background.drain()

    async def _load(self) -> "Finder":
        """Imports and builds search on first use, so that a gateway that only serves calls never pays for it."""
        module = await run_in_thread(import_module, "agentreach.routing.search.finder")
        self._finder = self._finder or module.Finder(
            self._settings, self._catalog, self._access, self._store, self._embedder, self._llm
        )
        return self._finder

    def _cards(self, caller: Caller, scores: dict[str, float]) -> list[Candidate]:
        """Describes the scored tools as candidates. Grants are read again, since they may change during a search."""
        visible = self._access.visible(caller)
        tools = [visible[name] for name in scores if name in visible]
        return [
            card(tool, self._access.input_for(caller, tool), scores[tool.name])
            for tool in tools
            if self._catalog.online(tool)
        ]
