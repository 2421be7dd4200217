"""Searches, describes and lists a caller's tools. Nothing here writes to the audit: the session does that."""

from collections.abc import Iterable
from functools import partial

from agentreach.access.grants import Grants
from agentreach.config.access import AgentSettings
from agentreach.core import limits
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject, storable
from agentreach.core.outcome import Candidate, Found, ToolView
from agentreach.core.tool import Tool
from agentreach.discovery.listing import Definition, Listing
from agentreach.registry.outages import explain, missing_sources, unconnected_sources
from agentreach.registry.registry import Registry
from agentreach.results.service import Results
from agentreach.routing import cards
from agentreach.routing.folding import fold, optional_arguments, rarely_used
from agentreach.routing.router import Router
from agentreach.routing.signature import signature
from agentreach.storage.audit import GivenArguments
from agentreach.storage.store import Store

_BEST_FEW = 5


class Discovery:
    """Shows each caller its granted tools, with only the arguments that the caller may give.

    A session stays pinned to the version of a tool that it first used, so every answer here shows that version.
    """

    def __init__(self, registry: Registry, grants: Grants, router: Router, results: Results, store: Store) -> None:
        self._registry = registry
        self._grants = grants
        self._router = router
        self._results = results
        self._given = GivenArguments(store)
        self._listings: dict[str | None, Listing] = {}

    async def search(
        self,
        caller: Caller,
        text: str,
        limit: int | None,
        hint: str | None,
        *,
        for_agent: bool = False,
        others: bool = False,
    ) -> Found:
        """Finds the tools that best fit a request.

        Args:
            caller: Who is searching.
            text: The request.
            limit: The most candidates to return, or None for the best few.
            hint: A tool's name, a rule's intent, or a category, tag or source to favour.
            for_agent: Whether the call that follows teaches the whole agent.
            others: Whether to fill the answer's token budget with the names of sibling operations and runners-up.
        """
        limits.check("request", storable(text) + storable(hint or ""))
        await self.prepare(caller)
        self._results.note_request(caller, text)
        found = await self._router.find(
            caller, text, _BEST_FEW if limit is None else limit, hint, for_agent=for_agent, others=others
        )
        found.candidates = await self.pinned_cards(caller, found.candidates)
        if others:
            found = cards.fitted(found, every_card=limit is not None)
        else:
            found.text = cards.found_text(found)
        found.text += self.outage_warnings(caller)
        return found

    def outage_warnings(self, caller: Caller) -> str:
        """Returns the lines to add to a list of tools, one warning for each source whose tools the list lacks."""
        missing = missing_sources(self._registry, self._grants, caller)
        reasons = [*map(explain, missing), *unconnected_sources(self._registry, self._grants, caller)]
        return "".join(f"\nWarning (tool_offline): {reason}" for reason in reasons)

    async def describe(self, caller: Caller, name: str) -> ToolView | None:
        """Describes a granted tool, or returns None if the caller has no tool of this name."""
        await self.prepare(caller, name)
        tool = self._registry.named(name)
        if not (tool and tool.name in self._grants.visible(caller)):
            return None
        return self._view(caller, (await self.pinned(caller, [name])).get(name, tool))

    async def rare_arguments(self, caller: Caller, tool: ToolView) -> list[str]:
        """Returns the tool's optional arguments that the caller's agent seldom gives."""
        if not (optional := optional_arguments(tool.input)):
            return []
        return rarely_used(optional, await self._given.of(caller.agent, tool.name, frozenset(optional)))

    async def catalog(self, caller: Caller, after: str, limit: int | None) -> list[ToolView]:
        """Describes up to `limit` granted tools whose names sort after `after`."""
        await self.prepare(caller)
        visible = self._grants.visible(caller)
        names = sorted(name for name in visible if name > after)[:limit]
        pinned = await self.pinned(caller, names)
        return [self._view(caller, pinned.get(name) or visible[name]) for name in names]

    async def listing(self, caller: Caller) -> Listing:
        """Returns the listing of the caller's agent, which is reused until that agent's tools change."""
        await self.prepare(caller)
        agent, tools = caller.agent, self._grants.visible(caller)
        listing = self._listings.get(agent)
        if listing is None or listing.tools is not tools:
            settings = self._grants.agents.get(agent or "") or AgentSettings()
            listing = self._listings[agent] = Listing(tools, settings, partial(self._grants.input_for, Caller(agent)))
        return listing

    async def pinned(self, caller: Caller, names: Iterable[str]) -> dict[str, Tool]:
        """Returns those of the named tools that the caller's session has in another version than the current one."""
        if caller.session is None:
            return {}
        current = {name: tool for name in names if (tool := self._registry.named(name))}
        shown = await self._registry.selector.shown(caller, current.values())
        return {
            name: own
            for (name, tool), own in zip(current.items(), shown, strict=True)
            if own is not tool and self._grants.allows(caller, own)
        }

    async def pinned_cards(self, caller: Caller, found: list[Candidate]) -> list[Candidate]:
        """Gives each search result as the caller is to see it: of its pinned version, and in full if it searches."""
        pinned = await self.pinned(caller, [each.name for each in found])
        agent = self._grants.agents.get(caller.agent or "")
        in_full = agent is not None and agent.expose == "search"

        def shown(candidate: Candidate) -> Candidate:
            tool = pinned.get(candidate.name) or (self._registry.named(candidate.name) if in_full else None)
            if tool is None:
                return candidate
            schema = self._grants.input_for(caller, tool)
            card = cards.card(tool, schema, candidate.score)
            if in_full:
                card.effect, card.arguments = "destructive" if tool.may_destroy else tool.effect, signature(schema)
            return card

        return [shown(each) for each in found]

    async def pinned_definitions(self, caller: Caller, offered: list[Definition], *, folded: bool) -> list[Definition]:
        """Replaces each definition with that of the pinned version, where the session has one."""
        pinned = await self.pinned(caller, [each.name for each in offered])

        def define(tool: Tool) -> Definition:
            shown = self._grants.input_for(caller, tool)
            return Listing.define(tool, fold(shown) if folded else shown)

        return [define(pinned[each.name]) if each.name in pinned else each for each in offered]

    async def prepare(self, caller: Caller, name: str | None = None) -> None:
        """Waits until the caller's tools are known, or at least the tool with this name."""
        await self._registry.wait_for_sources(name)
        await self._grants.prepare(caller)

    def _view(self, caller: Caller, tool: Tool) -> ToolView:
        shown = self._grants.input_for(caller, tool)
        return ToolView(tool.name, tool.spec.description, shown, tool.spec.output, tool.effect, tool.spec.tags)


def search_summary(found: Found) -> JsonObject:
    """Returns what the audit keeps of a search's answer."""
    return {"tools": [each.name for each in found.candidates], "confident": found.confident}
