"""Finds the tools that a request names, as in "use getTask and then updateTask"."""

import re
from collections import defaultdict
from collections.abc import Sequence

from agentreach.core.identifiers import split_identifier
from agentreach.core.tool import Tool

_ASCII_NAME = re.compile(r"[\w.-]*\w", re.ASCII)
_ANY_NAME = re.compile(r"[\w.-]*\w")
_QUOTES = "`'\""


def own_name(tool: Tool) -> str:
    """Returns a tool's name without its source's prefix."""
    return tool.name.removeprefix(f"{tool.source}_") if tool.source else tool.name


class Names:
    """Every tool's name, wire name and name without its source's prefix. Case is ignored.

    Args:
        tools: The tools. A tool's position is its row.
    """

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._rows: dict[str, list[int]] = defaultdict(list)
        self._compounds: set[str] = set()
        """The names in camel case, as they are written."""
        for row, tool in enumerate(tools):
            for name in {tool.name, tool.wire_name, own_name(tool)}:
                self._rows[name.casefold()].append(row)
                if name.isalnum() and len(split_identifier(name)) > 1:
                    self._compounds.add(name)

    def mentioned(self, text: str) -> list[int]:
        """Returns the rows of the tools that a text names.

        A name that reads as a plain word, such as `search` or `endgame` for `endGame`, counts only in quotes or in a
        text that is a list of names.
        """
        # Chinese puts no spaces around an English name.
        words = _ASCII_NAME.findall(text) if text.isascii() else _ANY_NAME.findall(text)
        is_list = all(word.casefold() in self._rows or word in ("and", "or") for word in words)
        if not text.isascii():
            words += _ASCII_NAME.findall(text)
        return [
            row
            for word in dict.fromkeys(words)
            for row in self._rows.get(word.casefold(), ())
            if is_list
            or not word.isalnum()
            or word in self._compounds
            or any(f"{mark}{word}{mark}" in text for mark in _QUOTES)
        ]
