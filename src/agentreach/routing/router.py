"""The routing package, as the rest of Reach uses it."""

from agentreach.config.routing import RoutingSettings
from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Access, Caller
from agentreach.core.outcome import Candidate, Found, Outcome
from agentreach.core.tool import Catalog
from agentreach.llm import Llm
from agentreach.storage.store import Store


class Router:
    def __init__(
        self, settings: RoutingSettings, catalog: Catalog, access: Access, store: Store, llm: Llm | None
    ) -> None:
        self._access = access

    async def find(self, caller: Caller, text: str, limit: int = 5, hint: str | None = None) -> Found:
        raise NotImplementedError

    async def near(self, call: Call) -> list[Candidate]:
        """Candidates for a call to a name that does not exist."""
        return []

    async def feedback(self, caller: Caller, text: str, tool: str) -> None:
        raise NotImplementedError

    async def learn(self, call: Call, proceed: Proceed) -> Outcome:
        """The learn stage."""
        return await proceed(call)

    async def open(self) -> None:
        pass

    async def ready(self) -> None:
        pass

    async def close(self) -> None:
        pass
