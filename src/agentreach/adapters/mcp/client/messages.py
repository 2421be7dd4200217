"""The shapes of JSON-RPC messages, as plain values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp.shared.exceptions import MCPError

from agentreach.core.call import Progress
from agentreach.core.codec import Json, JsonObject

ENVELOPE = 256
"""The bytes at each end of a message among which its id is looked for."""


def message(method: str, params: Mapping[str, Any] | None) -> JsonObject:
    return {"jsonrpc": "2.0", "method": method, "params": params} if params else {"jsonrpc": "2.0", "method": method}


def answer_of(message: Json) -> JsonObject | MCPError | None:
    match message:
        case {"result": dict(result)}:
            return result
        case {"error": {"code": int(code), "message": str(text)} as error}:
            return MCPError(code, text, error.get("data"))
    return None


def answered_by(text: bytes | bytearray) -> str:
    """The request that an unreadable text answers, if it names one, so that the request does not wait in vain."""
    envelope = text[1:ENVELOPE].partition(b"{")[0] + text[-ENVELOPE:].rstrip()[:-1].rpartition(b"}")[2]
    found = re.search(rb'"id": ?(\d+)', envelope)
    is_answer = text.startswith(b"{") and re.search(rb'"(result|error)":', envelope)
    return found[1].decode() if found and is_answer else ""


def progress_of(params: JsonObject) -> Progress | None:
    done, total, text = _amount(params.get("progress")), _amount(params.get("total")), params.get("message")
    return None if done is None else Progress(done, total, text if isinstance(text, str) else None)


def _amount(value: Json) -> float | None:
    with suppress(TypeError, OverflowError):
        return None if isinstance(value, str | bool) else float(value)
    return None
