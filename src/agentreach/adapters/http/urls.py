"""What a URL's host is, and values made safe for a place in a request."""

import re
from contextlib import suppress
from urllib.parse import quote

from pyreqwest.http import Url

from agentreach.adapters.values import as_text
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, ConfigError

_PLAIN = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]").search


def origin_of(url: str) -> str:
    """Read by the parser that sends the request, so that the two cannot disagree."""
    with suppress(ValueError):
        if (parsed := Url(url)).scheme in ("http", "https"):
            return parsed.origin_ascii
    raise ConfigError("expected a URL that starts with http:// or https:// and has a valid host and port")


def escaped(value: Json) -> str:
    text = as_text(value)
    return text if _PLAIN(text) else quote(text, safe="")


def path_part(name: str, text: str) -> str:
    """Refuses the escaped values that would lead to another endpoint."""
    if text in ("", ".", ".."):
        raise CallError("invalid_params", f"'{name}' is part of the URL's path, so it cannot be empty, '.' or '..'.")
    return text


def header_part(name: str, text: str) -> str:
    if _CONTROL(text):
        raise CallError("invalid_params", f"'{name}' goes in a header, so it cannot hold a line break or control code.")
    return text
