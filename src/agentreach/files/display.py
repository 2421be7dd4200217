"""Shows a result to a model without its base64."""

from collections.abc import Collection

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.file import File
from agentreach.files.content import decoded, media_type_of, text_of
from agentreach.files.download import is_download
from agentreach.files.fields import content_at, looks_encoded, only_content

_LONGEST_IN_HEX = 32
"""So few bytes are an id or a hash, which the model may need to read."""


def readable(value: Json, declared: Collection[str] = ()) -> Json:
    """Returns a copy of a value with each base64 field described, or the value itself if it has none.

    Args:
        value: A result, or a part of one.
        declared: The names of the fields that are known to hold base64.
    """
    if isinstance(value, list):
        items = [_item(item, declared) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not isinstance(value, dict):
        return value
    shown: JsonObject = {}
    for key, child in value.items():
        if (content := content_at(value, key, declared)) is None:
            shown[key] = readable(child, declared)
        elif key == "base64":
            shown = description(content) | shown
        else:
            shown[key] = description(content)
    return value if all(key in shown and shown[key] is child for key, child in value.items()) else shown


def _item(item: Json, declared: Collection[str]) -> Json:
    content = decoded(item) if isinstance(item, str) and looks_encoded(item) else None
    return readable(item, declared) if content is None else description(content)


def description(content: bytes) -> JsonObject:
    """Describes bytes by their text if they are text, and otherwise by their type and size."""
    if found := text_of(content):
        return {"text": found[0]} if found[1] == "utf-8" else {"text": found[0], "charset": found[1]}
    if len(content) <= _LONGEST_IN_HEX:
        return {"hex": content.hex()}
    return {"media_type": media_type_of(content) or "application/octet-stream", "bytes": len(content)}


def file_note(data: Json, file: File | None, handle: str, declared: Collection[str]) -> str:
    """Returns the line that tells a model what file it has, and how to pass that file on."""
    if file and is_download(file):
        about = ", ".join(filter(None, (file.name, file.media_type, f"{file.size:,} bytes")))
        return f"[File: {about}. To pass it on: {codec.as_json({'$from': handle})}]"
    source = handle if only_content(data, declared) else f"{handle}.<path>"
    reference = codec.as_json({"$from": source})
    if _has_bytes(data):
        return f"[A binary value is shown as its text, its hex, or its type and size. To pass one on: {reference}]"
    return f"[Base64 is shown decoded. To pass the file on: {reference}]"


def _has_bytes(data: Json) -> bool:
    """Says whether rows have a cell that holds bytes, such as a SQL blob, which was no base64 at its source."""
    rows = (row for row in data if isinstance(row, dict)) if isinstance(data, list) else ()
    return any(isinstance(cell, dict) and cell.keys() == {"base64"} for row in rows for cell in row.values())
