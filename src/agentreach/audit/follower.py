"""Work that follows the audit from a stored cursor: in one process at a time, and apart from every call."""

import asyncio
import logging
from abc import ABC, abstractmethod
from contextlib import suppress

from agentreach.audit.posting import Poster, Undelivered
from agentreach.core.background import Background
from agentreach.core.errors import StoreError
from agentreach.storage.audit_cursor import AuditCursor
from agentreach.storage.store import Store

log = logging.getLogger("agentreach")

_LONGEST_PAUSE = 30.0
_LAST_ROUND_SECONDS = 3.0


class Follower(ABC):
    pause: float
    """Between rounds, in real seconds: other processes write to the audit whatever this one's clock says."""

    def __init__(self, store: Store, name: str, poster: Poster) -> None:
        self.name = name
        self.cursor = AuditCursor(store, name)
        self._poster = poster
        self._background = Background()
        self._turn = asyncio.Lock()
        self._failures = 0
        self._cause = ""

    @abstractmethod
    async def step(self) -> bool:
        """Does one batch, and says whether more may be waiting."""

    @abstractmethod
    async def backlog(self) -> int: ...

    async def open(self) -> None:
        self._background.spawn(self._follow())

    async def catch_up(self) -> None:
        """One round. Each cause of failure is logged once, however long it lasts."""
        async with self._turn:
            try:
                while await self.cursor.claim() and await self.step():
                    pass
            except Exception as error:
                cause = str(error).partition(":")[0]
                if not self._failures or cause != self._cause:
                    unexpected = None if isinstance(error, Undelivered | StoreError) else error
                    log.warning("%s is held up, and will go on trying: %s", self.name, error, exc_info=unexpected)
                self._failures, self._cause = self._failures + 1, cause
            else:
                if self._failures:
                    log.warning("%s works again.", self.name)
                self._failures = 0

    async def close(self) -> None:
        """A short program's records would otherwise wait for the next one to start."""
        if not self._failures:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.catch_up(), _LAST_ROUND_SECONDS)
        await self._background.close()
        await self._poster.close()

    async def _follow(self) -> None:
        while True:
            await self.catch_up()
            await asyncio.sleep(min(self.pause * 2 ** min(self._failures, 10), _LONGEST_PAUSE))
