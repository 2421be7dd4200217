"""JSON Schema validators that never fetch anything."""

import jsonschema_rs

from agentreach.core.codec import JsonObject

Validator = jsonschema_rs.Validator


class InvalidSchema(ValueError):
    def __init__(self, error: Exception) -> None:
        super().__init__(f"not a valid JSON Schema: {getattr(error, 'message', error)}")
        self.where: list[str | int] = getattr(error, "instance_path", [])


def validator(schema: JsonObject) -> Validator:
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidSchema(error) from None
