"""How a process tells the others on its store that something changed."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.storage.database import Database

log = logging.getLogger("agentreach")


class Signals:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: dict[str, list[Callable[[], Awaitable[object]]]] = defaultdict(list)
        self._seen: dict[str, int] = {}

    def listen(self, topic: str, changed: Callable[[], Awaitable[object]]) -> None:
        """`changed` runs soon after any process signals `topic`, and again if it fails. It must be quick."""
        self._listeners[topic].append(changed)

    def signal(self, topic: str) -> Statement:
        """To be committed together with the change."""
        return "INSERT INTO signals VALUES (?, 1) ON CONFLICT (topic) DO UPDATE SET serial = signals.serial + 1", (
            topic,
        )

    async def follow(self) -> None:
        while True:
            await self._database.signalled()
            with suppress(StoreError):
                await self.poll()

    async def poll(self) -> None:
        for topic, serial in await self._database.read("SELECT topic, serial FROM signals"):
            if self._seen.get(topic) != serial:
                try:
                    for changed in self._listeners[topic]:
                        await changed()
                except Exception as error:
                    log.error("A change of %s could not be followed: %s", topic, error)
                else:
                    self._seen[topic] = serial
