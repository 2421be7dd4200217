"""Tracks where settings came from, so that an error can name the file and line of a mistake."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from agentreach.core.errors import ConfigError
from agentreach.core.model import Location, mistakes


class Misplaced(ConfigError):
    """A config error with the path of the mistake, relative to the value that is being read."""

    def __init__(self, message: str, *where: str | int) -> None:
        super().__init__(message)
        self.where = where


@dataclass(frozen=True)
class Origin:
    """The file that settings came from, and the line of each key in that file."""

    base: Path = field(default_factory=Path.cwd)
    """The folder that relative paths start from."""
    file: Path | None = None
    lines: dict[Location, int] = field(default_factory=dict)

    def error(self, found: Iterable[tuple[Location, str]]) -> ConfigError:
        """Returns one `ConfigError` that lists each mistake with its location."""
        return ConfigError("\n".join(dict.fromkeys(self._describe(where, message) for where, message in found)))

    @contextmanager
    def at(self, *where: str | int) -> Iterator[None]:
        """Adds the file, the line and the path `where` to any config or validation error that the block raises."""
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
