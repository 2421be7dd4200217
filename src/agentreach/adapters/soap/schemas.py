"""The JSON Schema of an XML Schema type, in the shape that zeep takes its values."""

from collections.abc import Iterator, Mapping
from typing import Any

from zeep import xsd

from agentreach.core.codec import JsonObject

# In order, since an Integer is a Decimal too.
_SIMPLE: list[tuple[Any, JsonObject]] = [
    (xsd.Boolean, {"type": "boolean"}),
    (xsd.Integer, {"type": "integer"}),
    (xsd.Decimal, {"type": ["number", "string"], "pattern": r"^[-+]?(\d+\.?\d*|\.\d+)$"}),
    ((xsd.Float, xsd.Double), {"type": "number"}),
    (xsd.Date, {"type": "string", "format": "date"}),
    (xsd.DateTime, {"type": "string", "description": "As 2025-01-31T09:30:00, with or without a time zone"}),
    (xsd.Base64Binary, {"type": "string", "contentEncoding": "base64"}),
    (xsd.ListType, {"type": "array"}),
    (xsd.AnySimpleType, {"type": "string"}),
]


class Schemas:
    """Builds one tool's input. Only a type that contains itself goes in `$defs`."""

    def __init__(self, choices: Mapping[str, list[str]]) -> None:
        self._choices = choices
        self._open: list[Any] = []
        self._recursive: dict[int, str] = {}
        self._definitions: JsonObject = {}

    def input(self, body: Any) -> JsonObject:
        if body is None:
            return {"type": "object", "properties": {}}
        if not isinstance(body.type, xsd.ComplexType):
            return {"type": "object", "properties": {"value": self._type(body.type)}, "required": ["value"]}
        schema = self._type(body.type)
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def _type(self, kind: Any) -> JsonObject:
        if not isinstance(kind, xsd.ComplexType):
            schema = next((schema for classes, schema in _SIMPLE if isinstance(kind, classes)), {})
            choices = self._choices.get(getattr(kind.qname, "text", ""))
            return schema | {"enum": choices} if choices and schema.get("type") == "string" else schema
        if any(kind is outer for outer in self._open) or id(kind) in self._recursive:
            name = self._recursive.setdefault(id(kind), f"{kind.name}{len(self._recursive) or ''}")
            return {"$ref": f"#/$defs/{name}"}
        self._open.append(kind)
        schema = self._object(kind.elements_nested, kind.attributes)
        self._open.pop()
        if id(kind) in self._recursive:
            self._definitions[self._recursive[id(kind)]] = schema
        return schema

    def _object(self, particles: Any, attributes: Any = ()) -> JsonObject:
        members = [member for name, particle in particles for member in self._members(name, particle, True)]
        members += [(name, self._type(item.type), item.required) for name, item in attributes if hasattr(item, "type")]
        return {
            "type": "object",
            "properties": {name: schema for name, schema, _ in members},
            "required": [name for name, _, required in members if required],
        }

    def _members(self, name: str, particle: Any, required: bool) -> Iterator[tuple[str, JsonObject, bool]]:
        """The name and schema of each value in an element or group, and whether it must be given."""
        required = required and particle.min_occurs > 0
        if isinstance(particle, xsd.Element):
            schema = self._type(particle.type)
            if particle.accepts_multiple:
                schema = {"type": "array", "items": schema}
            yield particle.attr_name, schema, required and not particle.nillable
        elif isinstance(particle, xsd.Any):
            return
        elif particle.accepts_multiple:
            members = [member for key, item in particle.elements_nested for member in self._members(key, item, False)]
            item = {"type": "object", "properties": {key: schema for key, schema, _ in members}}
            yield name, {"type": "array", "items": item}, required
        else:
            if isinstance(particle, xsd.Group):
                particle = particle.child
            for key, item in particle.elements_nested:
                yield from self._members(key, item, required and not isinstance(particle, xsd.Choice))
