"""The `mock` adapter, which gives canned answers for trying Reach out and for tests."""

import random
from typing import Any

from pydantic import Field

from agentreach.core import codec
from agentreach.core.adapter import Adapter, AdapterSettings, Footprint
from agentreach.core.call import Call
from agentreach.core.errors import Interrupted
from agentreach.core.outcome import Outcome
from agentreach.util.non_finite import non_finite_as_text


class MockSettings(AdapterSettings):
    """The `mock` key of a tool."""

    data: Any = None
    """The result of every call."""
    delay: float = Field(default=0, ge=0)
    """Seconds before the answer."""
    error_rate: float = Field(default=0, ge=0, le=1)
    """The share of attempts that fail as a 5xx would."""

    def footprint(self) -> Footprint:
        return Footprint(local=False)


class MockAdapter(Adapter[MockSettings]):
    """Answers every call with the configured data, optionally after a delay or with a random failure."""

    Settings = MockSettings

    async def call(self, call: Call) -> Outcome:
        if self.settings.delay:
            await self.environment.clock.sleep(self.settings.delay)
        if random.random() < self.settings.error_rate:
            raise Interrupted("The mock failed, as its error_rate asks.")
        encoded = codec.encode(self.settings.data)
        if b"null" in encoded:
            encoded = codec.encode(non_finite_as_text(self.settings.data, call.warnings))
        # A copy, since the caller may change what it is given.
        return Outcome(data=codec.decode(encoded))
