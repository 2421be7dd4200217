"""Imports of what may not be installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentreach.core.errors import ConfigError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into the command that fixes it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs the '{extra}' extra, since {error.name} is not installed. "
            f'In the Agent-Reach checkout, run: pip install ".[{extra}]"'
        ) from error
