"""An answer as it came, and what its status says of the request."""

import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from time import time

from pyreqwest.response import Response

from agentreach.adapters.http.urls import origin_of
from agentreach.core.codec import Json
from agentreach.core.errors import Busy, Declined, Interrupted

_QUOTED = 2000
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_XML_CHARSET = re.compile(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.:-]+)""")
# On the web, these labels have always meant their supersets.
_CODECS = {"utf-8": "utf-8-sig", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}


@lru_cache(256)
def media_type(content_type: str) -> tuple[str, str | None]:
    """The type without its parameters, and its charset."""
    charset = _CHARSET.search(content_type)
    return content_type.partition(";")[0].strip().lower(), charset[1].lower() if charset else None


class Reply:
    __slots__ = ("_response", "body", "charset", "frames", "media_type", "status", "url")

    def __init__(self, url: str, response: Response) -> None:
        self._response = response
        self.url = url
        self.status = response.status
        self.media_type, self.charset = media_type(self.header("content-type") or "")
        self.body = b""
        self.frames: list[Json] | None = None
        """In place of `body`, for an answer that was streamed."""

    def header(self, name: str) -> str | None:
        try:
            return self._response.get_header(name)
        except ValueError:  # Not ASCII.
            return None

    def text(self, errors: str = "strict") -> str:
        """Raises LookupError for a charset that Python does not know."""
        declared = _XML_CHARSET.match(self.body)
        charset = self.charset or (declared[1].decode().lower() if declared else "utf-8")
        return self.body.decode(_CODECS.get(charset, charset), errors)

    def raise_for_status(self) -> None:
        if self.status < 300:
            return
        message = f"{origin_of(self.url)} answered HTTP {self.status}"
        message += f": {detail}" if (detail := self._detail()) else "."
        if self.status >= 500:
            raise Interrupted(message, retry_after=self._retry_after())
        if self.status in (408, 429):
            raise Busy(message, retry_after=self._retry_after())
        raise Declined(message)

    def _detail(self) -> str:
        try:
            text = self.text("replace")[: 50 * _QUOTED]
        except LookupError:
            return ""
        if self.media_type == "text/html":
            text = re.sub(r"(?is)<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", " ", text)
        return excerpt(text)

    def _retry_after(self) -> float | None:
        value = (self.header("retry-after") or "").strip()
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
            return float(value)
        with suppress(ValueError, OverflowError):
            return max(0, parsedate_to_datetime(value).timestamp() - time())
        return None


def excerpt(text: str) -> str:
    """The start of an error's body. It ends between words, since half a secret would escape redaction."""
    text = re.sub(r"\s*\n\s*", " ", text.strip())
    if len(text) <= _QUOTED:
        return text
    whole_words = re.sub(r"""^[^\s"',<>]*""", "", text[_QUOTED::-1], flags=re.ASCII)[::-1]
    return f"{whole_words}… ({len(text) - len(whole_words):,} more characters)"
