"""Decodes and encodes large JSON within a bound on memory, and without holding up other threads.

No other thread can run during one call into C, so a large value is handled in chunks. Only the search for the ends of a
container's members is done in one call, and that takes a tenth of the time that decoding them does.
"""

import threading
from collections.abc import Iterator
from io import BytesIO
from itertools import islice

import msgspec
from msgspec import Raw

from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.util.interpreter import uncollected

_WHOLE_BYTES = 1024 * 1024
_PIECES = 64
"""A container with fewer members is entered, since one of them may be nearly all of it."""
_LEVELS = 5
_ENTERED = 5000
MANY_ROWS = 10_000

_SIZED = (str, list, dict)

_members = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode


def decode_in_chunks(text: str | bytes | bytearray | Raw, levels: int = _LEVELS) -> Json:
    """Decodes JSON as `codec.decode` does, in chunks. Each level that is entered is scanned again, so few are."""
    if len(text) < _WHOLE_BYTES or not levels:
        return codec.decode(text)
    try:
        members = _members(text)
    except msgspec.ValidationError:
        return codec.decode(text)
    if len(members) < _PIECES:
        if isinstance(members, list):
            return [decode_in_chunks(member, levels - 1) for member in members]
        return {key: decode_in_chunks(member, levels - 1) for key, member in members.items()}
    parts = (codec.decode(codec.encode(part)) for part in _split(members))
    if isinstance(members, list):
        return [member for part in parts for member in part]
    return {key: member for part in parts for key, member in part.items()}


def looks_large(value: Json) -> bool:
    """Says whether a value, or a field of it, is a long text or list. This takes no time, unlike measuring it."""
    parts = value.values() if type(value) is dict and len(value) <= MANY_ROWS else (value,)
    return any(len(part) > (SMALL if type(part) is str else MANY_ROWS) for part in parts if type(part) in _SIZED)


def encode_in_chunks(value: Json) -> bytes:
    """Encodes a value as `codec.encode` does, in chunks."""
    # Joining the chunks would take twice the memory.
    (buffer := BytesIO()).writelines(_encoded(value, _ENTERED))
    return buffer.getvalue()


def _encoded(value: Json, allowance: int) -> Iterator[bytes]:
    """Yields the chunks of a value. Members share the `allowance`, which bounds how many are encoded singly."""
    if type(value) is str and len(value) > _WHOLE_BYTES:
        yield b'"'
        yield from (codec.encode(value[at : at + SMALL])[1:-1] for at in range(0, len(value), SMALL))
        yield b'"'
        return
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


SMALL = 256 * 1024
"""JSON that is shorter needs none of this."""

_AS_LISTS = bytes.maketrans(b"{}", b"[]")
_UNCOUNTED = bytes(set(range(256)) - set(b'",[]{}'))


def decode(text: str | bytes | bytearray) -> Json:
    """Decodes JSON from a back end, and raises CallError first if the JSON has too many values."""
    if len(text) < SMALL:
        return codec.decode(text)
    # In pieces, each member of a flat list would take twice the memory. On the loop's thread, they would help nobody.
    whole = check(text) > limits.RESULT_VALUES / 3 or threading.current_thread() is threading.main_thread()
    with uncollected():
        return codec.decode(text) if whole else decode_in_chunks(text)


def check(text: str | bytes | bytearray) -> int:
    """Returns the number of values in JSON, or 0 for short text. Raises CallError if there are too many."""
    # Nothing is denser than lists within lists.
    return within_limit(values_in(text)) if len(text) / 2 * limits.CONTAINER_VALUES > limits.RESULT_VALUES else 0


def within_limit(values: int) -> int:
    """Returns a count of values, or raises CallError if the count is past the limit for one result."""
    if values > limits.RESULT_VALUES:
        message = (
            f"The result has more than {limits.RESULT_VALUES:,} values, counting each list or object as "
            f"{limits.CONTAINER_VALUES}. Ask the tool for less."
        )
        raise CallError("too_large", message, executed="yes")
    return values


def values_in(text: str | bytes | bytearray) -> int:
    """Counts the values in JSON without decoding it. A list or an object counts as several values."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return 1 + sum(part.count(b",") + part.count(b"[") * (limits.CONTAINER_VALUES - 1) for part in _punctuation(data))


def check_depth(data: bytes) -> None:
    """Raises CallError for JSON that nests too deeply. From Python 3.12, a decoder goes deeper than other code can."""
    most = limits.RESULT_NESTING
    if nests_deeper(data, most):
        raise CallError(
            "too_large", f"The result is nested more than {most} deep. Ask the tool for less.", executed="yes"
        )


def nests_deeper(data: bytes, most: int) -> bool:
    """Says whether JSON nests more than `most` deep, without a Python call for each value."""
    if len(data) < _WHOLE_BYTES and not codec.may_nest_deeper(data, most):
        return False
    brackets = b"".join(part.replace(b",", b"") for part in _punctuation(data))
    # Each pass takes off the innermost level.
    return all(brackets := brackets.replace(b"[]", b"") for _ in range(most))


def _punctuation(data: bytes | bytearray) -> Iterator[bytes]:
    """Yields the commas and brackets outside strings, a slice at a time, with braces turned into brackets."""
    in_string, escape = 0, b""
    for at in range(0, len(data), SMALL):
        part = escape + data[at : at + SMALL]
        if b"\\" in part:
            part = part.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * part.endswith(b"\\")
        runs = part.translate(_AS_LISTS, _UNCOUNTED).replace(b'""', b"").split(b'"')
        yield b"".join(runs[in_string::2])
        in_string = (in_string + len(runs) - 1) % 2
