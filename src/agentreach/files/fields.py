"""Finds the fields of a result that hold base64.

JSON that a tool gives as text is searched for such fields too, unless it is a file that the call names, such as a
notebook. A field holds base64 if the output schema, its name or an `encoding` beside it says so. So does one that
starts like a PDF, an image or an archive, or that has over 1,000 characters of base64 and is not named as a token or a
cursor.

A field that holds text is shown as `{"text": …}`, with a `charset` unless that is UTF-8. Any other is shown by its type
and size, or as `hex` for up to 32 bytes.
"""

import re
from collections.abc import Collection

from agentreach.core.codec import Json, JsonObject
from agentreach.core.screening import any_of
from agentreach.core.tool import Tool
from agentreach.files.content import SIGNATURES_IN_BASE64, decoded, is_data_url

_CONTENT_KEYS = ("content", "contents", "data", "body", "value", "payload")
_ENCODING_KEYS = ("encoding", "content_encoding", "contentEncoding", "payload_encoding")
_NAME_KEYS = ("filename", "file_name", "fileName", "name", "path")
_TYPE_KEYS = ("media_type", "mimeType", "mime_type", "content_type", "contentType")

_SHORTEST_WITH_SIGNATURE = 40
_SHORTEST_UNLABELLED = 1024
"""Any shorter base64 that nothing labels may be an id, which the model has to read."""
_OPAQUE_KEY = re.compile(r"token|cursor|signature|next|after|marker", re.IGNORECASE)
_MIXED = re.compile(r"(?=[^a-z]*[a-z])(?=[^A-Z]*[A-Z])(?=\D*\d)[A-Za-z0-9+/_-]{56}")
_LONG_RUN = re.compile(rb'"[A-Za-z0-9+/_-]{56}')
_SAMPLE_BYTES = 256 * 1024
_find_hints = any_of([b"ase64", b"ASE64", *(f'"{start}'.encode() for start in SIGNATURES_IN_BASE64)])


def may_hold_base64(payload: bytes) -> bool:
    """Says whether a result's JSON is worth searching for base64 that its schema does not declare."""
    is_long = len(payload) > _SHORTEST_UNLABELLED
    return bool(_find_hints(payload) or (is_long and _LONG_RUN.search(payload, 0, _SAMPLE_BYTES)))


def content_at(holder: JsonObject, key: str, declared: Collection[str] = ()) -> bytes | None:
    """Returns the bytes in one field of an object, or None if the field does not hold base64.

    Args:
        holder: The object.
        key: The field's name.
        declared: The names of the fields that are known to hold base64.
    """
    value = holder.get(key)
    if not (value and isinstance(value, str) and isinstance(key, str)):
        return None
    is_labelled = key in declared or key.lower().endswith("base64") or (key in _CONTENT_KEYS and says_base64(holder))
    return decoded(value) if is_labelled or (looks_encoded(value) and not _OPAQUE_KEY.search(key)) else None


def says_base64(holder: JsonObject) -> bool:
    """Says whether an object has a field such as `encoding: base64`, which describes its content."""
    return any(holder.get(key) in ("base64", "BASE64", "Base64") for key in _ENCODING_KEYS)


def is_content_key(key: str, beside: Collection[str]) -> bool:
    """Says whether a field is one whose encoding is named by another of the fields beside it."""
    return key in _CONTENT_KEYS and any(name in beside for name in _ENCODING_KEYS)


def looks_encoded(text: str) -> bool:
    """Says whether a text that nothing labels as base64 looks like a file in base64."""
    if len(text) < _SHORTEST_WITH_SIGNATURE:
        return False
    if text.startswith(SIGNATURES_IN_BASE64) or is_data_url(text):
        return True
    return len(text) >= _SHORTEST_UNLABELLED and bool(_MIXED.match(text[:200]))


def only_content(value: Json, declared: Collection[str] = ()) -> tuple[str, bytes] | None:
    """Returns the name and the bytes of an object's base64 field, if the object has exactly one."""
    if not isinstance(value, dict):
        return None
    found = [(key, content) for key in value if (content := content_at(value, key, declared)) is not None]
    return found[0] if len(found) == 1 else None


def described(holder: JsonObject) -> JsonObject:
    """Returns the `filename` and `media_type` that an object gives for its content, as far as it does."""
    about = {}
    for label, keys in (("filename", _NAME_KEYS), ("media_type", _TYPE_KEYS)):
        if given := next((value for key in keys if (value := holder.get(key)) and isinstance(value, str)), None):
            about[label] = given.rpartition("/")[2] if label == "filename" else given
    return about


def declares_base64(schema: JsonObject) -> bool:
    """Says whether a schema's keywords declare a text in base64."""
    return schema.get("contentEncoding") in ("base64", "base64url") or schema.get("format") in ("byte", "base64")


def declared_fields(tool: Tool) -> frozenset[str]:
    """Returns the names of the fields that a tool's output schema declares as base64. Use it through `tool.derived`."""
    declared, others, queue = set[str](), set[str](), [tool.spec.output]
    seen = set[int]()
    for node in queue:
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            queue += node.values() if isinstance(node, dict) else node
            properties = node.get("properties") if isinstance(node, dict) else None
            for name, schema in properties.items() if isinstance(properties, dict) else ():
                if isinstance(schema, dict) and schema.get("type") != "object":
                    (declared if declares_base64(schema) else others).add(name)
    return frozenset(declared - others)
