"""Tools whose calls a test can see and steer."""

import asyncio

from agentreach import tool


def takes(**types):
    """An input schema whose arguments are all optional."""
    return {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}


class Probe:
    """Keeps each attempt's arguments, raises the failures that it is given in turn, and can be made to wait."""

    def __init__(self, *failures):
        self.calls = []
        self.failures = list(failures)
        self.entered = asyncio.Event()
        self.release = asyncio.Event()
        self.release.set()

    def blocked(self):
        self.release.clear()
        return self

    def named(self, name, **settings):
        @tool(name=name, **settings)
        async def probe(**arguments):
            self.calls.append(arguments)
            self.entered.set()
            await self.release.wait()
            if self.failures and (failure := self.failures.pop(0)):
                raise failure
            return {"run": len(self.calls)}

        return probe
