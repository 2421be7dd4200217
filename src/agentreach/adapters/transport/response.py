"""Reads an HTTP response, and turns it into an outcome or an error.

JSON becomes its value, with every number exact. A key that is repeated with different values keeps the last, with a
warning. Invalid JSON is given as text, with a warning.

Text and XML become a string, decoded by the charset that the header, a byte order mark, XML or HTML declares, or else
as UTF-8. Labels mean what they do in a browser, so `iso-8859-1` is windows-1252.

An empty answer becomes `{status}`, with `location` if it has one, and an `openapi` tool adds its description's
`meaning` for that status. An answer to HEAD, or an empty one to OPTIONS, becomes `{status, headers}`, without cookies
and headers named like a key or token. An image or audio becomes `{media_type, bytes}`, and its content is a block in
`media`. Other bytes become `{media_type, bytes, base64}`, with `filename` if the server gives one, and a model sees
them as a file.

An answer may be compressed with gzip, deflate, Brotli or Zstandard. Every member or frame is read, and data that is cut
short fails like a broken link. The 64 MiB result limit counts decompressed bytes as they are read.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from pyreqwest.response import Response

from agentreach.adapters.common import failure_of
from agentreach.adapters.transport.charsets import BYTE_ORDER_MARKS, codec_for, decode
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.urls import origin_of
from agentreach.adapters.values import as_text, parsed_outcome
from agentreach.config.credentials import Envelope
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import Failed
from agentreach.core.file import File
from agentreach.core.outcome import Outcome
from agentreach.core.secrets import Secrets
from agentreach.files.download import given_name, name_in
from agentreach.redaction.quotations import quote
from agentreach.text.html import readable
from agentreach.text.paths import at, parse_setting
from agentreach.util import large_json

GARBLED = "Some bytes of the answer are not valid in its charset, and are shown as \ufffd."

_QUOTED = 2000
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
# Only a byte order mark declares UTF-16, since no text in it could be read as ASCII.
_DECLARATION = re.compile(r"""<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?(?!utf-16)([\w.:-]+)""", re.I | re.A)

# These headers are left out of results, because they sign someone in or concern only the connection.
_WITHHELD = re.compile(r"cookie|auth|token|key|secret|session|^(connection|transfer-encoding|keep-alive)$")

_ABSENT = object()
_TEXT_ENDINGS = ("json", "+xml", "/xml", "yaml", "javascript", "urlencoded", "/graphql", "/sql", "/csv", "toml")


@lru_cache(256)
def media_type(content_type: str) -> tuple[str, str | None]:
    """Splits a Content-Type header into the type without its parameters, and the charset."""
    charset = _CHARSET.search(content_type)
    return content_type.partition(";")[0].strip().lower(), charset[1].lower() if charset else None


class Reply:
    """An HTTP response whose body, or whose stream of frames, has been read."""

    __slots__ = (
        "_response",
        "_secrets",
        "body",
        "charset",
        "document",
        "frames",
        "is_binary",
        "media_type",
        "method",
        "status",
        "url",
    )

    def __init__(self, request: Request, response: Response, secrets: Secrets) -> None:
        self._secrets = secrets
        self._response = response
        self.method, self.url = request.method, request.url
        self.status = response.status
        self.media_type, self.charset = media_type(self.header("content-type") or "")
        self.body = b""
        self.is_binary = False
        """Whether the body turned out to be neither JSON nor text."""
        self.document: Json = None
        """The parsed body, if the result is only the part of it inside an envelope."""
        self.frames: list[Json] | None = None
        """In place of `body`, for an answer that was streamed."""

    @property
    def is_large_result(self) -> bool:
        """Whether this is a success whose body is large enough to be parsed in a thread."""
        return len(self.body) > large_json.SMALL and self.status < 300

    def header(self, name: str) -> str | None:
        """Returns a header's value, or None if the header is missing or is not ASCII."""
        try:
            return self._response.get_header(name)
        except ValueError:  # Not ASCII.
            return None

    def has_any_header(self, names: frozenset[str]) -> bool:
        """Says whether the response has a header with one of these lower-case names."""
        return not names.isdisjoint(self._response.headers)

    def headers(self) -> dict[str, str]:
        """Returns the headers that are ASCII, with the values of a repeated name joined by commas."""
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
        """Raises a CallError that quotes the body, unless the status is below 300."""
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
        # A secret may be recognisable only before its character references are decoded, or only after.
        scrub = self._secrets.scrub
        return _one_line(scrub(readable(scrub(page), markdown=False)))

    def excerpt(self, text: str) -> str:
        """Returns the start of a text for an error message, on one line and without secrets.

        Secrets are removed before the text is cut, because half of a secret would not be recognised.
        """
        return excerpt(self._secrets.scrub(text[: 100 * _QUOTED]))


def excerpt(text: str) -> str:
    """Returns the start of an error's text, on one line."""
    return quote(text, _one_line)


def _one_line(text: str) -> str:
    text = " ".join(filter(None, map(str.strip, text.splitlines())))
    return text if len(text) <= _QUOTED else f"{text[:_QUOTED]}… (cut)"


def _status_and_headers(reply: Reply) -> JsonObject:
    """Returns the status and the headers as a result, for a request such as HEAD whose response has no body."""
    headers = {name: value for name, value in reply.headers().items() if not _WITHHELD.search(name)}
    return {"status": reply.status, "headers": headers}


