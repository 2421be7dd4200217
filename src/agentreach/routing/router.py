"""The routing package, as the rest of Reach uses it."""

import asyncio

from agentreach.config.routing import RoutingSettings
from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Access, Caller
from agentreach.core.outcome import Candidate, Found, Outcome
from agentreach.core.tool import Catalog
from agentreach.llm import Llm
from agentreach.routing.documents import term_counts
from agentreach.routing.terms import terms
from agentreach.storage.store import Store


class Router:
    def __init__(
        self, settings: RoutingSettings, catalog: Catalog, access: Access, store: Store, llm: Llm | None
    ) -> None:
        self._access = access

    async def find(self, caller: Caller, text: str, limit: int = 5, hint: str | None = None) -> Found:
        from agentreach.routing.lexical import Lexical

        tools = list(self._access.visible(caller).values())
        index = await asyncio.to_thread(lambda: Lexical([tool.derived(term_counts) for tool in tools]))
        scores = index.scores(terms(f"{text} {hint or ''}"))
        best = [(tools[at], float(scores[at])) for at in (-scores).argsort()[:limit] if scores[at] > 0]
        candidates = [
            Candidate(
                tool.name, score, tool.spec.description[:100], self._access.input_for(caller, tool).get("required", [])
            )
            for tool, score in best
        ]
        return Found(candidates, len(best) == 1 or (len(best) > 1 and best[0][1] > 2 * best[1][1]))

    async def most_used(self, caller: Caller) -> list[str]:
        """The names of the granted tools that this agent has used, the most used first."""
        return []

    async def near(self, call: Call) -> list[Candidate]:
        """Candidates for a call to a name that does not exist."""
        return (await self.find(call.caller, call.name, 3)).candidates

    async def feedback(self, caller: Caller, text: str, tool: str) -> None:
        pass

    async def learn(self, call: Call, proceed: Proceed) -> Outcome:
        """The learn stage."""
        return await proceed(call)

    async def open(self) -> None:
        pass

    async def ready(self) -> None:
        pass

    async def close(self) -> None:
        pass
