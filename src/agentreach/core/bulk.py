"""Large JSON from a back end, decoded within a bound on memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.errors import CallError

SMALL = 256 * 1024
"""JSON that is shorter needs none of this."""

_AS_LISTS = bytes.maketrans(b"{", b"[")
_UNCOUNTED = bytes(set(range(256)) - set(b'",[{'))


def decode(text: str | bytes | bytearray) -> Json:
    """As `codec.decode`, after `check`."""
    if len(text) < SMALL:
        return codec.decode(text)
    check(text)
    with uncollected():
        return codec.decode(text)


def check(text: str | bytes | bytearray) -> None:
    """Raises CallError for JSON with too many values."""
    # Nothing is denser than lists within lists.
    if len(text) / 2 * limits.CONTAINER_VALUES > limits.RESULT_VALUES:
        within_limit(values_in(text))


def within_limit(values: int) -> int:
    if values > limits.RESULT_VALUES:
        message = (
            f"The result has more than {limits.RESULT_VALUES:,} values, counting each list or object as "
            f"{limits.CONTAINER_VALUES}. Ask the tool for less."
        )
        raise CallError("too_large", message, executed="yes")
    return values


def values_in(text: str | bytes | bytearray) -> int:
    """From the commas and brackets outside strings. Nothing is decoded."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_AS_LISTS, _UNCOUNTED).replace(b'""', b"")
    values, in_string = 1, 0
    for at in range(0, len(marks), SMALL):
        pieces = marks[at : at + SMALL].split(b'"')
        outside = b"".join(pieces[in_string::2])
        values += outside.count(b",") + outside.count(b"[") * (limits.CONTAINER_VALUES - 1)
        in_string = (in_string + len(pieces) - 1) % 2
    return values


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes a great many objects and no garbage. The collector would walk them again and again."""
    # Only the thread that will start the collector again may stop it.
    if enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
