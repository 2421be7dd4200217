"""Stands in for an optional source whose settings cannot be used."""

from typing import Any, NoReturn

from agentreach.core.adapter import AdapterSettings, Environment, Source
from agentreach.core.call import Call
from agentreach.core.errors import Unreachable


class UnusableSource(Source[Any]):
    """A source that is always offline. Its reason is reported in the same ways as any source's failure."""

    def __init__(self, reason: str, environment: Environment) -> None:
        super().__init__(AdapterSettings(), environment)
        self._reason = f"{reason.rstrip('.')}. The operator should correct that, and restart Reach."

    async def tools(self) -> NoReturn:
        raise Unreachable(self._reason)

    async def call(self, call: Call) -> NoReturn:
        raise Unreachable(self._reason)
