"""A record as fixed columns, for tables and indexes. What varies from tool to tool stays JSON text."""

from agentreach.core import codec
from agentreach.core.codec import JsonObject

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
    row = {column: record.get(column) for column in COLUMNS}
    rest = {key: value for key, value in record.items() if key not in row or key == "detail"}
    arguments = codec.encode(record["arguments"]).decode() if "arguments" in record else None
    message = record.get("error", {}).get("message")
    return row | {"message": message, "arguments": arguments, "detail": codec.encode(rest).decode()}
