"""What counting one call costs, beside prometheus_client's own counter and histogram."""

import timeit

from prometheus_client import CollectorRegistry, Counter, Histogram

from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.telemetry.metrics import BOUNDS, Counters

ROUNDS = 200_000


def nanoseconds(work):
    return min(timeit.repeat(work, number=ROUNDS, repeat=5)) / ROUNDS * 1e9


def main():
    counters, call = Counters(None, lambda tool: False, lambda tool: None), Call(Caller(), "look", {}, resolved=True)
    row = ("id", 0.0, 12_000, None, None, "look", "ok", None, b"{}")
    registry = CollectorRegistry()
    calls = Counter("calls", "", ["tool", "status", "code"], registry=registry)
    durations = Histogram("seconds", "", ["tool"], registry=registry, buckets=[bound / 1e6 for bound in BOUNDS])

    def with_library():
        calls.labels("look", "ok", "").inc()
        durations.labels("look").observe(0.012)

    ours, theirs = nanoseconds(lambda: counters.count(call, row)), nanoseconds(with_library)
    print(f"Reach {ours:.0f} ns a call, prometheus_client {theirs:.0f} ns: {theirs / ours:.1f} times as much")


if __name__ == "__main__":
    main()
