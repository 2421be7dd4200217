"""Finds a URL's origin, and makes values safe to put in a path or a header."""

import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

from pyreqwest.http import Url

from agentreach.adapters.values import as_text
from agentreach.core.codec import Json
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.json_schema import InvalidSchema, validator

_PLAIN = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch
_NO_SEGMENTS = frozenset({"", ".", ".."})
_NOT_LITERAL = re.compile(r"\[(?:\\.|[^\]\\])*\]|\(\?:")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]").search


def origin_of(url: str) -> str:
    """Returns the scheme, host and port of an HTTP URL. Raises ConfigError for any other text.

    This uses the same parser as the client that sends the request, so the two cannot disagree about the host.
    """
    with suppress(ValueError):
        if (parsed := Url(url)).scheme in ("http", "https"):
            return parsed.origin_ascii
    raise ConfigError("expected a URL that starts with http:// or https:// and has a valid host and port")


def escaped(value: Json) -> str:
    """Percent-encodes a value for a path or a query."""
    text = as_text(value)
    return text if _PLAIN(text) else quote(text, safe="")


def path_escape(pattern: Json) -> Callable[[Json], str]:
    """Returns the function that escapes an argument in a path, given the `pattern` of the argument's schema.

    A pattern such as `shelves/[^/]+` says that the value spans segments, so a value that matches it whole keeps its
    slashes. A pattern with a colon describes a URL or an ARN, which services expect as one segment.
    """
    literal = _NOT_LITERAL.sub("", pattern) if isinstance(pattern, str) else ""
    if "/" not in literal or ":" in literal:
        return escaped
    try:
        whole = validator({"pattern": f"^(?:{pattern})$"})
    except InvalidSchema:
        return escaped
    return lambda value: quote(text) if whole.is_valid(text := as_text(value)) else escaped(text)


def path_part(name: str, text: str) -> str:
    """Returns the escaped text of an argument in a path. Raises CallError if it would lead to another endpoint."""
    if not _NO_SEGMENTS.isdisjoint(text.split("/")):
        raise CallError("invalid_params", f"'{name}' is part of the URL's path, so it cannot be empty, '.' or '..'.")
    return text


def header_part(name: str, text: str) -> str:
    """Returns the text of an argument in a header. Raises CallError if it holds a control character."""
    if _CONTROL(text):
        raise CallError("invalid_params", f"'{name}' goes in a header, so it cannot hold a line break or control code.")
    return text
