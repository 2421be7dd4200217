"""Lists and objects written into a path, query, header or form, in the styles that OpenAPI names."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentreach.adapters.http.urls import escaped
from agentreach.adapters.values import as_text
from agentreach.core.codec import Json

Escape = Callable[[Json], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


class Style(NamedTuple):
    name: str = "form"
    explode: bool = True

    def pairs(self, name: str, value: Json, escape: Escape = escaped) -> Iterator[tuple[str, str]]:
        """For a query, form or cookie. Null has no spelling there, and is left out."""
        if value is None:
            return
        if self.name == "deepObject" or not isinstance(value, list | dict):
            yield from _bracketed(name, value, escape)
        elif self.explode and isinstance(value, list):
            yield from ((escape(name), escape(item)) for item in value if item is not None)
        elif self.explode and isinstance(value, dict):
            for key, item in value.items():
                yield from (Style() if isinstance(item, list) else DEEP).pairs(key, item, escape)
        else:
            delimiter = escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
            yield escape(name), delimiter.join(self._parts(value, escape))

    def text(self, name: str, value: Json, escape: Escape = escaped) -> str:
        """For a path or header."""
        parts = self._parts(value, escape)
        if self.name == "label":
            return "." + ("." if self.explode else ",").join(parts)
        if self.name != "matrix":
            return (escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ",").join(parts)
        if self.explode and isinstance(value, dict):
            return "".join(f";{part}" for part in parts)
        values = parts if self.explode else [",".join(parts)]
        return "".join(f";{escape(name)}={part}" if part else f";{escape(name)}" for part in values)

    def _parts(self, value: Json, escape: Escape) -> list[str]:
        if isinstance(value, dict):
            pairs = [(escape(key), escape(item)) for key, item in value.items() if item is not None]
            return ["=".join(pair) for pair in pairs] if self.explode else [part for pair in pairs for part in pair]
        return [escape(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


DEEP = Style("deepObject")


def _bracketed(name: str, value: Json, escape: Escape) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{as_text(key)}]", item, escape)
    elif value is not None:
        yield escape(name), escape(value)


def plain_pairs(name: str, value: Json, escape: Escape = escaped) -> Iterator[tuple[str, str]]:
    """Where no style is declared: a list repeats its name, and an object keeps its own, as in `filter[city]`."""
    nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(i, dict | list) for i in value))
    return (DEEP if nested else Style()).pairs(name, value, escape)
