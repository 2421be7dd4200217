"""The results package, as the rest of Reach uses it."""

from msgspec import Struct

from agentreach.config.results import ResultSettings
from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Caller
from agentreach.core.outcome import Outcome
from agentreach.llm import Llm
from agentreach.storage.store import Store


class Query(Struct, forbid_unknown_fields=True):
    handle: str
    offset: int = 0
    limit: int | None = None


class Results:
    def __init__(self, settings: ResultSettings, store: Store, llm: Llm | None) -> None:
        self._settings = settings

    async def view(self, call: Call, proceed: Proceed) -> Outcome:
        """The view stage."""
        outcome = await proceed(call)
        call.mark("view")
        if call.parent is None:
            outcome.text = outcome.error.message if outcome.error else outcome.text or outcome.payload().decode()
        return outcome

    async def references(self, call: Call, proceed: Proceed) -> Outcome:
        """The references stage."""
        return await proceed(call)

    async def read(self, caller: Caller, query: Query) -> Outcome:
        raise NotImplementedError

    def note_request(self, caller: Caller, text: str) -> None:
        """The session's latest request guides the views of calls that state no intent."""

    async def close(self) -> None:
        pass
