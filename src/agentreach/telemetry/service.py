"""Runs everything that observes calls without affecting them: metrics, logs, exports, the webhook and retention."""

import asyncio
import logging
import sys
from collections.abc import Callable

from cachetools import LRUCache

from agentreach.approvals.links import ApprovalLinks
from agentreach.audit.exports import exports_of
from agentreach.audit.follower import Follower
from agentreach.audit.retention import Retention
from agentreach.audit.stage import Audit
from agentreach.audit.webhook import Webhook, alert
from agentreach.config.settings import Settings
from agentreach.core.call import Call
from agentreach.core.clock import MINUTE
from agentreach.core.codec import JsonObject
from agentreach.core.secrets import Secrets
from agentreach.core.tool import Catalog, Tool
from agentreach.core.trace import TRACING_SDK
from agentreach.storage.database import Row
from agentreach.storage.store import Store
from agentreach.telemetry.metrics import Metrics
from agentreach.telemetry.setup import flush_spans
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

log = logging.getLogger("agentreach")
call_log = logging.getLogger("agentreach.calls")


class Observability:
    """Builds the observers that the settings ask for, and opens and closes them with the engine."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        secrets: Secrets,
        audit: Audit,
        catalog: Catalog,
        is_open: Callable[[Tool], bool],
        links: ApprovalLinks,
    ) -> None:
        self._clock = store.clock
        self._secrets = secrets
        self._metrics = Metrics(store, catalog, is_open, lambda tool: self.alert("breaker.open", tool.name, {}))
        self._webhook = Webhook(store, settings.webhook, links) if settings.webhook else None
        self._followers: list[Follower] = [*exports_of(settings.audit, store), *filter(None, [self._webhook])]
        days, readers = settings.audit.retention_days, ["figures", *(each.name for each in self._followers)]
        self.retention = Retention(store, days, readers) if days else None
        if not store.maintains:
            self._webhook, self._followers, self.retention = None, [], None
        self._told: LRUCache[str, bool] = LRUCache(1024)
        self._upkeep, self._alerts = Background(), Background()
        for receiver in (settings.webhook, *settings.audit.engines()):
            if receiver:
                receiver.hide_in(secrets)
        audit.watch(self._metrics.counters.count)
        audit.watch(_log_call)

    async def open(self) -> None:
        """Starts the exports, the webhook and retention."""
        for follower in self._followers:
            await follower.open()
        if self.retention:
            self._upkeep.spawn(self.retention.apply())
            self._upkeep.every(MINUTE, self._clock, self.retention.apply)

    async def metrics(self) -> bytes:
        """Returns the metrics in Prometheus' text format."""
        return await self._metrics.text(self._followers)

    async def open_breakers(self) -> list[str]:
        """Returns the names of the tools whose circuit breaker is open."""
        return await self._metrics.open_breakers()

    def alert(self, type: str, subject: str, detail: JsonObject) -> None:
        """Reports trouble with a tool to the log and the webhook, unless the same trouble was just reported."""
        said = {key: self._secrets.scrub(value) if isinstance(value, str) else value for key, value in detail.items()}
        event = alert(type, subject, said, self._clock.now())
        if event.id in self._told:
            return
        self._told[event.id] = True
        log.warning("%s: %s", type, subject, extra={"event": type, **event.data})
        if self._webhook:
            self._alerts.spawn(self._webhook.post(event))

    async def flush(self) -> None:
        """Sends now what the exports and the webhook would send within a second."""
        await self._alerts.drain()
        await asyncio.gather(*(follower.catch_up() for follower in self._followers))

    async def close(self) -> None:
        """Sends what is still waiting, and stops the background work."""
        await self._upkeep.close()
        await self._alerts.drain()
        await asyncio.gather(*(follower.close() for follower in self._followers))
        if TRACING_SDK in sys.modules:
            await run_in_thread(flush_spans)


def _log_call(call: Call, row: Row) -> None:
    if call_log.isEnabledFor(logging.DEBUG):
        trace_id, _, microseconds, agent, _, tool, status, code, *_ = row
        fields = {"trace_id": trace_id, "agent": agent, "tool": tool, "status": status, "code": code}
        call_log.debug(
            "%r: %s", tool, code or status, extra=fields | {"door": call.interface, "microseconds": microseconds}
        )
