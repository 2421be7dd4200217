"""Large JSON from a back end, decoded within a bound on memory."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agentreach.core import codec, limits, pieces
from agentreach.core.codec import Json
from agentreach.core.errors import CallError

SMALL = 256 * 1024
"""JSON that is shorter needs none of this."""

_AS_LISTS = bytes.maketrans(b"{}", b"[]")
_UNCOUNTED = bytes(set(range(256)) - set(b'",[]{}'))


def decode(text: str | bytes | bytearray) -> Json:
    """As `codec.decode`, after `check`."""
    if len(text) < SMALL:
        return codec.decode(text)
    # In pieces, each member of a flat list would take twice the memory. On the loop's thread, they would help nobody.
    whole = check(text) > limits.RESULT_VALUES / 3 or threading.current_thread() is threading.main_thread()
    with uncollected():
        return codec.decode(text) if whole else pieces.decode(text)


def check(text: str | bytes | bytearray) -> int:
    """Raises CallError for JSON with too many values. Gives their number, or 0 if the text is too short to matter."""
    # Nothing is denser than lists within lists.
    return within_limit(values_in(text)) if len(text) / 2 * limits.CONTAINER_VALUES > limits.RESULT_VALUES else 0


def within_limit(values: int) -> int:
    if values > limits.RESULT_VALUES:
        message = (
            f"The result has more than {limits.RESULT_VALUES:,} values, counting each list or object as "
            f"{limits.CONTAINER_VALUES}. Ask the tool for less."
        )
        raise CallError("too_large", message, executed="yes")
    return values


def values_in(text: str | bytes | bytearray) -> int:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return 1 + sum(part.count(b",") + part.count(b"[") * (limits.CONTAINER_VALUES - 1) for part in _punctuation(data))


def check_depth(data: bytes) -> None:
    """Raises CallError for JSON that nests too deeply. From Python 3.12, a decoder goes deeper than other code can."""
    most = limits.RESULT_NESTING
    if not codec.may_nest_deeper(data, most):
        return
    brackets = b"".join(part.replace(b",", b"") for part in _punctuation(data))
    # Each pass takes off the innermost level.
    if all(brackets := brackets.replace(b"[]", b"") for _ in range(most)):
        raise CallError(
            "too_large", f"The result is nested more than {most} deep. Ask the tool for less.", executed="yes"
        )


def _punctuation(data: bytes | bytearray) -> Iterator[bytes]:
    """The commas and brackets outside strings, with braces as brackets, a slice at a time. Nothing is decoded."""
    in_string, escape = 0, b""
    for at in range(0, len(data), SMALL):
        part = escape + data[at : at + SMALL]
        if b"\\" in part:
            part = part.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * part.endswith(b"\\")
        runs = part.translate(_AS_LISTS, _UNCOUNTED).replace(b'""', b"").split(b'"')
        yield b"".join(runs[in_string::2])
        in_string = (in_string + len(runs) - 1) % 2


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
