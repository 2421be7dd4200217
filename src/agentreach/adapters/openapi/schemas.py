"""A description's schemas as JSON Schema 2020-12. Each named one is converted once, and shared."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from agentreach.adapters.openapi.documents import Documents
from agentreach.adapters.openapi.keywords import is_pattern, listed, mapping, or_null, plain_keywords, types_of
from agentreach.core.codec import Json, JsonObject

_ONE = frozenset(
    {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else", "unevaluatedProperties"}
)
_MANY = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas"})
_NESTING = _ONE | _MANY | _BY_NAME
_ANNOTATIONS = frozenset({"description", "title", "default", "examples", "deprecated"})


class Converter(ABC):
    absent: ClassVar[str]
    """The flag on properties that do not travel in this direction."""
    dropped: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, documents: Documents) -> None:
        self.documents = documents
        self.size = 0
        """Counts the schemas written so far, a shared one as often as it is used."""

    @abstractmethod
    def referred(self, reference: str) -> JsonObject:
        """What stands in for a `$ref`."""

    def convert(self, given: Json) -> JsonObject:
        self.size += 1
        if not isinstance(given, dict):
            return {"not": {}} if given is False else {}
        converted = plain_keywords(given) | self._nested(given)
        if required := self._required(given):
            converted["required"] = required
        if "allOf" in converted:
            self._combine(converted, given)
        if self.dropped:
            converted = {key: value for key, value in converted.items() if key not in self.dropped}
        if isinstance(reference := given.get("$ref"), str):
            converted = _beside(self.referred(reference), converted)
        elif len(converted.get("allOf", ())) == 1:
            converted = _beside(converted.pop("allOf")[0], converted)
        nullable = True in (given.get("nullable"), given.get("x-nullable"))
        return or_null(converted) if nullable or ("enum" in converted and "null" in types_of(given)) else converted

    def members(self, given: Json, depth: int = 10) -> Iterator[JsonObject]:
        """A schema, and every schema that its `allOf` brings in."""
        resolved = self.documents.resolve(given)
        for member in listed(resolved.get("allOf")) if depth else ():
            yield from self.members(member, depth - 1)
        yield resolved

    def travels(self, given: Json) -> bool:
        return not any(member.get(self.absent) is True for member in self.members(given))

    def required(self, members: list[JsonObject]) -> list[str]:
        """What these schemas, taken together, require of a value that travels in this direction."""
        declared = [entry for member in members for entry in mapping(member.get("properties")).items()]
        names = [name for member in members for name in listed(member.get("required")) if isinstance(name, str)]
        # As in draft 3, which many descriptions still follow.
        names += [name for name, value in declared if mapping(value).get("required") is True]
        absent = {name for name, value in declared if name in names and not self.travels(value)}
        return [name for name in dict.fromkeys(names) if name not in absent]

    def _required(self, given: JsonObject) -> list[str]:
        return self.required([given]) if "required" in given or "properties" in given else []

    def _nested(self, given: JsonObject) -> JsonObject:
        nested: JsonObject = {}
        for key, value in given.items():
            if key not in _NESTING or key in self.dropped:
                continue
            if isinstance(value, list) and value and (key in _MANY or key == "items"):
                nested["prefixItems" if key == "items" else key] = [self.convert(item) for item in value]
            elif key in _BY_NAME:
                nested[key] = {
                    name: self.convert(item)
                    for name, item in mapping(value).items()
                    if (is_pattern(name) if key == "patternProperties" else self.travels(item))
                }
            elif key in _ONE and isinstance(value, dict | bool):
                nested[key] = value if isinstance(value, bool) else self.convert(value)
        # The branches of a published oneOf often overlap, or differ only by a discriminator, and then nothing passes.
        if choices := nested.pop("oneOf", None):
            if "anyOf" in nested:
                nested["allOf"] = [*nested.get("allOf", ()), {"anyOf": choices}]
            else:
                nested["anyOf"] = choices
        return nested

    def _combine(self, converted: JsonObject, given: JsonObject) -> None:
        """One member may require what another marks as not travelling."""
        required = self.required(list(self.members(given)))

        def narrowed(schema: JsonObject) -> JsonObject:
            names = schema.get("required")
            return {"required": [name for name in names if name in required]} if names else {}

        converted |= narrowed(converted)
        converted["allOf"] = [member | narrowed(member) for member in converted["allOf"]]


def _beside(inner: JsonObject, outer: JsonObject) -> JsonObject:
    if not outer:
        return inner
    if outer.keys() - _ANNOTATIONS and any(
        inner[key] != outer[key] for key in inner.keys() & outer.keys() - _ANNOTATIONS
    ):
        return {**outer, "allOf": [inner, *outer.get("allOf", ())]}
    return inner | outer
