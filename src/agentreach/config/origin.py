"""Where settings came from, so that a mistake can be pointed at."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from agentreach.core.errors import ConfigError
from agentreach.core.model import Location, mistakes


class Misplaced(ConfigError):
    """A mistake at a place below the value being read."""

    def __init__(self, message: str, *where: str | int) -> None:
        super().__init__(message)
        self.where = where


@dataclass(frozen=True)
class Origin:
    base: Path = field(default_factory=Path.cwd)
    """The folder that relative paths start from."""
    file: Path | None = None
    lines: dict[Location, int] = field(default_factory=dict)

    def error(self, found: Iterable[tuple[Location, str]]) -> ConfigError:
        return ConfigError("\n".join(dict.fromkeys(self._describe(where, message) for where, message in found)))

    @contextmanager
    def at(self, *where: str | int) -> Iterator[None]:
        """Gives the mistakes raised inside their file and line."""
        try:
            yield
        except ValidationError as error:
            raise self.error(((*where, *below), message) for below, message in mistakes(error)) from None
        except ConfigError as error:
            raise self.error([((*where, *getattr(error, "where", ())), str(error))]) from None

    def _describe(self, where: Location, message: str) -> str:
        # Pydantic puts the name of a union's member into a location; no such name is a key.
        keys = [part for part in where if "[" not in str(part)]
        text = f"{'.'.join(map(str, keys))}: {message}" if keys else message
        if not self.file:
            return text
        known = (self.lines.get(tuple(keys[:length])) for length in range(len(keys), 0, -1))
        return f"{self.file}:{next(filter(None, known), 1)}: {text}"
