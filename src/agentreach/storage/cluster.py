"""How the processes that share a store know of each other, and tell each other that something changed.

While PostgreSQL is down, calls are refused with `internal` and do not run. A call in flight gets `internal`, with
`executed` saying whether it ran. A server that stops answering is noticed within 10 s. A commit whose answer is lost is
not sent again: a repeat of the write gets the stored outcome, or is treated as a repeat of an unknown one.

While Redis is down, calls to back ends are refused with `internal` and do not run. A server that stops answering is
noticed within 4 s. If Redis comes back empty, rate limits and breakers count from zero and a warning is logged, so run
it with `appendonly yes`.

A second after PostgreSQL sees a replica's connection end, others may close its writes in flight as `outcome_unknown`,
and its slots come free within 5 s. A replica that is cut off for longer than that is treated as dead. None of its
writes runs again, and it records their real outcomes if it is back by the time they end.

The first replica to start creates or migrates the tables. Each process opens up to five connections to PostgreSQL and
one to Redis. It relies on session locks and `LISTEN`, so Reach refuses to start behind a pooler in transaction mode.
Both servers must be reachable at start, and after that replicas reconnect by themselves.

`rediss://` is verified TLS to Redis. `redis://` is in the clear: it carries its password and the names of agents,
sessions and tools, and no argument or result.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from agentreach.core.call import Statement
from agentreach.core.errors import ConfigError, StoreError
from agentreach.storage.database import Database

if TYPE_CHECKING:
    from agentreach.storage.store import Store


log = logging.getLogger("agentreach")

_TOPIC = "peers"


class _Peer(NamedTuple):
    process: str
    serving: int
    redis: int


class Peers:
    """Tracks the processes that run calls on one store, so that none multiplies a limit or splits state unnoticed."""

    def __init__(self, store: "Store") -> None:
        self.count = 1
        """The number of processes, including this process, that share back ends without Redis to count for them."""
        self.divided = False
        """Whether this is one of several servers or workers, among which any caller's requests are spread."""
        self._store = store
        self._database = store.database
        self._fewest = 1
        self._row: _Peer | None = None
        store.signals.listen(_TOPIC, self._recount)

    async def join(self, *, serving: bool = False, workers: int = 1) -> int:
        """Registers this process, and returns the number of other servers.

        Args:
            serving: Whether this process is a server.
            workers: How many worker processes this server runs.

        Raises:
            ConfigError: This is a server, and it differs from another server in whether it uses Redis.
        """
        redis = int(self._store.redis is not None)
        self._row, self._fewest = _Peer(self._database.process, int(serving), redis), workers
        await self._announce()
        await self.remove_dead()
        servers = [peer for peer in await self._recount() if peer.serving]
        if any(server.redis != redis for server in servers):
            clash = (
                f"Another server on this store runs {'without' if redis else 'with'} `redis`, so each would allow the "
                "whole of every limit. Give them all the same `redis`, or stop the other first."
            )
            if serving:
                raise ConfigError(clash)
            log.warning(clash)
        return len(servers)

    async def remove_dead(self) -> None:
        """Deletes the rows of the processes that have died."""
        others = [peer.process for peer in await self._recount()]
        for process, alive in zip(others, await asyncio.gather(*map(self._database.alive, others)), strict=True):
            if not alive:
                await self._forget(process)

    async def leave(self) -> None:
        """Deletes this process's row."""
        if self._row:
            self._row = None
            await self._forget(self._database.process)

    async def _recount(self) -> list[_Peer]:
        """Updates `count` and `divided` from the table, and returns the other processes."""
        if (own := self._row) is None:
            return []
        peers = [_Peer(*row) for row in await self._database.read("SELECT * FROM peers")]
        others = [peer for peer in peers if peer.process != self._database.process]
        if others == peers:  # Another process deleted this one's row while it was cut off.
            await self._announce()
        self.count = max(self._fewest, 1 + sum(not peer.redis for peer in others))
        self.divided = bool(own.serving) and (self._fewest > 1 or any(peer.serving for peer in others))
        return others

    async def _announce(self) -> None:
        if self._row:
            upsert = "INSERT INTO peers VALUES (?, ?, ?) ON CONFLICT (process) DO UPDATE SET serving = excluded.serving"
            await self._database.write((upsert, self._row), self._store.signals.signal(_TOPIC))

    async def _forget(self, process: str) -> None:
        await self._database.write(
            ("DELETE FROM peers WHERE process = ?", (process,)), self._store.signals.signal(_TOPIC)
        )


class Signals:
    """Notifies every process on the store of a change, by raising a counter for the change's topic."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: dict[str, list[Callable[[], Awaitable[object]]]] = defaultdict(list)
        self._seen: dict[str, int] = {}

    def listen(self, topic: str, changed: Callable[[], Awaitable[object]]) -> None:
        """Has `changed` called soon after any process signals `topic`, and again if it fails. It must be quick."""
        self._listeners[topic].append(changed)

    def signal(self, topic: str) -> Statement:
        """Returns the statement that signals `topic`. Commit the statement together with the change."""
        return "INSERT INTO signals VALUES (?, 1) ON CONFLICT (topic) DO UPDATE SET serial = signals.serial + 1", (
            topic,
        )

    async def follow(self) -> None:
        """Polls whenever the database reports a possible signal, until cancelled."""
        while True:
            await self._database.signalled()
            with suppress(StoreError):
                await self.poll()

    async def poll(self) -> None:
        """Calls the listeners of each topic whose counter has changed."""
        for topic, serial in await self._database.read("SELECT topic, serial FROM signals"):
            if self._seen.get(topic) != serial:
                try:
                    for changed in self._listeners[topic]:
                        await changed()
                except Exception as error:
                    log.error("A change of %s could not be followed: %s", topic, error)
                else:
                    self._seen[topic] = serial
