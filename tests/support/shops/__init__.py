"""One small service in several protocols: it echoes, refuses, stalls, and answers at length."""

import asyncio


class Shop:
    def __init__(self):
        self.requests = []
        """The headers of each."""
        self.stalled = 0
        self.released = asyncio.Event()

    async def stall(self):
        self.stalled += 1
        try:
            await self.released.wait()
        finally:
            self.stalled -= 1
