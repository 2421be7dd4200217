"""`${NAME}`, `${NAME:-default}` and `${file:path}` in config values. `$${` is a literal `${`.

Values are filled in after parsing, so that what a variable holds is never read as YAML.

A `${` that is not closed is an error, as is a key such as `operator_key` that is only a variable's name (`$NAME`,
`%NAME%`). Sections given in Python are not filled in.
"""

import os
import re
from pathlib import Path
from typing import Any

from agentreach.config.testing import placeholder
from agentreach.core import limits
from agentreach.core.model import Location

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([^{}]*)\})?")


class Variables:
    """Fills in the variable references of one config, and collects the values used and the mistakes found.

    Args:
        base: The folder that the paths of files start from.
        offline: Whether an unset variable or a missing file gets a placeholder, instead of being a mistake.
    """

    def __init__(self, base: Path, *, offline: bool = False) -> None:
        self._offline = offline
        self.placeholders: list[Location] = []
        self._base = base
        self.used: dict[str, str] = {}
        self.mistakes: list[tuple[Location, str]] = []

    def fill(self, value: Any, where: Location = ()) -> Any:
        """Returns `value` with every reference in it replaced. `where` is the value's location, for error messages."""
        if isinstance(value, str):
            return _REFERENCE.sub(lambda match: self._replaced(match, where), value)
        if isinstance(value, dict):
            return {key: self.fill(item, (*where, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, (*where, index)) for index, item in enumerate(value)]
        return value

    def file_of(self, name: str) -> Path | None:
        """Returns the path that a `file:` reference names, or None for an environment variable."""
        return self._base / Path(name[5:].strip()).expanduser() if name.startswith("file:") else None

    def _replaced(self, match: re.Match[str], where: Location) -> str:
        if match[0] == "${":
            self.mistakes.append((where, "a ${ is not closed, or holds a brace. Write ${NAME}, or $${ for the text ${"))
        return "${" if match[1] is None else self._read(match, where)

    def _read(self, match: re.Match[str], where: Location) -> str:
        name, has_default, default = match[1].strip().partition(":-")
        try:
            value = _text_of(file) if (file := self.file_of(name)) else os.environ[name]
        except KeyError:
            if self._offline and not has_default:
                return self._placeholder(name, match, where)
            if not has_default:
                self.mistakes.append((where, f"the environment variable {name} is not set"))
            return default
        except (OSError, ValueError, RuntimeError) as error:
            if self._offline and isinstance(error, FileNotFoundError):
                return self._placeholder(name, match, where)
            self.mistakes.append((where, f"cannot read {name[5:]}: {error}"))
            return ""
        # A CI system gives a secret that it withholds as an empty variable.
        if self._offline and not (value or has_default):
            return self._placeholder(name, match, where)
        self.used[name] = value
        return value or default

    def _placeholder(self, name: str, match: re.Match[str], where: Location) -> str:
        self.placeholders.append(where)
        return placeholder(name, where, match.string[: match.start()], match.string[match.end() :])


def _text_of(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as file:
        text = file.read(limits.REQUEST_BYTES + 1)
    if len(text) > limits.REQUEST_BYTES:
        raise ValueError(f"it is longer than {limits.REQUEST_BYTES:,} characters")
    return text.rstrip("\n")
