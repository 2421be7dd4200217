"""JSON decoded and encoded a piece at a time, since no other thread runs during one call into C.

Finding where a container's members end takes a tenth of the time that decoding them does. Only that is done whole.
"""

from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Raw

from agentreach.core import codec
from agentreach.core.codec import Json

_WHOLE_BYTES = 1024 * 1024
_PIECES = 64
"""A container with fewer members is entered, since one of them may be nearly all of it."""
_LEVELS = 5
_ENTERED = 5000

_members = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode


def decode(text: str | bytes | bytearray | Raw, levels: int = _LEVELS) -> Json:
    """As `codec.decode`. Each level that is entered is scanned again, so only a few are."""
    if len(text) < _WHOLE_BYTES or not levels:
        return codec.decode(text)
    try:
        members = _members(text)
    except msgspec.ValidationError:
        return codec.decode(text)
    if len(members) < _PIECES:
        if isinstance(members, list):
            return [decode(member, levels - 1) for member in members]
        return {key: decode(member, levels - 1) for key, member in members.items()}
    parts = (codec.decode(codec.encode(part)) for part in _split(members))
    if isinstance(members, list):
        return [member for part in parts for member in part]
    return {key: member for part in parts for key, member in part.items()}


def encode(value: Json) -> bytes:
    """As `codec.encode`."""
    return b"".join(_encoded(value, _ENTERED))


def _encoded(value: Json, allowance: int) -> Iterator[bytes]:
    """Members share their container's `allowance`, which bounds how many are encoded one by one."""
    if not (allowance and type(value) in (list, dict) and value):
        yield codec.encode(value)
        return
    is_list = type(value) is list
    for place, part in enumerate(_split(value)):
        yield b"," if place else b"[" if is_list else b"{"
        if len(value) >= _PIECES:
            yield codec.encode(part)[1:-1]
            continue
        if not is_list:
            yield codec.encode(dict.fromkeys(part, 0))[1:-2]
        (member,) = part if is_list else part.values()
        yield from _encoded(member, allowance // (len(value) + 1))
    yield b"]" if is_list else b"}"


def _split(container: Json) -> Iterator[Json]:
    members, size = iter(container.items() if type(container) is dict else container), len(container) // _PIECES + 1
    while part := type(container)(islice(members, size)):
        yield part
