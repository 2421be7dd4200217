"""How an idempotency key is written in the `Idempotency-Key` header, and read from it.

A key is any text, compared exactly. Every other interface carries text as it is, so only the header needs a spelling.
"""

import re
from contextlib import suppress
from urllib.parse import quote, unquote_to_bytes

_ESCAPED = b"UTF-8''"
_QUOTED = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_DISPLAY_STRING = re.compile(rb'%"([^"]*)"')
_PLAIN = "/:+=@"


def key_to_header(key: str) -> str:
    """Writes a key so that `key_from_header` gives it back, whatever characters it has."""
    escaped = quote(key, safe=_PLAIN, errors="surrogatepass")
    return key if escaped == key else _ESCAPED.decode() + escaped


def key_from_header(value: bytes) -> str | None:
    """Reads a key that is bare, a structured field's string (RFC 9651), or percent-encoded after `UTF-8''`.

    A percent sign in a bare or quoted key is just a character, so `a%20b` and `a b` stay two keys.
    """
    value = value.strip(b" \t")
    if quoted := _QUOTED.fullmatch(value):
        value = re.sub(rb'\\(["\\])', rb"\1", quoted[1])
    elif display := _DISPLAY_STRING.fullmatch(value):
        value = unquote_to_bytes(display[1])
    elif value.startswith(_ESCAPED):
        value = unquote_to_bytes(value.removeprefix(_ESCAPED))
    with suppress(UnicodeDecodeError):
        return value.decode(errors="surrogatepass") or None
    # Python's and browsers' HTTP clients send a key such as `café` in Latin-1.
    return value.decode("latin-1")


def earlier_spellings(key: str) -> set[str]:
    """Gives the other texts under which a store may have this key from before headers were decoded."""
    raw = key.encode().decode("latin-1")
    escaped = raw.replace("\\", "\\\\").replace('"', '\\"')
    return {quote(key, safe=_PLAIN), raw.strip('"'), escaped.strip('"')} - {key}
