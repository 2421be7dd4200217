"""The guard's tables, and its queries on a session's results."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.builtin_names import READ
from agentreach.core.call import Statement
from agentreach.core.caller import Caller
from agentreach.storage.audit_readers import numbers
from agentreach.storage.database import Row
from agentreach.storage.quota import SESSION_BYTES, Quota
from agentreach.storage.result_parts import size_of, whole
from agentreach.storage.results import ASSIGNED
from agentreach.storage.store import SWEEP_ROWS, Store

# A row's id is even for a result and odd for an inner call, so that one list can name the rows of both tables.
_RESULTS = f"FROM results WHERE scope = ? AND tool <> '{ASSIGNED}' AND tool <> '{READ}'"
_INNER = "FROM guard_calls WHERE scope = ?"
_SINCE = f"""
SELECT 2 * seq, (SELECT {size_of("r.data")} FROM results r WHERE r.seq = results.seq) {_RESULTS} AND seq + 0 > ?
UNION ALL SELECT 2 * seq + 1, LENGTH(seen) {_INNER} AND seq > ?
UNION ALL SELECT -1, (SELECT COUNT(*) {_RESULTS}) + (SELECT COUNT(*) {_INNER})
UNION ALL SELECT -2, COUNT(*) FROM result_tallies WHERE scope = ? AND results > 0 AND tool <> '{ASSIGNED}'
"""
_LOAD = """
SELECT r.trace_id, 2 * r.seq, r.tool, a.detail, r.data, r.words FROM results r
LEFT JOIN audit a ON a.trace_id = r.trace_id WHERE r.seq IN {} AND r.status = 'ok'
UNION ALL SELECT trace_id, 2 * seq + 1, '', NULL, seen, NULL FROM guard_calls WHERE seq IN {}
"""
_ORPHANS = f"""
SELECT seq FROM user_messages m
WHERE NOT EXISTS (SELECT 1 FROM sessions s WHERE s.scope = m.session AND s.expires > ?) LIMIT {SWEEP_ROWS}
"""


class Listing(NamedTuple):
    """The rows that record a session's calls."""

    sizes: dict[int, int]
    """The size of each row that was asked for, by id."""
    total: int
    """How many rows the session has in all."""
    some_expired: bool


class GuardTable:
    """Stores user messages for as long as their session, and the calls that a session's own results do not show.

    Args:
        store: The store.
        lifetime: For how many seconds a result is kept.
        quota: The bytes of results that each agent may keep.
    """

    def __init__(self, store: Store, lifetime: float, quota: int) -> None:
        self._store = store
        self._database = store.database
        self._lifetime = lifetime
        self._message_quota = Quota(store, SESSION_BYTES, "user_messages", "LENGTH(message)", age="seq")
        self._call_quota = Quota(store, quota, "guard_calls", "LENGTH(seen)", key="seq", age="seq")
        store.expires("guard_calls")
        store.sweeps(self._sweep, frees_space=True)

    def add_message(self, caller: Caller, text: str, check_tools: bool) -> Statement:
        """Returns the statement that stores a message, unless the session has it already."""
        vault = self._store.vault
        self._message_quota.add(caller.scope, len(sealed := vault.seal([text, check_tools])))
        # The key goes into the digest, or a short message could be guessed from it.
        digest = codec.digest([vault.key_for("user messages").hex(), caller.scope, text, check_tools])
        insert = (
            "INSERT INTO user_messages (scope, session, digest, message) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        )
        return insert, (caller.scope, caller.session_key, digest, sealed)

    async def message_ids(self, scope: str) -> list[int]:
        """Returns the ids of a session's messages, oldest first."""
        rows = await self._database.look_up("SELECT seq FROM user_messages WHERE scope = ?", scope)
        return sorted(seq for (seq,) in rows)

    async def messages(self, ids: Collection[int]) -> list[Row]:
        """Returns the id and the sealed content of each of these messages, oldest first."""
        select = f"SELECT seq, message FROM user_messages WHERE seq IN {numbers(list(ids))} ORDER BY seq"
        return await self._database.read(select)

    def call_row(self, scope: str, trace_id: str, seen: bytes) -> Statement:
        """Returns an insert and row for `Database.append`, which store a call with its result."""
        self._call_quota.add(scope, len(sealed := self._store.vault.seal_bytes(seen)))
        insert = "INSERT INTO guard_calls (scope, trace_id, expires, seen)"
        return insert, (scope, trace_id, self._store.clock.now() + self._lifetime, sealed)

    async def calls_since(self, scope: str, latest: Sequence[int]) -> Listing:
        """Lists a session's calls that come after two ids: the `latest` even id and the `latest` odd id."""
        results, inner = (id // 2 for id in latest)
        rows = await self._database.look_up(_SINCE, scope, results, scope, inner, scope, scope, scope)
        sizes = {int(id): int(size) for id, size in rows}
        total, expired = sizes.pop(-1), sizes.pop(-2)
        return Listing(sizes, total, expired > 0)

    async def calls(self, ids: Collection[int], *, small: bool) -> list[Row]:
        """Returns the trace id, id, tool, audit detail, and sealed data and words of each call that ran."""
        lists = (numbers([0, *(id // 2 for id in ids if id % 2 == parity)]) for parity in (0, 1))
        rows = await (self._database.look_up if small else self._database.read)(_LOAD.format(*lists))
        return [
            (*call, await whole(self._database, data), await whole(self._database, words))
            for *call, data, words in rows
        ]

    async def _sweep(self, now: float) -> None:
        while ended := [seq for (seq,) in await self._database.read(_ORPHANS, now)]:
            await self._database.delete((f"DELETE FROM user_messages WHERE seq IN {numbers(ended)}", ()))
