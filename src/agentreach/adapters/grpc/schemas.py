"""Builds the JSON Schema of a protobuf message, following protobuf's JSON mapping."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field

from agentreach.core.codec import JsonObject

# A 64-bit integer may also be a string of digits, for callers whose numbers are doubles.
_WIDE: JsonObject = {"type": ["integer", "string"], "pattern": r"^-?\d+$"}
_SCALARS: Mapping[int, JsonObject] = {
    Field.CPPTYPE_BOOL: {"type": "boolean"},
    Field.CPPTYPE_DOUBLE: {"type": "number"},
    Field.CPPTYPE_FLOAT: {"type": "number"},
    Field.CPPTYPE_INT32: {"type": "integer"},
    Field.CPPTYPE_UINT32: {"type": "integer", "minimum": 0},
    Field.CPPTYPE_INT64: _WIDE,
    Field.CPPTYPE_UINT64: _WIDE,
    Field.CPPTYPE_STRING: {"type": "string"},
}
_WELL_KNOWN: Mapping[str, JsonObject] = {
    "google.protobuf.Any": {"type": "object", "required": ["@type"]},
    "google.protobuf.Duration": {"type": "string", "pattern": r"^-?\d+(\.\d+)?s$"},
    "google.protobuf.FieldMask": {"type": "string", "description": "camelCase field paths, joined by commas"},
    "google.protobuf.ListValue": {"type": "array"},
    "google.protobuf.Struct": {"type": "object", "additionalProperties": True},
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Value": {},
}


def bare_value(message: Any) -> JsonObject | None:
    """Returns the schema of a well-known type that has a JSON form of its own, or None for any other message."""
    if message.file.name == "google/protobuf/wrappers.proto":
        return _scalar(message.fields_by_name["value"])
    return _WELL_KNOWN.get(message.full_name)


class Schemas:
    """Builds one tool's input. Nested messages go in `$defs`, which also ends recursion."""

    def __init__(self, comments: Mapping[str, str]) -> None:
        self._comments = comments
        self._definitions: JsonObject = {}

    def input(self, message: Any) -> JsonObject:
        """Returns the input schema for a request message. A message that is not a JSON object is passed as `value`."""
        if (value := bare_value(message)) is not None:
            wrapped = {"type": "object", "properties": {"value": value}, "required": ["value"]}
            return value if value.get("type") == "object" else wrapped
        schema = self._object(message)
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def _object(self, message: Any) -> JsonObject:
        schema = {"type": "object", "properties": {field.name: self._field(field) for field in message.fields}}
        required = [field.name for field in message.fields if field.is_required]
        return schema | {"required": required} if required else schema

    def _field(self, field: Any) -> JsonObject:
        schema: JsonObject
        if field.message_type and field.message_type.GetOptions().map_entry:
            schema = {"type": "object", "additionalProperties": self._one(field.message_type.fields_by_name["value"])}
        else:
            schema = {"type": "array", "items": self._one(field)} if field.is_repeated else self._one(field)
        notes = [self._comments.get(field.full_name), schema.get("description")]
        if field.containing_oneof and len(choices := field.containing_oneof.fields) > 1:
            notes.append(f"Give at most one of {', '.join(choice.name for choice in choices)}.")
        return schema | {"description": " ".join(filter(None, notes))} if any(notes) else schema

    def _one(self, field: Any) -> JsonObject:
        if not (message := field.message_type):
            return _scalar(field)
        if (value := bare_value(message)) is not None:
            return value
        if message.full_name not in self._definitions:
            self._definitions[message.full_name] = {}
            self._definitions[message.full_name] = self._object(message)
        return {"$ref": f"#/$defs/{message.full_name}"}


def _scalar(field: Any) -> JsonObject:
    if field.enum_type:
        return {"type": "string", "enum": [value.name for value in field.enum_type.values]}
    if field.type == Field.TYPE_BYTES:
        return {"type": "string", "contentEncoding": "base64", "pattern": r"^[A-Za-z0-9+/_-]*={0,2}$"}
    return _SCALARS[field.cpp_type]
