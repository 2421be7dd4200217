"""Stores each caller's results, and finds them by handle, by variable name, or by tool and sequence number.

Results are encrypted in the store, survive restarts, and belong to one agent's session. A call with no session has no
variables; its handles cannot be guessed, and belong to the agent. After `lifetime`, reading one answers `not_found` and
says that it expired. Numbering starts again once the session and all its results have expired.

Every read, refused ones too, is in the audit as a call to `read_result`. The row has the query, under the masks of the
tool whose result it reads, and the length of the selection in place of its values.

Results are numbered within their session, whichever process made the call. `read_result_1` is the first selection that
was read, if it is within 64 KB. `save_as` and `session.set` name a variable, and reusing a name overwrites it, with a
warning.

`session.variables()` gives the names. `session.calls()` gives each call's tool, status, trace id and tokens.
`session.usage()` gives the number of calls, and the raw and shown tokens. Long texts are counted from samples, and a
result that was shown whole as a third of its bytes.
"""

import re
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from cachetools import TTLCache
from msgspec import Struct

from agentreach.core import codec
from agentreach.core.call import Call, Statement
from agentreach.core.caller import Caller
from agentreach.core.caveats import Caveat
from agentreach.core.clock import MINUTE
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.limits import RESULT_BYTES
from agentreach.core.provenance import Provenance
from agentreach.storage.results import ASSIGNED, Location, PastCall, ResultTable, Usage
from agentreach.storage.store import Store
from agentreach.util.threads import INLINE_BYTES, Workers

_HANDLE = re.compile(r"r_[0-9a-f]{24}")
_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_NUMBERED = re.compile(r"(.+)_([1-9][0-9]{0,15})")


class Stored(NamedTuple):
    """A result as it was loaded from the store."""

    data: Json
    """The result's data, which is shared between readers and must never be changed."""
    words: str | None
    """What the back end wrote for the model beside its data."""
    size: int
    tool: str
    caveats: tuple[Caveat, ...]
    provenance: Provenance | None
    copies: dict[object, Any]
    """Masked copies that readers have made, kept for the next page."""


class Variable(Struct):
    """A name by which a session can refer to a result, with the tool and trace id of the call that produced it."""

    name: str
    tool: str | None
    trace_id: str | None


def new_handle() -> str:
    """Returns a new handle for a result. Handles are random, so that no caller can guess another's."""
    return f"r_{secrets.token_hex(12)}"


def check_name(caller: Caller, name: str) -> None:
    """Raises `invalid_params` unless the caller has a session and `name` is a valid variable name."""
    if caller.session is None:
        raise CallError("invalid_params", "Only a session has variables. Leave out save_as, and refer to the handle.")
    if not _NAME.fullmatch(name) or _HANDLE.fullmatch(name):
        message = f"'{name[:100]}' cannot name a result. Use up to 64 letters, digits, _ and -, starting with a letter."
        raise CallError("invalid_params", message)


