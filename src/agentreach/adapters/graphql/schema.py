"""Reads a GraphQL schema, and makes a tool of each query and mutation. The work in this module blocks."""

from pathlib import Path
from typing import Any

import graphql as gql

from agentreach.adapters.graphql.operation import FIELDS, Operation
from agentreach.adapters.graphql.selection import outline
from agentreach.adapters.transport.charsets import codec_for, decode
from agentreach.core import codec
from agentreach.core.adapter import Listing, Offer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.identifiers import split_identifier

INTROSPECTION = gql.get_introspection_query()

_SCALARS = {
    "String": ["string"],
    "Int": ["integer"],
    "Float": ["number"],
    "Boolean": ["boolean"],
    "ID": ["string", "integer"],
}
_MALFORMED = (gql.GraphQLError, TypeError, LookupError, ValueError, AttributeError)


def from_file(file: Path) -> Listing:
    """Lists the tools of a schema file, which holds SDL or the JSON of an introspection."""
    try:
        text = decode(file.read_bytes(), codec_for("utf-8"), "strict")
        if text.lstrip().startswith("{"):
            saved = codec.decode(text.encode())
            return from_introspection(saved.get("data", saved))
        # Exported schemas often use directives that they do not define, such as those of federation.
        return _listing(gql.build_schema(text, assume_valid=True, no_location=True))
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    except _MALFORMED as error:
        raise ConfigError(f"{file} is not a GraphQL schema: {error}") from None


def from_introspection(result: Any) -> Listing:
    """Lists the tools of the schema that an introspection query returned."""
    try:
        return _listing(gql.build_client_schema(result, assume_valid=True))
    except _MALFORMED as error:
        raise ConfigError(f"the introspection does not describe a schema: {error}") from None


def _listing(schema: gql.GraphQLSchema) -> Listing:
    offers: dict[str, Offer] = {}
    for kind, root in (("query", schema.query_type), ("mutation", schema.mutation_type)):
        for name, field in root.fields.items() if root else ():
            offered = f"{name}_mutation" if name in offers else name
            offers[offered] = _offer(offered, Operation(schema, kind, name, field))
    return Listing(list(offers.values()), [] if offers else ["the schema has no query or mutation"])


def _offer(name: str, operation: Operation) -> Offer:
    field, definitions = operation.field, dict[str, JsonObject]()
    arguments = _object({given: field.args[own] for given, own in operation.arguments.items()}, definitions)
    if not gql.is_leaf_type(operation.result):
        about = (
            "What to return, as a GraphQL selection without aliases, such as `a b { c }`. "
            f"Default: the plain fields. {outline(operation.schema, operation.result)}"
        )
        choices = [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]
        arguments["properties"][FIELDS] = {"anyOf": choices, "description": about}
    description = field.description or f"{' '.join(split_identifier(name)).capitalize()}. Returns {field.type}."
    if field.deprecation_reason:
        description += f" Deprecated: {field.deprecation_reason}"
    settings = {"description": description, "input": arguments | ({"$defs": definitions} if definitions else {})}
    # A query is a read whatever its name suggests. A mutation's name decides between write and destructive.
    return Offer(name, settings | ({"effect": "read"} if operation.kind == "query" else {}), target=operation)


def _object(members: dict[str, Any], definitions: dict[str, JsonObject]) -> JsonObject:
    """Returns the JSON Schema of a field's arguments, or of an input object's fields."""
    properties = {}
    for name, member in members.items():
        properties[name] = _input(member.type, definitions)
        if member.description:
            properties[name]["description"] = member.description
    required = [name for name, member in members.items() if gql.is_required_argument(member)]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _input(written: Any, definitions: dict[str, JsonObject]) -> JsonObject:
    """Returns the JSON Schema of an input type. Input objects go in `definitions`, as they may contain themselves."""
    nullable = not gql.is_non_null_type(written)
    kind = written if nullable else written.of_type
    schema: JsonObject
    if gql.is_input_object_type(kind):
        if kind.name not in definitions:
            definitions[kind.name] = {}
            definitions[kind.name] = _object(kind.fields, definitions)
        schema = {"$ref": f"#/$defs/{kind.name}"}
        return {"anyOf": [schema, {"type": "null"}]} if nullable else schema
    if gql.is_list_type(kind):
        types, schema = ["array"], {"items": _input(kind.of_type, definitions)}
    elif gql.is_enum_type(kind):
        types, schema = ["string"], {"enum": [*kind.values, *[None] * nullable]}
    elif kind.name in _SCALARS:
        types, schema = _SCALARS[kind.name], {}
    else:
        # Only the server knows what a custom scalar accepts.
        return {"description": f"{kind.name}. {kind.description or ''}".strip()}
    types = [*types, *["null"] * nullable]
    return {"type": types if len(types) > 1 else types[0], **schema}
