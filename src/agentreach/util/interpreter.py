"""The settings of the whole interpreter that Reach changes during heavy work, but only in a process of its own.

A program that embeds Reach has chosen its own thread switch interval and garbage collector, and keeps them.

Results past 16 KB are handled in worker threads. While one works, Reach shortens Python's thread switch interval so
that small calls are not kept waiting, and pauses the garbage collector. Both are the whole process's, and are put back
when the work ends.

A large answer from an `http`, `openapi`, `command` or `ssh` tool is decoded and encoded in such a thread too, a piece
at a time. One from an MCP, A2A or WebSocket back end is decoded in one step. That step, and freeing a result of tens of
megabytes, still delays other calls in its process.
"""

import gc
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A thread that wants the GIL waits this long before the holder must let go. One small call takes the GIL several times,
# so at Python's usual 5 ms the call would crawl behind a busy worker.
_SWITCH_SECONDS = 0.00005

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_RETURNED_BYTES = 4 * 1024 * 1024
"""A block of this size or more goes back to the system as soon as it is freed."""

_is_ours = threading.Event()
_lock = threading.Lock()
_usual_intervals: list[float] = []


def own_process() -> None:
    """Declares that this process exists to serve, which allows the rest of this module to tune the interpreter."""
    _is_ours.set()
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        # Left to itself, glibc keeps freed blocks of up to 32 MiB in each thread's heap, which doubles the peak.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _RETURNED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _RETURNED_BYTES)


@contextmanager
def uncollected() -> Iterator[None]:
    """Pauses the garbage collector, which would keep rescanning the objects that decoding a large value makes."""
    # Only the thread that will start the collector again may stop it.
    if pauses := _is_ours.is_set() and gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


@contextmanager
def yielding_to_loop() -> Iterator[None]:
    """Switches threads more often and collects no garbage, while a thread computes on a large value."""
    if not _is_ours.is_set():
        yield
        return
    with _lock:
        _usual_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with uncollected():
            yield
    finally:
        with _lock:
            sys.setswitchinterval(_usual_intervals.pop())
