"""Waiting on another process, which lives in real time whatever this one's clock says."""

import asyncio

from agentreach.core.call import Call
from agentreach.core.errors import CallError

_SHORTEST = 0.002
_LONGEST = 0.05


class Polling:
    def __init__(self) -> None:
        self.waited = 0.0

    async def wait(self) -> None:
        """Each is half the time waited so far, so that short waits end promptly and long ones cost little."""
        step = min(max(self.waited / 2, _SHORTEST), _LONGEST)
        await asyncio.sleep(step)
        self.waited += step


class Patience(Polling):
    """Waiting for another call, which may be in another process, for as long as that call can take."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._limit = call.tool.timeout + 1

    async def wait(self) -> None:
        if self.waited >= self._limit:
            raise CallError("conflict", "The same call is still running. Ask again later.", executed="unknown")
        await super().wait()
