"""Rewriting what is encoded inside a text: base64, percent-encoding, HTML entities and JSON strings.

Each function decodes the encoded stretches of a text, passes them to `rewrite`, and encodes again only those that
changed. Everything else keeps its exact spelling.
"""

import base64
import binascii
import html
import json
import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, unquote_plus

from agentreach.files.content import possible_charsets

Rewrite = Callable[[str], str]

# Mail and GitHub break base64 into lines of 60 to 76 characters.
_BASE64 = re.compile(r"(?<![\w+/-])(?:(?:[\w+/-]{56,}+\r?\n)++[\w+/-]*+|[\w+/-]{10,}+)={0,2}", re.ASCII)
_PERCENT_ENCODED = re.compile(r"(?<![\w.~+*%-])[\w.~+*-]*+%[\w.~+*%-]++", re.ASCII)
_BETWEEN_TAGS = re.compile(r'[^<>"]++')
_ESCAPED_MARKUP = re.compile(r"&(?:quot|lt|apos|#0?3[49]|#x2[27]|#64|#x40);")
_VAST_REFERENCE = re.compile(r"&#\d{20}")
_JSON_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*+)("?)')

SIGNS_OF_ENCODING = r"[%&\\]|[\w+/-]{10}"
may_be_encoded = re.compile(SIGNS_OF_ENCODING, re.ASCII).search
"""A quick test that misses nothing which `in_encoded` would decode."""


def in_encoded(text: str, rewrite: Rewrite) -> str:
    """Rewrites every text that is encoded inside `text`, one level deep."""
    text = in_base64(text, lambda content: in_text_file(content, rewrite))
    if "\\" in text:
        text = _JSON_STRING.sub(lambda found: _in_json_string(found, rewrite), text)
    if "%" in text:
        text = _PERCENT_ENCODED.sub(lambda found: _recoded(found[0], unquote_plus, rewrite, _quote), text)
    if _ESCAPED_MARKUP.search(text):
        text = _BETWEEN_TAGS.sub(lambda found: _in_entities(found[0], rewrite), text)
    return text


def in_base64(text: str, rewrite: Callable[[bytes], bytes]) -> str:
    """Rewrites the bytes of every stretch of base64, in the standard alphabet or the one for URLs."""

    def recoded(found: re.Match[str]) -> str:
        written = found[0].rstrip()
        digits = "".join(written.split()).rstrip("=")
        # A stretch that was cut short may end in a digit that holds no whole byte.
        whole = digits[:-1] if len(digits) % 4 == 1 else digits
        try:
            content = base64.urlsafe_b64decode(whole + "==")
        except binascii.Error:
            return found[0]
        if (changed := rewrite(content)) == content:
            return found[0]
        encode = base64.urlsafe_b64encode if "-" in digits or "_" in digits else base64.b64encode
        return encode(changed).decode() + found[0][len(written) :]

    return _BASE64.sub(recoded, text)


def in_text_file(content: bytes, rewrite: Rewrite) -> bytes:
    """Rewrites bytes as text, in each charset that they may be in. Bytes that are not text are returned unchanged."""
    for charset in possible_charsets(content):
        errors = "surrogatepass" if charset.startswith(("utf-16", "utf-32")) else "surrogateescape"
        with suppress(UnicodeError):
            text = content.decode(charset, errors)
            body = text.removeprefix("\ufeff")
            if (changed := rewrite(body)) != body:
                content = (text[: len(text) - len(body)] + changed).encode(charset, errors)
    return content


def _in_json_string(found: re.Match[str], rewrite: Rewrite) -> str:
    if "\\" not in found[1]:
        return found[0]
    try:
        inner = _recoded(found[1], lambda escaped: json.loads(f'"{escaped}"'), rewrite, _escape)
    except json.JSONDecodeError:
        return found[0]
    return f'"{inner}{found[2]}'


def _in_entities(written: str, rewrite: Rewrite) -> str:
    is_encoded = _ESCAPED_MARKUP.search(written) and not _VAST_REFERENCE.search(written)
    return _recoded(written, html.unescape, rewrite, html.escape) if is_encoded else written


def _recoded(written: str, decode: Rewrite, rewrite: Rewrite, encode: Rewrite) -> str:
    text = decode(written)
    return written if text == written or (changed := rewrite(text)) == text else encode(changed)


def _quote(text: str) -> str:
    return quote(text, safe="[]", errors="surrogatepass")


def _escape(text: str) -> str:
    return json.dumps(text)[1:-1]
