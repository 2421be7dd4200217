"""A record as fixed columns, for tables and indexes. What varies from tool to tool stays JSON text."""

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject

NUMBERS = ("microseconds", "version")
DOCUMENTS = ("arguments", "detail")
SENTENCES = ("message", "intent")
COLUMNS = (
    *("trace_id", "started", "agent", "session", "tool", "status", "code", "door", "route"),
    *NUMBERS,
    *("operator", "action", "target"),
    *SENTENCES,
    *DOCUMENTS,
)


def flat(record: JsonObject) -> JsonObject:
    """Nothing is left out: `detail` holds every entry that has no column."""
    rest = {key: value for key, value in record.items() if key not in COLUMNS or key in ("message", "detail")}
    values = record | {"message": record.get("error", {}).get("message"), "detail": rest}
    return {column: values.get(column) if column in NUMBERS else _text(values.get(column)) for column in COLUMNS}


def _text(value: Json) -> str | None:
    """A refused call is on record as it came, and a value of the wrong type would stop an export for good."""
    return None if value is None else codec.as_text(value)