class ResultStore:
    """Encrypts and stores results, and loads them for the caller that they belong to.

    Args:
        store: The database and its encryption key.
        lifetime: For how many seconds a result is kept.
        quota: The bytes of results that each agent may keep.
        workers: The threads in which large results are encoded and decoded.
    """

    def __init__(self, store: Store, lifetime: float, quota: int, workers: Workers) -> None:
        self.table = ResultTable(store, lifetime, quota)
        self._store = store
        self._workers = workers
        # Paging would otherwise decode the whole result again for each page.
        self._recent: TTLCache[int, Stored] = TTLCache(
            RESULT_BYTES, 5 * MINUTE, timer=store.clock.now, getsizeof=lambda stored: min(stored.size, RESULT_BYTES)
        )
        store.sweeps(self._release)

    def row(
        self,
        caller: Caller,
        tool: str,
        payload: bytes | None,
        caveats: Sequence[Caveat],
        *,
        status: str = "ok",
        trace_id: str | None = None,
        handle: str | None = None,
        name: str | None = None,
        words: str | None = None,
        provenance: Provenance | None = None,
        tokens: tuple[int, int] = (0, 0),
    ) -> Statement:
        """Makes the statement that stores a result. `caveats` has no default, so that no caller can forget them."""
        seal = self._store.vault.seal_bytes
        sealed = (
            payload and seal(payload),
            seal(words.encode()) if words else None,
            seal(codec.encode(caveats)) if caveats and payload else None,
            seal(codec.encode(msgspec.to_builtins(provenance))) if provenance and payload else None,
        )
        return self.table.row(caller.scope, tool, status, trace_id, handle, name, *tokens, *sealed)

    async def write_parts(self, call: Call) -> None:
        """Writes a large result ahead of the call's audit record, which then commits only the result's row."""
        # A call that is cancelled in the meantime is recorded without its result.
        row, call.appended = call.appended, None
        call.appended = row and await self.table.write_parts(row)

    async def load(self, caller: Caller, name: str) -> Stored:
        """Returns the caller's result with this handle or name, or raises `not_found` with advice for the model."""
        location = await self._locate(caller, name)
        if location and location.expires > self._store.clock.now():
            if stored := self._recent.get(location.seq):
                return stored
            data, *notes = await self.table.sealed(location)
            if data is None:
                raise CallError("not_found", f"'{name}' was not kept, being large. Read it again with save_as.")
            if len(data) < INLINE_BYTES:
                return self._open(location.tool, data, *notes)
            stored = await self._workers.run(self._open, location.tool, data, *notes)
            self._recent[location.seq] = stored
            return stored
        if location:
            raise CallError("not_found", f"The result '{name}' has expired. Call the tool again.")
        if _HANDLE.fullmatch(name):
            raise CallError("not_found", f"The handle '{name}' has expired, or is not yours. Call the tool again.")
        is_listable = caller.session and await self.table.is_short(caller.scope)
        known = ", ".join(variable.name for variable in (await self.variables(caller))[-15:]) if is_listable else ""
        advice = f"The latest variables are: {known}." if known else "Use the handle from a result."
        raise CallError("not_found", f"There is no result named '{name[:100]}', or it has expired. {advice}")

    async def overwriting(self, caller: Caller, name: str) -> list[str]:
        """Returns the warning to give if a variable of this name already exists, as a list of one or none."""
        location = await self._locate(caller, name)
        taken = location and location.expires > self._store.clock.now()
        return [f"The variable '{name}' already existed, and was overwritten."] if taken else []

    async def assign(self, caller: Caller, name: str, value: Json) -> list[str]:
        """Checks a variable's name and sets the variable. Returns a warning if it was overwritten."""
        check_name(caller, name)
        warnings = await self.overwriting(caller, name)
        await self.keep(caller, name, value)
        return warnings

    async def keep(self, caller: Caller, name: str, value: Json, caveats: Sequence[Caveat] = ()) -> None:
        """Sets a variable whose name is already known to be valid."""
        await self.table.add(
            await self._workers.run(lambda: self.row(caller, ASSIGNED, codec.encode(value), caveats, name=name))
        )

    async def variables(self, caller: Caller) -> list[Variable]:
        """Returns the session's variables: the automatic names and then the given names, each oldest first."""
        history = await self.table.history(caller.scope) if caller.session is not None else []
        named = [(call.variable, call) for call in history] + [(call.name, call) for call in history]
        return list({name: Variable(name, call.tool or None, call.trace_id) for name, call in named if name}.values())

    async def calls(self, caller: Caller) -> list[PastCall]:
        """Returns the caller's calls, oldest first, as far back as results are kept.

        Their arguments are in the audit log, under each call's trace id.
        """
        return [call for call in await self.table.history(caller.scope) if call.tool != ASSIGNED]

    async def usage(self, caller: Caller) -> Usage:
        """Returns the caller's totals of calls and tokens."""
        return await self.table.usage(caller.scope)

    async def _locate(self, caller: Caller, name: str) -> Location | None:
        scope, table = caller.scope, self.table
        if _HANDLE.fullmatch(name):
            return await table.by_handle(scope, name)
        # Many users may share a key that has no session, so such a caller can use only unguessable handles.
        if caller.session is None or not name or not name.isprintable():
            return None
        location = await table.by_name(scope, name)
        if not location and (numbered := _NUMBERED.fullmatch(name)):
            location = await table.by_number(scope, numbered[1], int(numbered[2]))
        return location or await table.by_tool(scope, name)

    def _open(
        self, tool: str, data: bytes, words: bytes | None, caveats: bytes | None, sources: bytes | None
    ) -> Stored:
        vault = self._store.vault
        said = vault.open_bytes(words).decode() if words else None
        known = msgspec.convert(vault.open(caveats), tuple[Caveat, ...]) if caveats else ()
        provenance = msgspec.convert(vault.open(sources), Provenance) if sources else None
        return Stored(vault.open(data), said, len(data), tool, known, provenance, {})

    async def _release(self, now: float) -> None:
        self._recent.expire()
