"""Registers a server among the processes that share its store, and refuses a config that cannot be shared."""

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
