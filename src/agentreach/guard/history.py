"""Keeps each session's messages and evidence in memory, and brings them up to date from the store.

The store is the only record, so every replica and a restarted process come to the same answer. Results are read here
while a session with user messages is between calls, or else when a call first needs them. So a plain read never waits
for the guard, and a write waits only for the results that came just before it.
"""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cachetools import TTLCache

from agentreach.core import codec
from agentreach.core.clock import HOUR
from agentreach.core.codec import Json
from agentreach.core.tool import Catalog
from agentreach.guard.addresses import Address
from agentreach.guard.evidence import Evidence, Seen
from agentreach.guard.requests import Message
from agentreach.guard.table import GuardTable
from agentreach.storage.database import Row
from agentreach.storage.quota import batches
from agentreach.storage.store import Store
from agentreach.util import large_json
from agentreach.util.threads import run_in_thread

_REMEMBERED_VALUES = 2_000_000
_VALUES_PER_SESSION = 100
_REMEMBERED_CHARACTERS = 32_000_000
_CHARACTERS_PER_MESSAGE = 1000
_INLINE_BYTES = 2048
"""Searching a text for addresses is slow enough that only this much is searched on the event loop."""


@dataclass
class _Progress:
    """A session's evidence, and the rows that it was made from."""

    tools: object
    """The catalogue that said which tools are trusted."""
    evidence: Evidence = field(default_factory=Evidence)
    added: set[int] = field(default_factory=set)
    latest: list[int] = field(default_factory=lambda: [0, 0])
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    asked: int = 0
    """How many times the evidence has been asked for."""
    answered: int = 0
    """How many of those requests came before the latest complete reading of the store began."""

    def size(self) -> int:
        return min(_VALUES_PER_SESSION + len(self.evidence) + len(self.added), _REMEMBERED_VALUES)


def _size_of(messages: dict[int, Message]) -> int:
    return min(sum(len(each.text) + _CHARACTERS_PER_MESSAGE for each in messages.values()), _REMEMBERED_CHARACTERS)


class History:
    """Gives what the guard knows of a session."""

    def __init__(self, store: Store, table: GuardTable, catalog: Catalog) -> None:
        self._store, self._table, self._catalog = store, table, catalog
        now = store.clock.monotonic
        self._messages: TTLCache[str, dict[int, Message]] = TTLCache(_REMEMBERED_CHARACTERS, HOUR, now, _size_of)
        self._progress: TTLCache[str, _Progress] = TTLCache(_REMEMBERED_VALUES, HOUR, now, _Progress.size)
        self._behind: dict[str, bool] = {}
        """The sessions with results that are not in their evidence, and whether each has called since the last look."""
        store.tends(self._catch_up)

    def note_call(self, scope: str) -> None:
        """Notes that a session has finished a call, so that the result is read in the session's next pause."""
        if self._store.maintains and scope in self._messages:
            self._behind[scope] = True

    async def messages(self, scope: str) -> list[Message]:
        """Returns a session's user messages, the latest first."""
        if not (ids := await self._table.message_ids(scope)):
            return []
        known = self._messages.get(scope, {})
        if missing := set(ids) - known.keys():
            rows = await self._table.messages(missing)
            known = self._messages[scope] = await run_in_thread(self._with_messages, known, rows)
        return [known[id] for id in reversed(ids) if id in known]

    def has_fields(self, scope: str, addresses: Iterable[Address]) -> bool:
        """Says whether memory alone shows each address to be a whole field. No later call can take that trust away."""
        progress = self._progress.get(scope)
        is_current = progress is not None and progress.tools is self._catalog.tools
        return all(progress and is_current and progress.evidence.is_field(address) for address in addresses)

    async def evidence(self, scope: str) -> Evidence:
        """Returns the evidence of all the calls that a session has finished."""
        progress = self._progress.get(scope)
        if progress is None or progress.tools is not self._catalog.tools:
            progress = self._progress[scope] = _Progress(self._catalog.tools)
        progress.asked = number = progress.asked + 1
        async with progress.lock:
            # The calls that waited for the lock together share one reading.
            if progress.answered < number:
                asked = progress.asked
                await self._read_new_calls(scope, progress)
                progress.answered = asked
        if self._progress.get(scope) is progress:
            self._progress[scope] = progress  # The cache measures an entry only when it is set.
        return progress.evidence

    def forget(self, scope: str) -> None:
        """Drops what is in memory of a session."""
        self._messages.pop(scope, None)
        self._progress.pop(scope, None)
        self._behind.pop(scope, None)

    async def _read_new_calls(self, scope: str, progress: _Progress) -> None:
        listing = await self._table.calls_since(scope, progress.latest)
        if listing.total != len(progress.added) + len(listing.sizes):
            # Rows have expired, or PostgreSQL has committed a row after one with a higher number.
            listing = await self._table.calls_since(scope, (0, 0))
            progress.added &= listing.sizes.keys()
        progress.evidence.is_exposed |= listing.some_expired
        new = {id: size for id, size in sorted(listing.sizes.items()) if id not in progress.added}
        is_small = sum(new.values()) < _INLINE_BYTES and len(new) < 8
        rows = [row for ids in batches(list(new.items())) for row in await self._table.calls(ids, small=is_small)]
        if is_small and sum(len(row[3] or b"") + len(row[5] or b"") for row in rows) < 2 * _INLINE_BYTES:
            self._add(progress.evidence, rows)
        else:
            await run_in_thread(self._add, progress.evidence, rows, heavy=True)
        progress.added.update(new)
        for id in new:
            progress.latest[id % 2] = max(progress.latest[id % 2], id)

    async def _catch_up(self) -> None:
        """Brings the evidence of each session that has paused up to date."""
        paused = [scope for scope, is_busy in self._behind.items() if not is_busy]
        self._behind = {scope: False for scope, is_busy in self._behind.items() if is_busy}
        for scope in paused:
            if scope in self._messages:
                await self.evidence(scope)

    def _with_messages(self, known: dict[int, Message], rows: Sequence[Row]) -> dict[int, Message]:
        messages = dict(known)
        before = known[max(known)].text if known else ""
        for id, sealed in rows:
            text, check_tools = self._store.vault.open(sealed)
            messages[id], before = Message(text, before, check_tools), text
        return messages

    def _add(self, evidence: Evidence, rows: Sequence[Row]) -> None:
        """Adds calls in the order of their trace ids, in which they began. Inner calls precede their parent."""
        open_bytes = self._store.vault.open_bytes
        for _, id, name, detail, data, words in sorted(rows, key=_order):
            value: Json = large_json.decode(open_bytes(data)) if data else None
            if id % 2:
                name, arguments, value, text = value
            else:
                arguments = codec.decode(detail).get("arguments") if detail else None
                text = open_bytes(words).decode() if words else ""
            arguments = arguments if isinstance(arguments, dict) else {}
            evidence.add(Seen(name, self._catalog.named(name), arguments, value, text))


def _order(row: Row) -> tuple[str, bool, int]:
    trace_id, id = row[0] or "", row[1]
    return trace_id.partition(".")[0], id % 2 == 0, id
