"""Which of a source's `overrides` apply to each of its tools."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from agentreach.core.model import suggest
from agentreach.core.spec import ToolSettings
from agentreach.text.spelling import is_glob, is_typo

_GUARDS = {"enabled", "effect", "confirm", "approver", "agent", "rate", "mask", "keep", "drop", "mock"}
"""The settings without which a tool does or shows more than the operator meant."""


class Overrides:
    """A source's overrides, matched against one listing of its tools."""

    def __init__(
        self, entries: Mapping[str, ToolSettings], offered: Sequence[str], listed_as: Callable[[str], Sequence[str]]
    ) -> None:
        """Finds the entries that match no tool.

        Args:
            entries: The settings, by a tool's name or a glob.
            offered: The source's own names for its tools.
            listed_as: Gives the names that Reach lists one of those under.
        """
        self._entries = entries
        self._offered = offered
        self._listed_as = listed_as
        self._unmatched = [
            pattern for pattern in entries if pattern != "*" and not any(self._matches(n, pattern) for n in offered)
        ]

    def settings(self, name: str) -> dict[str, Any]:
        """Gives the settings for one tool. An exact name wins over a glob."""
        return {key: getattr(self._entries[pattern], key) for key, pattern in self._origins(name).items()}

    def broad(self, name: str) -> frozenset[str]:
        """Gives the settings that reach one tool through a glob."""
        return frozenset(key for key, pattern in self._origins(name).items() if is_glob(pattern))

    def missed(self, name: str) -> tuple[str, ...]:
        """Describes the entries with guards that match no tool, and were probably meant for this one."""
        names = (name, *self._listed_as(name))
        return tuple(
            f"the override '{pattern}' matches no tool. Did it mean '{name}'?"
            for pattern in self._unmatched
            if self._entries[pattern].model_fields_set & _GUARDS and any(_resembles(each, pattern) for each in names)
        )

    def problems(self) -> Iterator[str]:
        """Describes every entry that matches no tool."""
        for pattern in self._unmatched:
            yield f"the override '{pattern}' matches no tool. {suggest(pattern, self._offered)}"

    def _origins(self, name: str) -> dict[str, str]:
        ordered = sorted(self._entries, key=lambda pattern: (pattern != "*", "*" not in pattern))
        matching = (pattern for pattern in ordered if self._matches(name, pattern))
        return {key: pattern for pattern in matching for key in self._entries[pattern].model_fields_set}

    def _matches(self, name: str, pattern: str) -> bool:
        return fnmatchcase(name, pattern) or pattern in self._listed_as(name)


def _resembles(name: str, pattern: str) -> bool:
    if not is_glob(pattern):
        return is_typo(name, pattern)
    separators = str.maketrans("", "", "_-.")
    return fnmatchcase(name.lower().translate(separators), pattern.lower().translate(separators))
