"""Decodes base64, and tells text from other bytes."""

import base64
import codecs
import re

_FROM_URL_SAFE = str.maketrans("-_", "+/", "\r\n")
_DATA_URL = re.compile(r"data:([\w.+/-]*)(?:;[\w=.-]+)*;base64,")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x19\x1c-\x1f\x7f]")
_NOT_ASCII = bytes(range(128, 256))
_SHORTEST_GUESS = 16
_SHORTEST_BY_CHANCE = 64
"""Fewer bytes than this may be free of control characters by chance."""
_BINARY_BYTES = bytes([*range(0x09), *range(0x0E, 0x1A), *range(0x1C, 0x20)])
_BYTES_FOR_A_STRAY = 50
"""Text may have one control character in this many bytes. Random bytes have one in ten."""
_LEGACY_CHARSETS = ("windows-1252", "gb18030", "cp932")
# Without a byte order mark, these are recognised by the zero bytes of some ASCII characters at the start.
_WIDE_CHARSETS = {
    "utf-32-le": re.compile(rb"\xff\xfe\0\0|(?:[\t-~]\0\0\0){4}"),
    "utf-32-be": re.compile(rb"\0\0\xfe\xff|(?:\0\0\0[\t-~]){4}"),
    "utf-16-le": re.compile(rb"\xff\xfe|(?:..){0,32}?(?:[\t-~]\0){4}", re.DOTALL),
    "utf-16-be": re.compile(rb"\xfe\xff|(?:..){0,32}?(?:\0[\t-~]){4}", re.DOTALL),
}
_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b\x08": "application/gzip",
}
SIGNATURES_IN_BASE64 = tuple(base64.b64encode(start).decode()[: len(start) * 4 // 3] for start in _SIGNATURES)


def decoded(text: str) -> bytes | None:
    """Decodes base64 in either alphabet, wrapped or not, or a `data:` URL. Returns None for any other text."""
    if prefix := _DATA_URL.match(text):
        text = text[prefix.end() :]
    digits = text.translate(_FROM_URL_SAFE).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None


def encoded(content: bytes) -> str:
    """Encodes bytes as standard base64."""
    return base64.b64encode(content).decode()


def is_data_url(text: str) -> bool:
    """Says whether a text is a `data:` URL with its content in base64."""
    return bool(_DATA_URL.match(text))


def media_type_of(content: bytes) -> str | None:
    """Returns the type of a file in a common format, from its first bytes."""
    return next((kind for start, kind in _SIGNATURES.items() if content.startswith(start)), None)


def text_of(content: bytes) -> tuple[str, str] | None:
    """Returns bytes as text with the charset that gives the same bytes back, or None if they are not text.

    A byte order mark stays in the text. What is not Unicode is read as Windows-1252 if it is mostly ASCII.
    """
    if media_type_of(content):
        return None
    charsets = ["utf-8"]
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charsets = ["utf-16-le" if content.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"]
    elif len(content) >= _SHORTEST_GUESS and len(content.translate(None, _NOT_ASCII)) > 0.8 * len(content):
        charsets.append("windows-1252")
    for charset in charsets:
        try:
            text = content.decode(charset)
        except UnicodeError:
            continue
        return None if _CONTROL.search(text) else (text, charset)
    return None


def possible_charsets(content: bytes) -> list[str]:
    """Returns every common charset in which bytes may be text, which is none for a binary file.

    Masks must find text wherever a reader could, so this accepts more than `text_of` does.
    """
    body = content.rstrip(b"\0")
    strays = len(body) - len(body.translate(None, _BINARY_BYTES))
    if strays and media_type_of(content):
        return []
    if strays * _BYTES_FOR_A_STRAY > len(body) or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _wide_charsets(content)
    if _decodes(content, "utf-8"):
        return ["utf-8"]
    if len(content) < _SHORTEST_BY_CHANCE and not text_of(content):
        return []
    # Text in UTF-8 may have a few bad bytes.
    return ["utf-8", *(charset for charset in _LEGACY_CHARSETS if _decodes(content, charset))]


def _wide_charsets(content: bytes) -> list[str]:
    return [charset for charset, start in _WIDE_CHARSETS.items() if start.match(content)]


def _decodes(content: bytes, charset: str) -> bool:
    try:
        content.decode(charset)
    except UnicodeError:
        return False
    return True
