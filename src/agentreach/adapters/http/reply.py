"""An answer as it came, and what its status says of the request."""

import re
from contextlib import suppress
from functools import lru_cache

from pyreqwest.response import Response

from agentreach.adapters.credentials.request import Request
from agentreach.adapters.http.charsets import codec_for, decode
from agentreach.adapters.http.urls import origin_of
from agentreach.adapters.statuses import failure_of
from agentreach.core import bulk
from agentreach.core.codec import Json
from agentreach.core.quotations import quote
from agentreach.core.secrets import Secrets

GARBLED = "Some bytes of the answer are not valid in its charset, and are shown as \ufffd."

_QUOTED = 2000
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
# Only a byte order mark declares UTF-16, since no text in it could be read as ASCII.
_DECLARATION = re.compile(r"""<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?(?!utf-16)([\w.:-]+)""", re.I | re.A)


@lru_cache(256)
def media_type(content_type: str) -> tuple[str, str | None]:
    """The type without its parameters, and its charset."""
    charset = _CHARSET.search(content_type)
    return content_type.partition(";")[0].strip().lower(), charset[1].lower() if charset else None


class Reply:
    __slots__ = ("_response", "_secrets", "body", "charset", "frames", "media_type", "method", "status", "url")

    def __init__(self, request: Request, response: Response, secrets: Secrets) -> None:
        self._secrets = secrets
        self._response = response
        self.method, self.url = request.method, request.url
        self.status = response.status
        self.media_type, self.charset = media_type(self.header("content-type") or "")
        self.body = b""
        self.frames: list[Json] | None = None
        """In place of `body`, for an answer that was streamed."""

    @property
    def is_large_result(self) -> bool:
        return len(self.body) > bulk.SMALL and self.status < 300

    def header(self, name: str) -> str | None:
        try:
            return self._response.get_header(name)
        except ValueError:  # Not ASCII.
            return None

    def headers(self) -> dict[str, str]:
        """Those that are ASCII, with the values of a repeated name joined."""
        found = {}
        for name in self._response.headers:
            with suppress(ValueError):
                found[name] = ", ".join(self._response.get_header_all(name))
        return found

    def text(self, errors: str = "strict") -> str:
        """Returns the body as text. Raises LookupError for an unknown charset."""
        if not self.media_type:
            # This may be any file, so bytes that look like UTF-16's byte order mark prove nothing.
            return self.body.decode("utf-8-sig", errors)
        return decode(self.body, codec_for(self.charset or self.declared_charset() or "utf-8"), errors)

    def declared_charset(self) -> str | None:
        """Returns the charset that an XML or HTML body names for itself."""
        found = self.media_type.endswith(("xml", "html")) and _DECLARATION.search(self.body[:1024].decode("latin-1"))
        return found[1].lower() if found else None

    def raise_for_status(self) -> None:
        if self.status < 300:
            return
        message = f"{origin_of(self.url)} answered HTTP {self.status}"
        message += f": {detail}" if (detail := self._detail()) else "."
        raise failure_of(self.status, message, self.header("retry-after"))

    def _detail(self) -> str:
        try:
            text = self.text("replace")[: 100 * _QUOTED]
        except LookupError:
            return ""
        return quote(text, self._page_excerpt) if self.media_type == "text/html" else self.excerpt(text)

    def _page_excerpt(self, page: str) -> str:
        return _one_line(self._secrets.scrub(re.sub(r"(?is)<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", " ", page)))

    def excerpt(self, text: str) -> str:
        """Secrets go before the cut, since half of one would no longer be recognised."""
        return excerpt(self._secrets.scrub(text[: 100 * _QUOTED]))


def excerpt(text: str) -> str:
    """The start of an error's text, on one line."""
    return quote(text, _one_line)


def _one_line(text: str) -> str:
    text = " ".join(filter(None, map(str.strip, text.splitlines())))
    return text if len(text) <= _QUOTED else f"{text[:_QUOTED]}… (cut)"
