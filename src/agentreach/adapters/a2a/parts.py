"""Between A2A's parts and Reach's values."""

from contextlib import suppress
from decimal import Decimal

from msgspec import UNSET

from agentreach.adapters.a2a.wire import Artifact, Message, Part
from agentreach.core import bulk, codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.outcome import Outcome

_JSON = "application/json"


def data_part(name: str, value: Json) -> JsonObject:
    """Agents hold a data part's numbers as doubles, so a value that they would round goes as JSON text."""
    content = {"data": value} if _fits_doubles(value) else {"text": codec.as_json(value)}
    return {**content, "mediaType": _JSON, "filename": name}


def words(message: Message | None) -> str:
    """For a question, a reason or a progress report. Any data in it is written out."""
    values = [_value(part, []) for part in message.parts] if message else []
    return "\n".join(map(codec.as_text, values))


def outcome_of(artifacts: list[Artifact], message: Message | None) -> Outcome:
    """One artifact is the result itself. Several go by their names, if those tell them apart."""
    media: list[JsonObject] = []
    if not artifacts:
        return Outcome(data=_content(message.parts, media, "\n") if message else None, media=media)
    values = [_content(artifact.parts, media, "") for artifact in artifacts]
    named = {artifact.name: value for artifact, value in zip(artifacts, values, strict=True) if artifact.name}
    data = values[0] if len(values) == 1 else named if len(named) == len(values) else values
    return Outcome(data=data, text=words(message), media=media)


def _content(parts: list[Part], media: list[JsonObject], between: str) -> Json:
    """An artifact that was streamed has a part for each piece of its text."""
    if len(parts) > 1 and all(part.text is not None and part.media_type != _JSON for part in parts):
        return between.join(part.text or "" for part in parts)
    values = [_value(part, media) for part in parts]
    return values[0] if len(values) == 1 else values


def _value(part: Part, media: list[JsonObject]) -> Json:
    if part.text is not None:
        with suppress(ValueError, RecursionError):
            return bulk.decode(part.text) if part.media_type == _JSON else part.text
        return part.text
    if part.data is not UNSET:
        return part.data
    family = part.media_type.partition("/")[0]
    about = {"filename": part.filename, "media_type": part.media_type, "url": part.url, "base64": part.raw}
    if part.raw and family in ("image", "audio"):
        media.append({"type": family, "data": about.pop("base64"), "mimeType": part.media_type})
    return {key: value for key, value in about.items() if value}


def _fits_doubles(value: Json) -> bool:
    if isinstance(value, dict | list):
        return all(map(_fits_doubles, value.values() if isinstance(value, dict) else value))
    return not (isinstance(value, Decimal) or (isinstance(value, int) and abs(value) > 2**53))
