"""One parameter of an operation, and how its value is written."""

from collections.abc import Iterator
from typing import NamedTuple, Self
from urllib.parse import quote

from agentreach.adapters.http.styles import Escape, Style
from agentreach.adapters.http.urls import escaped
from agentreach.adapters.openapi.documents import Unsupported
from agentreach.adapters.openapi.keywords import mapping
from agentreach.adapters.values import as_json, as_text
from agentreach.core.codec import Json, JsonObject

_DEFAULT_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}


class Parameter(NamedTuple):
    name: str
    place: str
    style: Style
    escape: Escape
    is_json: bool

    @classmethod
    def of(cls, given: JsonObject) -> Self:
        place = given.get("in")
        if place not in _DEFAULT_STYLES or given.get("name") is None:
            raise Unsupported(
                f"the parameter '{given.get('name')}' needs a name, and `in`: {', '.join(_DEFAULT_STYLES)}"
            )
        reserved = place == "query" and given.get("allowReserved") is True
        escape = as_text if place == "header" else _keeping_reserved if reserved else escaped
        is_json = "json" in next(iter(mapping(given.get("content"))), "")
        return cls(str(given["name"]), place, style_of(given, _DEFAULT_STYLES[place]), escape, is_json)

    def text(self, value: Json) -> str:
        return self.style.text(self.name, self._spelled(value), self.escape)

    def pairs(self, value: Json) -> Iterator[tuple[str, str]]:
        return self.style.pairs(self.name, self._spelled(value), self.escape)

    def _spelled(self, value: Json) -> Json:
        return as_json(value).decode() if self.is_json else value


def style_of(given: JsonObject, default: str = "form") -> Style:
    name = str(given.get("style") or default)
    return Style(name, bool(given.get("explode", name == "form")))


def schema_of(given: JsonObject) -> Json:
    content = next(iter(mapping(given.get("content")).values()), given)
    # Some descriptions keep the Swagger way, with the type on the parameter itself.
    schema = mapping(content).get("schema", {key: given[key] for key in ("type", "enum", "items") if key in given})
    # The parameter's own example shows what form a date takes, as the schema's does.
    examples = [given.get("example"), *(mapping(each).get("value") for each in mapping(given.get("examples")).values())]
    example = next((each for each in examples if isinstance(each, str)), None)
    return {**schema, "example": example} if example and mapping(schema).get("format") else schema


def _keeping_reserved(value: Json) -> str:
    """`&`, `=`, `+` and `#` are still escaped, or a value could become another parameter."""
    return quote(as_text(value), safe=":/?@!$'()*,;[]")
