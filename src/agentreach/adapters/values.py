"""Converts values between JSON and the richer types of databases and RPC libraries, without rounding."""

import math
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

from msgspec import Raw

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.util import large_json
from agentreach.util.large_json import encode_in_chunks
from agentreach.util.repeated_keys import lost_in_parsing, repeated_keys
from agentreach.util.threads import run_outside_deadline

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


def plain(value: Any) -> Json:
    """Converts a driver's value to JSON's types.

    Decimals become exact text, dates and times become ISO 8601, and bytes become `{"base64": …}`. A `Raw` value holds
    JSON text, which is parsed.
    """
    if type(value) in _AS_THEY_ARE:
        return value
    match value:
        case float():
            return value if math.isfinite(value) else str(Decimal(value))
        case Decimal():
            return format(value, "f")
        case date() | time():
            return value.isoformat()
        case Raw():
            return large_json.decode(bytes(value))
        case bytes() | bytearray():
            return {"base64": b64encode(value).decode()}
        case Mapping():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return str(value)


def parsed_outcome(text: bytes | bytearray, warnings: list[str]) -> Outcome:
    """Parses a back end's JSON as an outcome's data, and adds a warning if a repeated key lost a value."""
    outcome = Outcome(data=large_json.decode(text))
    # The outcome keeps this encoding, which the pipeline needs anyway.
    warnings += repeated_keys(text, outcome.payload(encode_in_chunks if len(text) > large_json.SMALL else codec.encode))
    return outcome


async def report_repeated_keys(call: Call, text: bytes | bytearray, parsed: Json) -> None:
    """Adds a warning to the call if a repeated key lost a value in a message that carries its result."""
    try:
        if len(text) > large_json.SMALL:
            found = await run_outside_deadline(call, lost_in_parsing, text, parsed)
        else:
            found = lost_in_parsing(text, parsed)
    except RecursionError:  # The pipeline reports data that is nested too deeply.
        return
    if found:
        call.warnings += [warning for warning in found if warning not in call.warnings]


def labelled_bytes(value: Json) -> bytes | None:
    """Decodes an argument of the form `{"base64": …}`. Returns None for any other value."""
    if not (isinstance(value, dict) and value.keys() == {"base64"}):
        return None
    try:
        return b64decode(value["base64"], validate=True)
    except (TypeError, ValueError):
        raise CallError("invalid_params", "The value of `base64` is not valid base64.") from None


def floats_as_integers(value: Json) -> Json:
    """Turns floats such as 7.0 into integers, at any depth.

    JSON Schema accepts 7.0 as an integer, but a back end that parses an integer from text would refuse the fraction.
    """
    if isinstance(value, dict):
        return {key: floats_as_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [floats_as_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def as_list(value: Json) -> list[Json]:
    """Returns a list unchanged, None as an empty list, and any other value as a list of that value."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Json) -> str:
    """Returns a string unchanged, and any other value as JSON text."""
    return value if isinstance(value, str) else as_json(value).decode()


def as_json(value: Json) -> bytes:
    """Encodes a value as JSON, with floats such as 7.0 written as integers."""
    return codec.encode(floats_as_integers(value))


def declared(spec: ToolSpec) -> dict[str, JsonObject]:
    """Returns the schema of each argument that a placeholder may name."""
    found: dict[str, JsonObject] = {key: {}} if (key := spec.idempotency_key.argument) else {}
    root = spec.input
    parts = [root, *(part for word in ("allOf", "anyOf", "oneOf") for part in root.get(word, ()))]
    for part in parts:
        if isinstance(part, dict) and "$ref" in part:
            section, _, name = part["$ref"].removeprefix("#/").partition("/")
            part = root.get(section, {}).get(name, {}) | part
        if isinstance(part, dict):
            found |= {name: {} for name in part.get("required", ()) if name not in found}
            found |= {name: own if isinstance(own, dict) else {} for name, own in part.get("properties", {}).items()}
    return found


def argument(call: Call, name: str) -> Json:
    """Returns a placeholder's value: the call's argument, else the default in its schema, else None."""
    if name in call.arguments:
        return call.arguments[name]
    return call.tool.derived(_defaults).get(name)


def _defaults(tool: Tool) -> JsonObject:
    return {name: schema.get("default") for name, schema in declared(tool.spec).items()}
