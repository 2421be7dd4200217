"""The state and log of each source, as each process last reported them."""

import msgspec
from msgspec import Struct

from agentreach.core.clock import DAY
from agentreach.core.source_status import SourceState
from agentreach.storage.store import Store

RESTART_TOPIC = "source restart"
LIFETIME = 2 * DAY


class SourceReport(Struct):
    """One source in one process. Secrets are hidden in `reason` and `log`."""

    name: str
    state: SourceState
    reason: str | None
    tools: int
    log: str


class SourceStatusTable:
    """Keeps the reports, which outlast their process so that a failure can be read afterwards."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("source_status")

    async def put(self, reports: list[SourceReport]) -> None:
        """Replaces this process's reports on these sources."""
        upsert = (
            "INSERT INTO source_status VALUES (?, ?, ?, 0, ?) ON CONFLICT (process, source) "
            "DO UPDATE SET report = excluded.report, expires = excluded.expires"
        )
        process, seal, expires = self._database.process, self._store.vault.seal, self._store.clock.now() + LIFETIME
        await self._database.write(
            *((upsert, (process, each.name, seal(msgspec.to_builtins(each)), expires)) for each in reports)
        )

    async def of(self, source: str) -> list[tuple[SourceReport, bool]]:
        """Returns the reports on a source, newest first, each with whether its process still runs."""
        newest = (
            "SELECT process, report FROM source_status WHERE source = ? AND expires > ? ORDER BY expires DESC LIMIT 50"
        )
        return [
            (msgspec.convert(self._store.vault.open(report), SourceReport), await self._database.alive(process))
            for process, report in await self._database.read(newest, source, self._store.clock.now())
        ]

    async def request_restart(self, source: str) -> None:
        """Asks the other processes to restart a source."""
        mark = "UPDATE source_status SET restart = 1 WHERE source = ? AND process != ?"
        await self._database.write((mark, (source, self._database.process)), self._store.signals.signal(RESTART_TOPIC))

    async def take_restarts(self) -> list[str]:
        """Returns the sources that this process has been asked to restart, and clears the requests."""
        take = "UPDATE source_status SET restart = 0 WHERE process = ? AND restart = 1 RETURNING source"
        return [source for (source,) in await self._database.change(take, self._database.process)]