def _header_caveats(reply: Reply) -> Iterator[Caveat]:
    """Yields a caveat for each header which says that the body is not the whole result."""
    if reply.status == 206:
        part = reply.excerpt(reply.header("content-range") or "HTTP 206")
        yield Caveat("truncated", f"The service sent only a part of the content: {part}")
    if reply.status in (201, 202) and reply.body and (location := reply.header("location")):
        # Most services repeat the new id in the body.
        identifier = re.escape(location.rstrip("/").rpartition("/")[2].encode())
        if not re.search(rb"(?<![\w.-])%s(?![\w.-])" % identifier, reply.body):
            yield Caveat("backend", f"The service gives the location of the result as {reply.excerpt(location)}")


def outcome_of(reply: Reply, envelope: Envelope | None, warnings: list[str]) -> Outcome:
    """Turns a response into an outcome. Raises CallError for a status or an envelope that reports a failure.

    Args:
        reply: The response.
        envelope: Where the service puts its status code and data, if it wraps its responses.
        warnings: Receives warnings about a body that could not be read as it was labelled.
    """
    if reply.status >= 300:
        if reply.status not in (303, 304):
            reply.raise_for_status()
        return Outcome(data={"status": reply.status, "location": reply.header("location")})
    if reply.method == "HEAD" or (reply.method == "OPTIONS" and not reply.body):
        return Outcome(data=_status_and_headers(reply))
    outcome = _content(reply, envelope, warnings)
    if reply.status != 200:
        outcome.caveats += _header_caveats(reply)
    outcome.file, outcome.response = _file(reply, outcome), reply
    return outcome


def _content(reply: Reply, envelope: Envelope | None, warnings: list[str]) -> Outcome:
    if reply.frames is not None:
        return Outcome(data=reply.frames)
    if not reply.body:
        location = reply.header("location")
        return Outcome(data={"status": reply.status} | ({"location": location} if location else {}))
    kind = reply.media_type
    # A service with an envelope sends JSON, whatever its Content-Type says.
    if kind.endswith("json") or not kind or envelope:
        try:
            outcome = parsed_outcome(_utf8(reply), warnings)
        except (ValueError, LookupError, RecursionError):
            if kind.endswith("json"):
                warnings.append("The answer is labelled JSON but is not valid, so it is given as text.")
        else:
            return Outcome(data=_unwrap(reply, outcome.data, envelope, warnings)) if envelope else outcome
    text = _text(reply, warnings)
    if text is not None and envelope:
        warnings.append("The answer is not in the service's envelope, so it may be an error page.")
    return _binary(reply) if text is None else Outcome(data=text)


def _file(reply: Reply, outcome: Outcome) -> File | None:
    """Describes a body that may be passed on as a file. An API's ordinary JSON is none."""
    disposition, is_text = reply.header("content-disposition"), isinstance(outcome.data, str)
    if not (reply.body and (disposition or is_text or reply.is_binary)) or reply.document is not None:
        return None
    is_exact = reply.is_binary or (is_text and outcome.data.encode(errors="replace") == reply.body)
    return File(
        given_name(disposition or "") or name_in(reply.url),
        reply.media_type or ("text/plain" if is_text else "application/octet-stream"),
        len(reply.body),
        is_attachment=bool(disposition) or reply.is_binary,
        base64=None if is_exact else base64.b64encode(reply.body).decode(),
    )


def _utf8(reply: Reply) -> bytes:
    plain = reply.charset in (None, "utf-8") and not reply.body.startswith(BYTE_ORDER_MARKS)
    return reply.body if plain else reply.text().encode()


def _text(reply: Reply, warnings: list[str]) -> str | None:
    """Returns the body as text, or None if the body is not text."""
    kind = reply.media_type
    if not kind:
        with suppress(UnicodeError):
            return reply.text()
    elif kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS):
        try:
            text = reply.text("replace")
        except LookupError:
            warnings.append("The answer's charset is unknown, so it is given as bytes.")
            return None
        if "\ufffd" in text:
            warnings.append(GARBLED)
        return text
    return None


def _binary(reply: Reply) -> Outcome:
    kind, encoded = reply.media_type or "application/octet-stream", base64.b64encode(reply.body).decode()
    reply.is_binary = True
    about: JsonObject = {"media_type": kind, "bytes": len(reply.body)}
    if name := given_name(reply.header("content-disposition") or ""):
        about["filename"] = name
    family = kind.partition("/")[0]
    if family in ("image", "audio"):
        return Outcome(data=about, media=[{"type": family, "data": encoded, "mimeType": kind}])
    return Outcome(data={**about, "base64": encoded})


def _unwrap(reply: Reply, answer: Json, envelope: Envelope, warnings: list[str]) -> Json:
    code = at(answer, parse_setting(envelope.code), _ABSENT)
    if code is _ABSENT:
        warnings.append(f"The answer has no '{envelope.code}', so it is not in the service's envelope.")
        return answer
    # The codes are compared as text, so that "0" equals 0 while false does not.
    if as_text(code) not in map(as_text, envelope.ok if isinstance(envelope.ok, list) else [envelope.ok]):
        detail = at(answer, parse_setting(envelope.message), _ABSENT) if envelope.message else _ABSENT
        quoted = reply.excerpt(as_text(answer if detail is _ABSENT else detail))
        raise Failed(f"The service answered with {envelope.code} {reply.excerpt(as_text(code))}: {quoted}")
    reply.document = answer
    data = at(answer, parse_setting(envelope.data), _ABSENT)
    return answer if data is _ABSENT else data
