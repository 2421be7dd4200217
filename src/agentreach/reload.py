"""Applies edits to reach.yaml and to the files that it reads. After an invalid edit, the last good config serves.

These sections change live: `tools`, `sources`, `credentials`, `services`, `agents`, `roles`, `operator_key`,
`operators`, `providers`, `jwt` and `mask`. A change to any other is reported as needing a restart. A source restarts
only if its adapter's settings or its credential changed, and the old one is closed once its calls have ended. A changed
`${file:…}` value, such as a rotated key, counts as an edit. A Python or OpenAPI file is read when its source restarts.

An invalid edit is logged with its line, and listed in `problems` of `GET /v1/admin/tools`.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agentreach.config import load
from agentreach.config.load import Config, secrets_of
from agentreach.config.variables import Variables
from agentreach.core.clock import Clock
from agentreach.core.errors import ConfigError, StoreError
from agentreach.registry.registry import Registry
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

log = logging.getLogger("agentreach")

LIVE = frozenset(
    {"tools", "sources", "credentials", "services", "agents", "roles", "mask"}
    | {"operator_key", "operators", "providers", "jwt"}
)
"""The sections that change without a restart."""

_POLL_SECONDS = 0.2

_Stamp = tuple[float, int, int]
_State = tuple[_Stamp | None, Mapping[str, str]]


class Reloader:
    """Watches the config file, and applies each valid edit whole.

    Args:
        registry: The registry, which holds the running config and rebuilds the tools.
        check: Raises ConfigError for a config that the other parts cannot take.
        commit: Hands an accepted config to the other parts.
    """

    def __init__(self, registry: Registry, check: Callable[[Config], None], commit: Callable[[Config], None]) -> None:
        self._registry = registry
        self._check = check
        self._commit = commit
        config = registry.builder.config
        self._file = config.origin.file and config.origin.base / config.origin.file.name
        self._seen: _State | None = None
        self._read: _State | None = None
        self._background = Background()

    async def open(self) -> None:
        """Starts watching, if the config came from a file."""
        if self._file:
            config, stamp = self._registry.builder.config, await run_in_thread(_stamp, self._file)
            self._read = (stamp, config.variables) if stamp and stamp[0] == config.written else None
            # Editors live in real time, whatever this process's clock says.
            self._background.every(_POLL_SECONDS, Clock(), partial(self._poll, self._file))

    async def close(self) -> None:
        """Stops watching."""
        await self._background.close()

    async def reload(self) -> None:
        """Reads the file again, and applies the sections in `LIVE`. A change to any other section is reported.

        Raises:
            ConfigError: If the file is invalid. Nothing has then changed.
        """
        if not self._file:
            raise ConfigError("This Reach was not made from a file, so there is nothing to reload.")
        registry, running = self._registry, self._registry.builder.config
        try:
            config = await run_in_thread(
                partial(load.from_file, self._file, running.overrides, offline=running.offline)
            )
            if running.origin.lines and not config.origin.lines:
                raise ConfigError(f"{self._file}: the file is empty")
            secrets_of(config, registry.builder.environment.secrets)
            fixed = {name: value for name, value in running.settings if name not in LIVE}
            waiting = [name for name, value in fixed.items() if value != getattr(config.settings, name)]
            config = replace(config, settings=config.settings.model_copy(update=fixed))
            self._check(config)
            await registry.configure(config, lambda: self._commit(config))
        except ConfigError as error:
            self._report([f"The edit was not applied, and the last good config serves: {error}"])
            raise
        self._report([f"{self._file}: the change to `{name}` needs a restart" for name in waiting])

    async def _poll(self, file: Path) -> None:
        """Reloads once two polls in a row see the same edit, because a half-written file may be a valid config."""
        before, self._seen = self._seen, await run_in_thread(_state, file, self._registry.builder.config)
        if before == self._seen != self._read:
            self._read = before
            try:
                with suppress(ConfigError):
                    await self.reload()
            except StoreError as error:
                self._read = None
                self._report([f"The edit is not wholly applied yet: {error}"])

    def _report(self, found: list[str]) -> None:
        """Replaces the config problems that the registry shows, and logs those that are new."""
        problems = list(map(self._registry.builder.environment.secrets.scrub, found))
        for problem in set(problems) - set(self._registry.config_problems):
            log.warning(problem)
        self._registry.config_problems = problems


def _state(file: Path, config: Config) -> _State:
    """Returns the file's stamp and the present values of its variables, which together reveal any edit."""
    variables = Variables(config.origin.base)
    for name in config.variables:
        with suppress(OSError):
            # A pipe can be read only once.
            if (named := variables.file_of(name)) and named.is_file():
                variables.fill(f"${{{name}}}")
    return _stamp(file), {**config.variables, **variables.used}


def _stamp(file: Path) -> _Stamp | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime, status.st_size, status.st_ino
