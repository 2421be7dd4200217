"""Tracks which tools are offline, because their provider has missed heartbeats or their health probe fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from agentreach.core.clock import Clock
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.spec import Probe
from agentreach.core.tool import Tool
from agentreach.registry.catalogue import Alert
from agentreach.util.concurrency import Background

MISSED_HEARTBEATS = 3

_REPORT_SECONDS = 5

Prober = Callable[[Probe], Awaitable[int]]
"""A function that makes one probe request, and returns its HTTP status."""


class Provided(NamedTuple):
    """The provider that registered a tool, and the seconds between that provider's heartbeats."""

    provider: str
    heartbeat: float


class Health:
    """Runs health probes, checks heartbeats, and raises an alert when a tool goes offline."""

    def __init__(self, clock: Clock, prober: Prober, alert: Alert) -> None:
        self.provided: dict[str, Provided] = {}
        self.heard: dict[str, float] = {}
        self._clock = clock
        self._prober = prober
        self._alert = alert
        self._watched: list[Tool] = []
        self._offline: set[str] = set()
        self._probes: dict[Probe, asyncio.Task[None]] = {}
        self._failing: dict[Probe, str] = {}
        self._background = Background()

    @staticmethod
    def can_fail(tool: Tool) -> bool:
        """Returns whether the tool could ever be reported offline."""
        return tool.home == "api" or tool.spec.health is not None

    def fault(self, tool: Tool) -> str | None:
        """Returns the reason why the tool is offline, or None if it is online."""
        if tool.home == "api" and (provided := self.provided.get(tool.name)):
            silence = self._clock.now() - self.heard.get(tool.name, 0)
            if silence > MISSED_HEARTBEATS * provided.heartbeat:
                return f"its provider has missed {MISSED_HEARTBEATS} heartbeats"
        return self._failing.get(tool.spec.health) if tool.spec.health else None

    def watch(self, tools: Iterable[Tool]) -> None:
        """Starts the probes of these tools, and stops all other probes. Tools with equal probes share one."""
        self._watched = [tool for tool in tools if tool.spec.health or tool.name in self.provided]
        wanted = {tool.spec.health for tool in self._watched if tool.spec.health}
        for probe in self._probes.keys() - wanted:
            self._probes.pop(probe).cancel()
            self._failing.pop(probe, None)
        for probe in wanted - self._probes.keys():
            self._probes[probe] = self._background.spawn(self._repeat(probe))

    def open(self) -> None:
        """Starts checking periodically for tools that have gone offline."""
        self._background.every(_REPORT_SECONDS, self._clock, self._report)

    async def close(self) -> None:
        """Stops the probes and the periodic check."""
        await self._background.close()

    async def _report(self) -> None:
        faults = {tool.name: fault for tool in self._watched if (fault := self.fault(tool))}
        for name in faults.keys() - self._offline:
            self._alert("tool.offline", name, {"reason": faults[name]})
        self._offline = set(faults)

    async def _repeat(self, probe: Probe) -> None:
        failures = 0
        while True:
            failure = await self._try(probe)
            failures = failures + 1 if failure else 0
            if failures >= probe.failures:
                self._failing[probe] = f"its health probe {failure}"
            else:
                self._failing.pop(probe, None)
            await self._clock.sleep(probe.every)

    async def _try(self, probe: Probe) -> str | None:
        try:
            async with asyncio.timeout(probe.timeout):
                status = await self._prober(probe)
        except (CallError, ConfigError, ValueError, TimeoutError):
            return "gets no answer"
        return None if 200 <= status < 300 else f"gets HTTP {status}"
