"""Registers a server among the processes that share its store, and refuses a config that cannot be shared.

Shared slots are given in order of arrival. Without Redis, rate limits and a tool's own `concurrency` are counted in the
store, the default of 20 calls for each back end is divided among the processes, and each process has its own breakers.
Loop detection is always per process. Without Redis, the processes that count are the servers on the store and, on
PostgreSQL, programs that embed Reach. Calls already in flight when another process joins finish under the earlier
division.

These set-ups are refused at start:

- `--workers` with `store: memory`, since each worker would have its own sessions, approvals and limits.
- `--workers`, or a second server, with an MCP source that has `isolate`, since a session would reach a different copy
  of its state in each process. Such a source is also refused when an edit or the admin API adds it.
- A server with `redis` and one without, on one store, since each would allow the whole of every limit.
- A new PostgreSQL store with no `secret_key`, since the key would be kept beside the data.
- A `secret_key` other than the store's, since nothing stored could be read.
"""

from collections.abc import Mapping

from agentreach.config.settings import Settings, SourceEntry
from agentreach.core.errors import ConfigError
from agentreach.reach import Reach
from agentreach.registry.isolation import split_by_processes


async def join_servers(reach: Reach, workers: int) -> None:
    """Registers an open engine as a server. `workers` is the number of processes that share its socket."""
    await reach.engine.store.peers.join(serving=True, workers=workers)
    if reach.engine.store.peers.divided:
        sources = {name: feed.entry for name, feed in reach.engine.registry.feeds.items()}
        _check_sources(sources, "Several processes would serve this store")


def check_divisible(settings: Settings, why: str) -> None:
    """Refuses a config whose state would be split among several processes."""
    if settings.store == "memory":
        raise ConfigError(
            f"{why}, and with `store: memory` each process would have its own sessions, approvals and rate limits. "
            "Use a SQLite file or PostgreSQL."
        )
    _check_sources(settings.sources, why)


def _check_sources(sources: Mapping[str, SourceEntry], why: str) -> None:
    for name, source in sources.items():
        if split := split_by_processes(source):
            raise ConfigError(f"{why}, and the source '{name}' {split}")
