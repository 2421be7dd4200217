"""Reads and writes the HTTP headers that a Reach server and its remote sessions exchange.

Session names and idempotency keys may be any text, and a header holds only ASCII, so both are escaped here.
"""

import re
from contextlib import suppress
from contextvars import ContextVar
from urllib.parse import quote, unquote, unquote_to_bytes

from msgspec import Struct

from agentreach.core.clock import MINUTE
from agentreach.core.codec import JsonObject

RENEW_AFTER = 10 * MINUTE
"""How often a session that is in use extends its lifetime."""

_ESCAPED = "UTF-8''"


class Opened(Struct):
    """The server's answer to a request that opens a session."""

    id: str | None
    agent: str | None
    context: JsonObject | None
    """Null for anyone but the host."""
    user: str | None = None
    tenant: str | None = None


def to_header(name: str) -> str:
    """Escapes a session's name as in RFC 8187, since a header holds only ASCII and loses the spaces around it."""
    return _ESCAPED + quote(name, safe="", errors="backslashreplace")


def from_header(value: str | None) -> str | None:
    """Returns the session name in a header, whether or not `to_header` escaped the name."""
    return unquote(value.removeprefix(_ESCAPED)) if value and value.startswith(_ESCAPED) else value


_ESCAPED_KEY = b"UTF-8''"
_QUOTED = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_DISPLAY_STRING = re.compile(rb'%"([^"]*)"')
_PLAIN = "/:+=@"


def key_to_header(key: str) -> str:
    """Writes a key so that `key_from_header` gives it back, whatever characters it has."""
    escaped = quote(key, safe=_PLAIN, errors="surrogatepass")
    return key if escaped == key else _ESCAPED_KEY.decode() + escaped


def key_from_header(value: bytes) -> str | None:
    """Reads a key that is bare, a structured field's string (RFC 9651), or percent-encoded after `UTF-8''`.

    A percent sign in a bare or quoted key is just a character, so `a%20b` and `a b` stay two keys.
    """
    value = value.strip(b" \t")
    if quoted := _QUOTED.fullmatch(value):
        value = re.sub(rb'\\(["\\])', rb"\1", quoted[1])
    elif display := _DISPLAY_STRING.fullmatch(value):
        value = unquote_to_bytes(display[1])
    elif value.startswith(_ESCAPED_KEY):
        value = unquote_to_bytes(value.removeprefix(_ESCAPED_KEY))
    with suppress(UnicodeDecodeError):
        return value.decode(errors="surrogatepass") or None
    # Python's and browsers' HTTP clients send a key such as `café` in Latin-1.
    return value.decode("latin-1")


def earlier_spellings(key: str) -> set[str]:
    """Gives the other texts under which a store may have this key from before headers were decoded."""
    raw = key.encode().decode("latin-1")
    escaped = raw.replace("\\", "\\\\").replace('"', '\\"')
    return {quote(key, safe=_PLAIN), raw.strip('"'), escaped.strip('"')} - {key}


HEADER = "reach-answer-lost"
"""Tells the server that a call repeats an earlier call whose answer was lost on the way.

The server counts an answer as delivered once it is on the network. Only the client knows that a proxy or a broken
connection then lost the answer, so the client sends this header with the repeat, and the server holds the repeat.
"""

answer_was_lost: ContextVar[bool] = ContextVar("answer_was_lost", default=False)
"""Whether the request that is being served has the header."""
