"""Describes the slots of a tool: the arguments, at any depth, that a sentence can fill."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from agentreach.core import json_schema as schemas
from agentreach.core.codec import Json, JsonObject
from agentreach.text.words import spaced
from agentreach.util.schema_outline import plain

Path = tuple[str, ...]


_DEEPEST = 4
_MOST = 100
_BOUNDS = frozenset({"pattern", "minLength", "maxLength", "minimum", "maximum"})
_FORMATS = {"uri": "url", "uuid": "id", "ipv4": "id", "hostname": "id", "amount": "number"} | {
    name: name for name in ("date", "date-time", "time", "email", "phone", "url")
}
_KINDS_BY_NAME = {
    "id": r"\b(?<!phone )(?<!mobile )(ids?|uuid|sku|code|number|no|ref|version|isbn|key)$|(编号|单号|代码|编码)$",
    "email": r"\be?mails?( address(es)?)?$|邮箱",
    "phone": r"\b(phone|mobile|tel|telephone)( number)?$|电话|手机",
    "url": r"\b(urls?|uri|link|website)$|网址",
    "date-time": r"\b(date ?time|timestamp)$",
    "date": r"\b(dates?|day|birthday|deadline)$|^date\b(?! range)|日期",
    "time": r"\btime$",
    "path": r"\b(path|file|file ?name|folder|directory|dir)$|路径",
    "place": r"\b(city|location|country|region|state|destination|origin|place|area)( name)?$|城市|地点",
    "prose": r"^(message|text|body|content|reason|comment|note|description)$",
    "query": r"^(q|query|keywords?|topic|search( \w+)?)$|关键词",
}
_KINDS_BY_DESCRIPTION = {
    "date": r"yyyy-mm-dd(?![ t]hh)",
    "email": r"e-?mail address|邮箱",
    "phone": r"(phone|mobile) number|手机号|电话号",
    "id": r"identifier|(?<![a-z])id(?![a-z])|编号|单号|标识",
}


@dataclass(frozen=True, eq=False)
class Slot:
    """One argument that a sentence can fill."""

    path: Path
    schema: JsonObject
    """The schema of one value, even where the argument is a list of values."""
    description: str
    required: bool
    many: bool

    @cached_property
    def name(self) -> str:
        """The argument's name, as words in lower case."""
        return spaced(self.path[-1]).lower()

    @cached_property
    def kind(self) -> str | None:
        """The kind of value that the slot takes, such as `date` or `id`, or None if no rule can fill the slot."""
        declared = self.schema.get("type", "string")
        if "enum" in self.schema:
            return "enum"
        if declared != "string":
            return {"integer": "number", "number": "number", "boolean": "boolean"}.get(declared)
        if kind := _FORMATS.get(self.schema.get("format", "")):
            return kind
        for text, kinds in ((self.name, _KINDS_BY_NAME), (self.description.lower(), _KINDS_BY_DESCRIPTION)):
            if kind := next((kind for kind, sign in kinds.items() if re.search(sign, text)), None):
                return kind
        return "text"

    def holding(self, value: Json) -> JsonObject:
        """Returns arguments that have `value` in this slot."""
        for name in reversed(self.path[1:]):
            value = {name: value}
        return {self.path[0]: value}

    def admits(self, value: Json) -> bool:
        """Returns whether a value meets the slot's pattern and bounds."""
        try:
            return self._validator.is_valid(value)
        except schemas.InvalidSchema:
            # The call itself is then refused, with the reason.
            return True

    @cached_property
    def _validator(self) -> schemas.Validator:
        return schemas.validator({key: self.schema[key] for key in self.schema.keys() & _BOUNDS})


def slots(schema: JsonObject, formats: Mapping[str, str]) -> list[Slot]:
    """Returns a schema's slots, or only the shallowest of a huge schema. `formats` is the tool's `normalize`."""
    return list(islice(_slots(schema, formats), _MOST))


def _slots(schema: JsonObject, formats: Mapping[str, str]) -> Iterator[Slot]:
    queue: list[tuple[Path, JsonObject, bool]] = [((), plain(schema, schema), True)]
    for path, node, needed in queue:
        for name, given in node.get("properties", {}).items():
            inner, required = plain(given, schema), needed and name in node.get("required", ())
            if "properties" in inner and len(path) < _DEEPEST:
                # An object that holds itself in many ways would otherwise give millions of paths.
                if len(queue) < _MOST:
                    queue.append(((*path, name), inner, required))
                continue
            many = inner.get("type") == "array"
            one = plain(inner.get("items"), schema) if many else inner
            if format := formats.get(".".join((*path, name))):
                one = one | {"format": format}
            yield Slot((*path, name), one, inner.get("description", ""), required, many)


def merged(under: JsonObject, over: JsonObject) -> JsonObject:
    """Merges two sets of arguments at every depth. Where both have a value, the value in `over` wins."""
    both = {name for name in over if isinstance(over[name], dict) and isinstance(under.get(name), dict)}
    return under | over | {name: merged(under[name], over[name]) for name in both}
