"""Finds and replaces secrets in JSON values, including secrets inside base64 that holds other content too.

A secret is also found URL-encoded, JSON-escaped, HTML-escaped, inside base64, and inside a binary attachment.
Replacement works on values and never on JSON's syntax: a number that holds a secret becomes the string `"[redacted]"`.

The messages, tracebacks and `extra` fields of every logger in the process are cleaned before any handler sees them. In
other loggers than Reach's, a word-like secret is hidden only after a label, as in successful data. Whatever is logged
during a call is also under that call's `record` masks, and while any such mask is set, Reach's own tracebacks leave out
the exceptions' messages.
"""

import base64
import re
from contextlib import suppress

from agentreach.core.codec import Json, rewritten
from agentreach.core.screening import windows
from agentreach.core.secrets import REDACTED, Secrets
from agentreach.redaction.encoded import in_base64, in_text_file

_BASE64_LINE = 56
_BACKSLASH, _LINE_FEED, _CARRIAGE_RETURN = b"\\\n\r"
# Each pattern begins with its line end, as it stands in a text or in JSON, because a search for that is fast.
_BASE64_LINE_ENDS = {
    first: re.compile(rb"%b(?<=[\w+/-]{%d}%b)" % (end, _BASE64_LINE, end))
    for first, end in ((_BACKSLASH, rb"\\[rn]"), (_LINE_FEED, rb"\n"), (_CARRIAGE_RETURN, rb"\r"))
}


def holds_secret(secrets: Secrets, data: bytes) -> bool:
    """Returns whether a text or encoded JSON holds a secret. Wrapped base64 is searched with its lines joined."""
    found_in = secrets.found_in
    if found_in(data):
        return True
    has_line_end = _BACKSLASH in data or _LINE_FEED in data or _CARRIAGE_RETURN in data
    is_wrapped = has_line_end and any(
        line_end.search(data, start, end)
        for first, line_end in _BASE64_LINE_ENDS.items()
        if first in data
        for start, end in windows(len(data), 1)
    )
    return is_wrapped and found_in(data.replace(b"\\r", b"").replace(b"\\n", b"").translate(None, b"\r\n"))


def redacted(secrets: Secrets, value: Json) -> Json:
    """Replaces the secrets in a value. Base64 that holds a secret among other content stays valid base64."""

    def blanked(content: bytes) -> bytes:
        clean = _blanked(secrets, content)
        # A secret that is all of the content is left for `redact`, which puts a readable placeholder there.
        return content if clean == REDACTED.encode() else clean

    def in_text(item: Json, key: str) -> Json:
        return clean if isinstance(item, str) and (clean := in_base64(item, blanked)) != item else item

    return secrets.redact(rewritten(value, in_text))


def redacted_media(secrets: Secrets, value: Json, key: str) -> Json:
    """Replaces the secrets in one field of an image, a sound or an embedded resource."""
    if isinstance(value, str) and key in ("data", "blob"):
        with suppress(ValueError):
            content = base64.b64decode(value, validate=True)
            clean = _blanked(secrets, content)
            return value if clean is content else base64.b64encode(clean).decode()
    return redacted(secrets, value) if isinstance(value, str) else value


def _blanked(secrets: Secrets, content: bytes) -> bytes:
    """Replaces the secrets in a file. Zero bytes may mean that it is text in a wide charset, such as UTF-16."""
    return secrets.blanked(in_text_file(content, secrets.redact) if b"\0" in content else content)
