"""Refuses a write that holds one of the markers with which a view shows that something is left out.

A model that reads the first page of a file and writes it back would replace the rest with `[Lines 1-40 of 900. …]`.
Reach notes the markers that it shows to each caller, so the same words pass freely when they come from anywhere else.
A part that is copied without its marker passes too, since it cannot be told from an excerpt that is meant.
"""

import re
from collections.abc import Awaitable, Iterator
from zlib import crc32

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.screening import any_of, windows
from agentreach.storage.sessions import PlaceholderTable
from agentreach.storage.store import Store

_TOPIC = "cut"
_MARKER = re.compile(
    rb"<of \d+ characters>|<\d+ items?>"
    rb"|\[(?:(?:Lines|Rows) \d+-|Part of line )\d+ of \d+\."
    rb"|\[(?:Partial|Most rows and fields are left out|Excerpts of [^.]{1,30})\. More:"
    rb"|\[Cut here\. The whole:|\[Fields left out:| bytes\. To pass it on:"
)
_find_hints = any_of(
    [
        b" characters>",
        b" items>",
        b"<1 item>",
        b"[Lines ",
        b"[Rows ",
        b"[Part",
        b". More:",
        b"[Cut here",
        b"[Fields left",
        b"it on:",
    ]
)


class CutMarkers:
    """Keeps a view's markers from reaching a back end in place of what they stand for.

    Args:
        store: Holds the markers that each caller was shown, so that the check also works on another replica.
        lifetime: For how many seconds they are remembered.
    """

    def __init__(self, store: Store, lifetime: float) -> None:
        self._table = PlaceholderTable(store, lifetime)

    def note(self, call: Call, outcome: Outcome) -> None:
        """Notes the markers in an outcome's text, except those that the data really holds."""
        markers = set(_markers(outcome.text.encode(errors="replace")))
        if shown := {crc32(marker) for marker in markers if not _holds(outcome.payload(), marker)}:
            call.writes.append(self._table.add(call.caller.scope, _TOPIC, shown))

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """Checks a write's final arguments. An approved call passed this check before it was held."""
        markers = () if call.decision else set(_markers(codec.encode([call.arguments, *call.texts])))
        return self._check(call, sorted(markers), proceed) if markers else proceed(call)

    async def _check(self, call: Call, markers: list[bytes], proceed: Proceed) -> Outcome:
        shown = await self._table.get(call.caller.scope, _TOPIC) or set()
        if copied := next((marker for marker in markers if crc32(marker) in shown), None):
            raise CallError(
                "invalid_params",
                f"Nothing was written: the arguments hold '{copied.decode(errors='replace')}', which is not data but "
                "Reach's mark on a file, or on a result that you saw in part. Writing it could destroy the rest. "
                'Send only what changes, pass the whole value as {"$from": HANDLE}, or read the rest first and leave '
                "the marks out.",
            )
        return await proceed(call)


def _holds(data: bytes, marker: bytes) -> bool:
    return any(data.find(marker, start, end) >= 0 for start, end in windows(len(data), len(marker)))


def _markers(text: bytes) -> Iterator[bytes]:
    """Yields the markers in a text. The search for hints is many times faster than the pattern."""
    if _find_hints(text):
        yield from (match[0] for match in _MARKER.finditer(text))
