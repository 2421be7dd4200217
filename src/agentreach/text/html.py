"""HTML as the text that a reader would see."""

import html
import re

_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|svg)\b.*?(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_VAST_REFERENCE = re.compile(r"&#\d{20,};?")
_PREFORMATTED = re.compile(r"(<pre\b.*?(?:</pre>|\Z))", re.IGNORECASE | re.DOTALL)
_MARKDOWN_FOR_TAGS = (
    (r"<(?:h[1-6]|title)\b[^<>]*+>", "\n# "),
    (r"</t[dh]>\s*+", " | "),
    (r"</?(?:p|div|br|li|tr|h[1-6]|title|pre|dt|dd|section|article|blockquote)\b[^<>]*+>", "\n"),
    (r"""<a\s[^<>]{0,200}?href=["']?(http[^"'\s<>]++)[^<>]*+>((?:[^<]|<(?!/?a\b)){1,200}+)</a>""", r"[\2](\1)"),
    (r"</?[a-z!][^<>]*+>", ""),
)


def readable(page: str) -> str:
    """The words of an HTML page, with its headings and links as Markdown."""
    parts = _PREFORMATTED.split(_UNSEEN.sub("", page))
    page = "".join(part if place % 2 else " ".join(part.split()) for place, part in enumerate(parts))
    for tag, markdown in _MARKDOWN_FOR_TAGS:
        page = re.sub(tag, markdown, page, flags=re.IGNORECASE)
    return html.unescape(_VAST_REFERENCE.sub("\ufffd", page))
