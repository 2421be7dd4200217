"""Finds base64 in JSON that a tool gives as text, as MCP servers often do."""

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.files.display import readable
from agentreach.files.fields import may_hold_base64, says_base64
from agentreach.util import large_json


def is_json_text(value: Json) -> bool:
    """Says whether a value is a text that starts as a JSON object or list does."""
    return isinstance(value, str) and value[:100].lstrip().startswith(("{", "["))


def parsed_for_base64(value: Json, *, is_document: bool = False) -> Json:
    """Parses JSON text that holds base64. Returns any other value as it is.

    Args:
        value: A result. An object with one field, which is how MCP servers wrap a text, has that field parsed.
        is_document: Whether the text may be a file that is about to be edited, such as a notebook. It then stays
            verbatim, unless it is an object that names its own content's encoding.
    """
    if isinstance(value, dict) and len(value) == 1:
        [(key, text)] = value.items()
        data = parsed_for_base64(text, is_document=is_document) if isinstance(text, str) else text
        return value if data is text else {key: data}
    if not (is_json_text(value) and may_hold_base64(codec.encode(value))):
        return value
    try:
        data = large_json.decode(value)
        is_verbatim = is_document and not (isinstance(data, dict) and says_base64(data))
        return value if is_verbatim or readable(data) is data else data
    except (ValueError, RecursionError, CallError):
        return value
