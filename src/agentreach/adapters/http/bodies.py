"""Request bodies, by media type."""

import base64
import mimetypes
import secrets
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote_plus

from agentreach.adapters.http.frames import SPLITTERS, Lines
from agentreach.adapters.http.reply import media_type
from agentreach.adapters.http.styles import Style, plain_pairs
from agentreach.adapters.values import as_json, as_text
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
BYTES = "application/octet-stream"


class Field(NamedTuple):
    """How one field of a form is written."""

    style: Style | None = None
    content_type: str | None = None
    file: bool = False


_PLAIN = Field()


def encode(content_type: str, value: Json, fields: Mapping[str, Field] | None = None) -> tuple[str, bytes]:
    """The Content-Type to send, and the body."""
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
    try:
        return text.encode(charset or "utf-8")
    except UnicodeError as error:
        raise CallError("invalid_params", f"The body cannot be written in {charset}: {error}.") from None


def file_bytes(name: str, value: Json) -> bytes:
    """A file is given as its text, or as an object with `text` or `base64`."""
    if not isinstance(value, dict):
        return as_text(value).encode()
    try:
        if "base64" in value:
            return base64.b64decode("".join(value["base64"].split()), validate=True)
        return as_text(value["text"]).encode()
    except (ValueError, KeyError, AttributeError):
        raise CallError("invalid_params", f"'{name}' is a file: give it `text`, or valid `base64`.") from None


def form_escaped(value: Json) -> str:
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
    """Built whole, rather than streamed by the client, so that a credential can sign it."""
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
        if field.file or (isinstance(item, dict) and "filename" in item and item.keys() & {"text", "base64"}):
            about = item if isinstance(item, dict) else {}
            filename = as_text(about.get("filename") or name)
            kind = about.get("media_type") or field.content_type or mimetypes.guess_type(filename)[0] or BYTES
            yield _part(name, file_bytes(name, item), kind, filename)
        else:
            kind = field.content_type or (JSON if isinstance(item, dict | list) else None)
            yield _part(name, as_text(item).encode(), kind)


def _part(name: str, content: bytes, kind: str | None = None, filename: str | None = None) -> bytes:
    head = f'Content-Disposition: form-data; name="{_quotable(name)}"'
    if filename:
        head += f'; filename="{_quotable(filename)}"'
    if kind:
        head += f"\r\nContent-Type: {_quotable(as_text(kind))}"
    return f"{head}\r\n\r\n".encode() + content


def _quotable(text: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in '"\\\r\n'})
