"""How a server and its remote sessions name a session to each other."""

from urllib.parse import quote, unquote

from msgspec import Struct

from agentreach.core.clock import MINUTE
from agentreach.core.codec import JsonObject

RENEW_AFTER = 10 * MINUTE
"""How often a session in use puts off its expiry."""

_ESCAPED = "UTF-8''"


class Opened(Struct):
    id: str | None
    agent: str | None
    context: JsonObject | None
    """Null for anyone but the host."""


def to_header(name: str) -> str:
    """As in RFC 8187, since a header loses the spaces around it and holds only ASCII."""
    return _ESCAPED + quote(name, safe="", errors="backslashreplace")


def from_header(value: str | None) -> str | None:
    return unquote(value.removeprefix(_ESCAPED)) if value and value.startswith(_ESCAPED) else value
