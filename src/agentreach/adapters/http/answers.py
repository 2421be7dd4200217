"""From a successful answer to an Outcome."""

import base64
from contextlib import suppress

from agentreach.adapters.http.charsets import BYTE_ORDER_MARKS
from agentreach.adapters.http.headers import described, what_is_elsewhere
from agentreach.adapters.http.reply import GARBLED, Reply
from agentreach.adapters.values import as_text, parsed_outcome
from agentreach.config.services import Envelope
from agentreach.core.codec import Json
from agentreach.core.dotted import at
from agentreach.core.errors import Failed
from agentreach.core.outcome import Outcome

_ABSENT = object()
_TEXT_ENDINGS = ("json", "+xml", "/xml", "yaml", "javascript", "urlencoded", "/graphql", "/sql", "/csv", "toml")


def outcome_of(reply: Reply, envelope: Envelope | None, warnings: list[str]) -> Outcome:
    if reply.status >= 300:
        if reply.status not in (303, 304):
            reply.raise_for_status()
        return Outcome(data={"status": reply.status, "location": reply.header("location")})
    if reply.method == "HEAD" or (reply.method == "OPTIONS" and not reply.body):
        return Outcome(data=described(reply))
    outcome = _content(reply, envelope, warnings)
    outcome.caveats += what_is_elsewhere(reply)
    return outcome


def _content(reply: Reply, envelope: Envelope | None, warnings: list[str]) -> Outcome:
    if reply.frames is not None:
        return Outcome(data=reply.frames)
    if not reply.body:
        location = reply.header("location")
        return Outcome(data={"status": reply.status, "location": location} if location else None)
    kind = reply.media_type
    # A service with an envelope speaks JSON, whatever it calls it.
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


def _utf8(reply: Reply) -> bytes:
    plain = reply.charset in (None, "utf-8") and not reply.body.startswith(BYTE_ORDER_MARKS)
    return reply.body if plain else reply.text().encode()


def _text(reply: Reply, warnings: list[str]) -> str | None:
    """None for an answer that is not text."""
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
    about = {"media_type": kind, "bytes": len(reply.body)}
    family = kind.partition("/")[0]
    if family in ("image", "audio"):
        return Outcome(data=about, media=[{"type": family, "data": encoded, "mimeType": kind}])
    return Outcome(data={**about, "base64": encoded})


def _unwrap(reply: Reply, answer: Json, envelope: Envelope, warnings: list[str]) -> Json:
    code = at(answer, envelope.code, _ABSENT)
    if code is _ABSENT:
        warnings.append(f"The answer has no '{envelope.code}', so it is not in the service's envelope.")
        return answer
    # As text, so that "0" is 0 while false is not.
    if as_text(code) not in map(as_text, envelope.ok if isinstance(envelope.ok, list) else [envelope.ok]):
        detail = at(answer, envelope.message, _ABSENT) if envelope.message else _ABSENT
        quoted = reply.excerpt(as_text(answer if detail is _ABSENT else detail))
        raise Failed(f"The service answered with {envelope.code} {reply.excerpt(as_text(code))}: {quoted}")
    data = at(answer, envelope.data, _ABSENT)
    return answer if data is _ABSENT else data
