"""Names the metrics, and writes them in Prometheus' text format."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from agentreach.core.errors import ErrorCode
from agentreach.telemetry import metrics

_COUNTERS = {
    metrics.RETRIES: ("reach_retries_total", "Attempts after a call's first."),
    metrics.TOKENS_SAVED: ("reach_tokens_saved_total", "Tokens of results that views kept out of the context."),
    metrics.BREAKER_OPENINGS: ("reach_breaker_openings_total", "Times that the tool's breaker opened."),
}


@dataclass(eq=False)
class Scrape:
    """A prometheus_client collector that holds the values of one scrape."""

    counts: Mapping[str, list[int]]
    tools: int
    offline: list[str]
    approvals: int | None
    """The number of pending approvals, or None while the store cannot be read."""
    backlogs: Mapping[str, int]

    def text(self) -> bytes:
        """Returns the metrics in Prometheus' text format."""
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        """Yields each metric family. prometheus_client calls this method."""
        yield self._calls()
        yield self._durations()
        for index, (name, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(name, meaning, labels=["tool"])
            for tool, numbers in self.counts.items():
                counter.add_metric([tool], numbers[index])
            yield counter
        breakers = ((tool, min(numbers[metrics.BREAKER_OPEN], 1)) for tool, numbers in self.counts.items())
        yield _gauge("reach_breaker_open", "1 while the tool's breaker is open in any worker.", "tool", breakers)
        named = ((tool, 1) for tool in self.offline[: metrics.MOST_TOOLS])
        yield _gauge("reach_tool_offline", "1 for each tool that is offline.", "tool", named)
        states = {"online": self.tools - len(self.offline), "offline": len(self.offline)}
        yield _gauge("reach_tools", "Enabled tools.", "state", states.items())
        yield _gauge("reach_backlog", "Records or events not yet sent.", "destination", self.backlogs.items())
        yield GaugeMetricFamily("reach_approvals_pending", "Calls that wait for a decision.", self.approvals)
        yield GaugeMetricFamily("reach_store_up", "1 while the store can be read.", self.approvals is not None)

    def _calls(self) -> Metric:
        calls = CounterMetricFamily("reach_calls_total", "Calls, refused ones too.", labels=["tool", "status", "code"])
        for tool, numbers in self.counts.items():
            for ending, count in zip(metrics.ENDINGS, numbers[metrics.FIRST_ENDING :], strict=True):
                if count:
                    calls.add_metric(
                        [tool, *(("error", ending) if ending in get_args(ErrorCode) else (ending, ""))], count
                    )
        return calls

    def _durations(self) -> Metric:
        durations = HistogramMetricFamily("reach_call_duration_seconds", "A call's time in Reach.", labels=["tool"])
        bounds = [*(str(bound / 1e6) for bound in metrics.BOUNDS), "+Inf"]
        for tool, numbers in self.counts.items():
            buckets = list(zip(bounds, accumulate(numbers), strict=False))
            durations.add_metric([tool], buckets, numbers[metrics.MICROSECONDS] / 1e6)
        return durations


def _gauge(name: str, meaning: str, label: str, values: Iterable[tuple[str, int]]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values:
        gauge.add_metric([key], value)
    return gauge
