"""Encodes values for a request: parameters in OpenAPI's styles, and bodies by media type."""

import base64
import mimetypes
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote_plus

from agentreach.adapters.transport.response import media_type
from agentreach.adapters.transport.streaming import SPLITTERS, Lines
from agentreach.adapters.transport.urls import escaped
from agentreach.adapters.values import as_json, as_text
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError

Escape = Callable[[Json], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
BYTES = "application/octet-stream"


class Style(NamedTuple):
    """One of OpenAPI's styles for writing a list or an object into a path, query, header or form."""

    name: str = "form"
    explode: bool = True

    def pairs(self, name: str, value: Json, escape: Escape = escaped) -> Iterator[tuple[str, str]]:
        """Yields the escaped names and values for a query, form or cookie. Null has no form there, and is left out."""
        if value is None:
            return
        if self.name == "deepObject" or not isinstance(value, list | dict):
            yield from _bracketed(name, value, escape)
        elif self.explode and isinstance(value, list):
            yield from ((escape(name), escape(item)) for item in value if item is not None)
        elif self.explode and isinstance(value, dict):
            for key, item in value.items():
                yield from (Style() if isinstance(item, list) else DEEP).pairs(key, item, escape)
        else:
            delimiter = escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
            yield escape(name), delimiter.join(self._parts(value, escape))

    def text(self, name: str, value: Json, escape: Escape = escaped) -> str:
        """Returns the escaped text for a path or header."""
        parts = self._parts(value, escape)
        if self.name == "label":
            return "." + ("." if self.explode else ",").join(parts)
        if self.name != "matrix":
            return (escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ",").join(parts)
        if self.explode and isinstance(value, dict):
            return "".join(f";{part}" for part in parts)
        values = parts if self.explode else [",".join(parts)]
        return "".join(f";{escape(name)}={part}" if part else f";{escape(name)}" for part in values)

    def _parts(self, value: Json, escape: Escape) -> list[str]:
        if isinstance(value, dict):
            pairs = [(escape(key), escape(item)) for key, item in value.items() if item is not None]
            return ["=".join(pair) for pair in pairs] if self.explode else [part for pair in pairs for part in pair]
        return [escape(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


DEEP = Style("deepObject")


def _bracketed(name: str, value: Json, escape: Escape) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{as_text(key)}]", item, escape)
    elif value is not None:
        yield escape(name), escape(value)


def plain_pairs(name: str, value: Json, escape: Escape = escaped) -> Iterator[tuple[str, str]]:
    """Yields the names and values of a parameter that declares no style.

    A list repeats the parameter's name, and an object's keys follow that name in brackets, as in `filter[city]`.
    """
    nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(i, dict | list) for i in value))
    return (DEEP if nested else Style()).pairs(name, value, escape)


class Field(NamedTuple):
    """How one field of a form is written."""

    style: Style | None = None
    content_type: str | None = None
    file: bool = False


_PLAIN = Field()


def encode(content_type: str, value: Json, fields: Mapping[str, Field] | None = None) -> tuple[str, bytes]:
    """Encodes a body, and returns it after the Content-Type header to send.

    Args:
        content_type: The declared media type, which chooses the encoding.
        value: The body's value.
        fields: How each field is written, if the body is a form.
    """
    kind, charset = media_type(content_type)
    if SPLITTERS.get(kind) is Lines and isinstance(value, list):
        start = b"\x1e" if kind.endswith("json-seq") else b""
        return content_type, b"".join(start + as_json(item) + b"\n" for item in value)
    if kind.endswith("json"):
        return content_type, as_json(value)
    if kind.startswith("multipart/"):
        if not isinstance(value, dict):
            raise CallError("invalid_params", "The body is a form: give an object with a key for each of its fields.")
        return _multipart(kind, value, fields or {})
    if kind == FORM and isinstance(value, dict):
        return content_type, "&".join(map("=".join, _form(value, fields or {}))).encode()
    return content_type, text_bytes(as_text(value), charset)


def text_bytes(text: str, charset: str | None) -> bytes:
    """Encodes text in a charset, by default UTF-8. Raises CallError if the charset cannot hold the text."""
    try:
        return text.encode(charset or "utf-8")
    except UnicodeError as error:
        raise CallError("invalid_params", f"The body cannot be written in {charset}: {error}.") from None


def file_bytes(name: str, value: Json) -> bytes:
    """Returns the content of a file argument, which is either text or an object with `text` or `base64`."""
    if not isinstance(value, dict):
        return as_text(value).encode()
    try:
        if "base64" in value:
            return base64.b64decode("".join(value["base64"].split()), validate=True)
        return as_text(value["text"]).encode()
    except (ValueError, KeyError, AttributeError):
        raise CallError("invalid_params", f"'{name}' is a file: give it `text`, or valid `base64`.") from None


def form_escaped(value: Json) -> str:
    """Escapes a value for a URL-encoded form."""
    return quote_plus(as_text(value))


def _form(values: JsonObject, fields: Mapping[str, Field]) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        field = fields.get(name, _PLAIN)
        if field.style:
            yield from field.style.pairs(name, value, form_escaped)
        elif field.content_type and field.content_type.endswith("json"):
            yield form_escaped(name), form_escaped(value)
        else:
            yield from plain_pairs(name, value, form_escaped)


def _multipart(kind: str, values: JsonObject, fields: Mapping[str, Field]) -> tuple[str, bytes]:
    """Builds a multipart body. The body is built whole, and not streamed, so that a credential can sign it."""
    boundary = secrets.token_hex(16)
    parts = [part for name, value in values.items() for part in _parts(name, value, fields.get(name, _PLAIN))]
    body = b"".join(b"--%s\r\n%s\r\n" % (boundary.encode(), part) for part in parts)
    return f"{kind}; boundary={boundary}", body + f"--{boundary}--\r\n".encode()


def _parts(name: str, value: Json, field: Field) -> Iterator[bytes]:
    if field.style and not field.file:
        yield from (_part(key, text.encode()) for key, text in field.style.pairs(name, value, as_text))
        return
    whole = not isinstance(value, list) or (field.content_type == JSON and not field.file)
    for item in [value] if whole else value:
        if item is None:
            continue
        if field.file or (isinstance(item, dict) and _is_file(item)):
            about = item if isinstance(item, dict) else {}
            filename = as_text(about.get("filename") or name)
            kind = about.get("media_type") or field.content_type or mimetypes.guess_type(filename)[0] or BYTES
            yield _part(name, file_bytes(name, item), kind, filename)
        else:
            kind = field.content_type or (JSON if isinstance(item, dict | list) else None)
            yield _part(name, as_text(item).encode(), kind)


def _is_file(item: JsonObject) -> bool:
    return ("filename" in item and "text" in item) or (
        "base64" in item and bool(item.keys() & {"filename", "media_type"})
    )


def _part(name: str, content: bytes, kind: str | None = None, filename: str | None = None) -> bytes:
    head = f'Content-Disposition: form-data; name="{_quotable(name)}"'
    if filename:
        head += f'; filename="{_quotable(filename)}"'
    if kind:
        head += f"\r\nContent-Type: {_quotable(as_text(kind))}"
    return f"{head}\r\n\r\n".encode() + content


def _quotable(text: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in '"\\\r\n'})
