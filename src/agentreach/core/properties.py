"""Taking arguments out of an input schema."""

from collections.abc import Collection

from agentreach.core.codec import JsonObject


def without_properties(schema: JsonObject, names: Collection[str]) -> JsonObject:
    return {
        **schema,
        "properties": {name: value for name, value in schema.get("properties", {}).items() if name not in names},
        "required": [name for name in schema.get("required", ()) if name not in names],
    }
