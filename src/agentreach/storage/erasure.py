"""The statements that erase what the store holds of a session or a user."""

import secrets
from collections.abc import Collection, Sequence

from agentreach.core import codec
from agentreach.core.caller import Caller
from agentreach.core.clock import HOUR
from agentreach.core.codec import JsonObject
from agentreach.storage.database import placeholders
from agentreach.storage.routing import lessons_topic
from agentreach.storage.store import Store

TOPIC = "erasures"

SCOPED_TABLES = (
    *("results", "result_parts", "result_tallies", "result_marks", "session_notes", "tool_pins"),
    *("approvals", "plans", "tasks", "lessons", "last_writes", "journal", "user_messages", "guard_calls"),
)
"""The tables whose rows belong to the caller in their `scope` column."""

_KEPT = ("version", "door", "route", "attempts", "stages", "rollout", "replay_of", "operator", "action", "target")
"""The entries of an audit record that hold nothing personal. Every other entry is erased, including any new one."""


class ErasureTable:
    """Deletes callers' rows from every table, and reduces their audit records to the fact that the calls happened."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("erasures")

    async def sessions_of(self, user: str, tenant: str | None) -> list[Caller]:
        """Returns the sessions that hosts have opened for a user."""
        rows = await self._database.read(
            "SELECT agent, id FROM sessions WHERE user_id = ? AND COALESCE(tenant, '') = ?", user, tenant or ""
        )
        return [Caller(agent, id, user=user, tenant=tenant) for agent, id in rows]

    async def scopes_ending(self, ending: str) -> set[str]:
        """Returns every stored scope that has this ending. It reads whole tables, so calls need no index for it."""
        scopes: set[str] = set()
        for table in SCOPED_TABLES:
            select = f"SELECT DISTINCT scope FROM {table} WHERE SUBSTR(scope, LENGTH(scope) - {len(ending) - 1}) = ?"
            scopes.update(scope for (scope,) in await self._database.read(select, ending))
        return scopes

    async def running_tasks(self, scope: str) -> list[str]:
        """Returns the ids of a scope's running tasks."""
        rows = await self._database.read("SELECT id FROM tasks WHERE state = 'working' AND scope = ?", scope)
        return [id for (id,) in rows]

    async def close(self, session: Caller) -> None:
        """Deletes a session's context and tokens."""
        deletions = [
            (f"DELETE FROM {table} WHERE scope = ?", (session.session_key,)) for table in ("tokens", "sessions")
        ]
        await self._database.write(*deletions, synced=True)

    async def delete(self, scopes: Sequence[str]) -> None:
        """Deletes the rows of these scopes, and tells every process."""
        among, signal = f"scope IN {placeholders(len(scopes))}", self._store.signals.signal
        taught = await self._database.read(f"SELECT DISTINCT agent FROM lessons WHERE {among} ORDER BY agent", *scopes)
        # A write that is under way or in doubt stays in the journal, so that it is still settled and never repeated.
        spared = {"journal": " AND state IN ('answered', 'done', 'held')"}
        notice = secrets.token_hex(12), self._store.vault.seal(list(scopes)), self._store.clock.now() + HOUR
        await self._database.write(
            (f"DELETE FROM task_notes WHERE task IN (SELECT id FROM tasks WHERE {among})", scopes),
            *((f"DELETE FROM {table} WHERE {among}{spared.get(table, '')}", scopes) for table in SCOPED_TABLES),
            ("INSERT INTO erasures VALUES (?, ?, ?)", notice),
            signal(TOPIC),
            *(signal(lessons_topic(agent)) for (agent,) in taught),
            synced=True,
        )

    async def notices(self, known: Collection[str]) -> dict[str, list[str]]:
        """Returns the scopes of each recent erasure by its id. The list is empty for an id in `known`."""
        rows = await self._database.read("SELECT id, scopes FROM erasures")
        return {id: [] if id in known else self._store.vault.open(scopes) for id, scopes in rows}

    async def scrub(self, records: Sequence[JsonObject]) -> None:
        """Removes the personal content of audit records, and drops the undelivered webhook events made from them."""
        update = "UPDATE audit SET head = NULL, detail = ? WHERE trace_id = ?"
        traces = {record["trace_id"] for record in records}
        queued = await self._database.read("SELECT id, body FROM outbox WHERE due IS NOT NULL")
        await self._database.write(
            *((update, (codec.encode(_impersonal(record)), record["trace_id"])) for record in records),
            *(
                ("UPDATE outbox SET due = NULL, body = ? WHERE id = ?", (b"", id))
                for id, body in queued
                if codec.decode(body)["data"].get("trace_id") in traces
            ),
            synced=True,
        )


def _impersonal(record: JsonObject) -> JsonObject:
    kept = {key: record[key] for key in _KEPT if key in record} | {"erased": True}
    if record["status"] == "change":
        return kept | {"detail": {}}
    if error := record.get("error"):
        kept["error"] = {key: error[key] for key in ("code", "executed") if key in error} | {"message": "Erased."}
    if "approved" in record.get("approval", ()):
        decision = {key: value for key, value in record["approval"].items() if key != "on_behalf_of"}
        kept["approval"] = decision | {"reason": ""}
    return kept | {"arguments": {}, "intent": None}
