"""Finds where a result does not match its tool's `output` schema or `example`."""

import logging
from contextlib import suppress
from decimal import Decimal

from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject
from agentreach.core.json_schema import InvalidSchema, Validator, validator
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.text import paths

log = logging.getLogger("agentreach")

OUTPUT = "output schema"
EXAMPLE = "example"

_LONGEST_REASON = 160

Expectations = dict[str, Validator]


def expectations(tool: Tool) -> Expectations:
    """Compiles the validators that a tool's results should pass, by the name to use in a warning."""
    spec, found = tool.spec, {}
    # A source's unusable schema is no reason to refuse its results.
    with suppress(InvalidSchema):
        if spec.output:
            found[OUTPUT] = validator(spec.output)
    if spec.example is not None:
        found[EXAMPLE] = validator(_shape_of(spec.example))
    return found


def departures(expected: Expectations, data: Json) -> dict[str, str]:
    """Returns a sentence for each validator that the data fails, by the validator's name."""
    found = {}
    for name, check in expected.items():
        try:
            check.validate(data)
        except ValueError as error:
            where = paths.render(getattr(error, "instance_path", ()))[:_LONGEST_REASON]
            # The message begins with the value, which may be huge, and ends with what is wrong with it.
            reason = str(getattr(error, "message", error))
            reason = reason if len(reason) <= _LONGEST_REASON else "…" + reason[-_LONGEST_REASON:]
            keyword = next(reversed(getattr(error, "schema_path", ())), None)
            if name == OUTPUT and keyword != "required":
                # This sentence goes to the audit, from which the value may be masked.
                reason = f"the value does not meet `{keyword}`"
            found[name] = f"The result departs from the tool's {name}{f' at {where}' if where else ''}: {reason}"
    return found


def report(call: Call, outcome: Outcome, found: dict[str, str]) -> None:
    """Tells the operator of a departure from the output schema, and the model of a departure from the example.

    Published schemas are often slightly wrong, and a model can do nothing about that. An example is written by the
    operator, in order to have results checked against it.
    """
    if OUTPUT in found:
        call.record.facts["departure"] = found[OUTPUT]
        call.tool.derived(_log_departure)
    if EXAMPLE in found:
        outcome.add_caveats([Caveat("backend", found[EXAMPLE])])


def _log_departure(tool: Tool) -> None:
    """Logs that a tool departs from its schema. `Tool.derived` runs this once, and no data goes to the log."""
    log.warning("A result of %s departs from its output schema. The audit has the details, as `departure`.", tool.name)


def _shape_of(example: Json, *, nested: bool = False) -> JsonObject:
    """Returns a schema for values with the same keys and types as the example. A scalar field may also be null."""
    if isinstance(example, dict):
        properties = {key: _shape_of(value, nested=True) for key, value in example.items()}
        required = [key for key, value in example.items() if value is not None]
        return {"type": "object", "properties": properties, "required": required}
    if isinstance(example, list):
        shapes = [_shape_of(item, nested=True) for item in example]
        alike = all(shape == shapes[0] for shape in shapes)
        return {"type": "array", "items": next(iter(shapes), {}) if alike else {"anyOf": shapes}}
    kind = {bool: "boolean", str: "string", int: "number", float: "number", Decimal: "number"}.get(type(example))
    return {"type": [kind, "null"] if nested else kind} if kind else {}


def required_fields(tool: Tool) -> frozenset[str]:
    """Returns the field names that the tool's output schema requires, at any depth."""
    names: set[str] = set()
    level: list[Json] = [tool.spec.output]
    while level:
        for part in level:
            if isinstance(part, dict) and isinstance(part.get("required"), list):
                names.update(map(str, part["required"]))
        containers = [
            part.values() if isinstance(part, dict) else part for part in level if isinstance(part, dict | list)
        ]
        level = [child for container in containers for child in container]
    return frozenset(names)
