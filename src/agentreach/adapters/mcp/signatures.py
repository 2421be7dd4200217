"""Reduces the tools that a server listed for one user to what every user may be shown.

A server may word its tools for the account that asks, with that account's projects in a description or an `enum`. So
only what a call needs is kept: names, types and hints. The server still checks the values of each call.
"""

from agentreach.adapters.openapi.keywords import as_object
from agentreach.core import codec, limits
from agentreach.core.codec import Json, JsonObject

_KEPT = ("type", "required", "$ref", "$schema", "x-mcp-header")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_NESTED_SCHEMAS = ("items", "prefixItems", "allOf", "anyOf")


def signature(tool: Json) -> JsonObject:
    """Returns a listed tool without its descriptions, titles, metadata and the values in its schemas."""
    listed = as_object(tool)
    hints = {name: hint for name, hint in as_object(listed.get("annotations")).items() if isinstance(hint, bool)}
    schema = listed.get("inputSchema")
    # A schema that is too deep stays whole, so that its tool is left out and reported like any other such tool.
    is_too_deep = codec.nests_deeper(schema, limits.RESULT_NESTING)
    return {"name": listed.get("name"), "annotations": hints, "inputSchema": schema if is_too_deep else _types(schema)}


def _types(schema: Json) -> Json:
    """Returns a schema that keeps only names and types, and so accepts whatever the original accepts."""
    if isinstance(schema, list):
        return [_types(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: schema[key] for key in _KEPT if key in schema}
    kept |= {key: _types(schema[key]) for key in _NESTED_SCHEMAS if key in schema}
    for key in _NAMED_SCHEMAS:
        if key in schema:
            kept[key] = {name: _types(each) for name, each in as_object(schema[key]).items()}
    if "oneOf" in schema:
        # Without their values, several of the choices may match.
        kept.setdefault("anyOf", _types(schema["oneOf"]))
    if "additionalProperties" in schema or "patternProperties" in schema:
        kept["additionalProperties"] = "patternProperties" in schema or _types(schema["additionalProperties"])
    return kept
