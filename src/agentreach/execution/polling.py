"""Waiting on another process, which lives in real time whatever this one's clock says."""

import asyncio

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
