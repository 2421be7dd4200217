"""Warns of the values that parsing loses when a JSON object gives one key twice."""

import json
import re

import msgspec

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.util import large_json

_WARNING = "The answer repeats a key with different values, and only the last is given: "
_MOST_NAMED = 5

NAMED_KEYS = re.compile(rf"(?<={_WARNING}).+")
"""Finds the keys that a warning names. A mask hides them, since they may be those of a masked object."""


def repeated_keys(text: bytes | bytearray, encoded: bytes) -> list[str]:
    """Returns a warning if an object in JSON text gives one key different values, of which parsing keeps the last.

    Args:
        text: The JSON as it was received.
        encoded: The parsed value, encoded again. A lost member takes its colon with it, so comparing the numbers of
            colons spares nearly every answer a second parse.
    """
    if text == encoded or (text.count(b":") == encoded.count(b":") and not _escapes_colon(text)):
        return []
    keys: dict[str, None] = {}

    def note_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
        if len(members := dict(pairs)) < len(pairs):
            keys.update((key, None) for key, value in pairs if codec.encode(value) != codec.encode(members[key]))
        return members

    json.loads(text, object_pairs_hook=note_repeats, parse_float=codec.exact_number)
    named = ", ".join(codec.as_json(key[:80]) for key in list(keys)[:_MOST_NAMED])
    return [f"{_WARNING}{named}."] if keys else []


def lost_in_parsing(text: bytes | bytearray, parsed: Json) -> list[str]:
    """Returns the warning of `repeated_keys`, for a value that has not been encoded again."""
    return repeated_keys(
        text, large_json.encode_in_chunks(parsed) if len(text) > large_json.SMALL else codec.encode(parsed)
    )


class _Repeat(str):
    """A key that its object already has. It equals no other key, so a dict keeps both."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def decode_keeping_repeats(text: str) -> Json:
    """Parses JSON text and keeps every value of a repeated key, for `encode_keeping_repeats` to write back."""

    def members_of(pairs: list[tuple[str, Json]]) -> JsonObject:
        members: JsonObject = {}
        for key, value in pairs:
            members[_Repeat(key) if key in members else key] = value
        return members

    return json.loads(text, object_pairs_hook=members_of, parse_float=codec.exact_number)


encode_keeping_repeats = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def _escapes_colon(text: bytes | bytearray) -> bool:
    return b"\\" in text and (b"\\u003a" in text or b"\\u003A" in text)
