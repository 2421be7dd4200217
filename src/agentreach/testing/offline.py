"""Opens a production config for a test."""

import os
from pathlib import Path
from typing import Any

from agentreach.config import load
from agentreach.core.clock import Clock
from agentreach.reach import Reach


def in_memory(
    path: str | os.PathLike[str] = "reach.yaml", *, offline: bool = True, clock: Clock | None = None, **sections: Any
) -> Reach:
    """Makes a Reach with a config file's tools and policy, and an empty store in memory.

    It uses no Redis, and sends nothing to the config's webhook or audit exports.

    Args:
        path: The config file.
        offline: Whether unset variables are allowed, and a call with no mock or recorded answer is an error. With
            False, or while a recording is being made, such a call reaches its back end.
        clock: The source of time.
        **sections: Sections that replace those of the file, such as `overrides` and `recording`.

    Raises:
        ConfigError: If the file is missing or invalid.
    """
    return Reach(config_for_tests(path, offline=offline, **sections), clock=clock)


def config_for_tests(
    path: str | os.PathLike[str] = "reach.yaml", *, offline: bool = True, **sections: Any
) -> load.Config:
    """Loads the config that `in_memory` opens."""
    isolated: dict[str, Any] = {"store": "memory", "secret_key": None, "redis": None, "webhook": None, "audit": {}}
    config = load.from_file(Path(path), isolated | sections, offline=offline)
    if config.settings.recording and config.settings.recording.mode == "record":
        return load.from_file(Path(path), isolated | sections)
    return config
