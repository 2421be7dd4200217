"""Ends sessions and erases users. What remains is the audit's record that their calls happened.

Both cancel running tasks, and remove context, tokens, results, held calls, paused plans, lessons, idempotency keys and
undelivered webhook events. Erasing a user also removes their connected accounts. Each audit record is marked `erased`,
and keeps its time, tool, status and the ids of its agent, session, user and tenant.

Erasing a user also clears SQLite's free pages and its log. In a store that was made before 0.2.0, rows that had already
expired stay in free pages until you run `VACUUM`. Erasure does not reach PostgreSQL's old row versions and log,
backups, exports or delivered events. A call that is running at that moment is recorded when it ends, and erasing again
removes it.
"""

from collections.abc import AsyncIterator, Collection, MutableMapping

from msgspec.structs import replace

from agentreach.access.principal import SUBJECT
from agentreach.core import codec, limits
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError
from agentreach.engine import Engine
from agentreach.storage.audit import AuditQuery
from agentreach.storage.erasure import TOPIC, ErasureTable
from agentreach.storage.tasks import CANCEL

_AT_ONCE = 200
"""The scopes or audit records in one commit, which is few enough not to hold up other calls."""
_STOPPING_SECONDS = 5


class Erasure:
    """Erases callers from the store and from every process's memory.

    The audit is erased last, because it says what there is to erase. So an interrupted erasure can be repeated.

    Args:
        engine: The engine whose data is erased.
        callers: The sessions that the program holds, by scope.
    """

    def __init__(self, engine: Engine, callers: MutableMapping[str, Caller]) -> None:
        self._engine = engine
        self._callers = callers
        self._table = ErasureTable(engine.store)
        self._noticed: Collection[str] = ()
        engine.store.signals.listen(TOPIC, self._forget)

    async def end_session(self, agent: str | None, id: str, by: str) -> bool:
        """Erases a host's session and those of its sub-agents, and returns whether there was such a session.

        If the host has opened no session with this id, the one that a client named for itself is erased too.
        """
        named = Caller(agent, codec.storable(id))
        stored = await self._engine.sessions.find(named)
        called = (await self._engine.audit.query(AuditQuery(agent=agent, session=id, limit=1))).records
        if id.startswith(SUBJECT) or not (stored or called):
            return False
        await self._end(session := stored or named)
        if not stored:
            await self._end(named.in_own_session(codec.storable(id)))
        await self._engine.audit.change(by, "session.end", id, {"for": agent}, Caller(tenant=session.tenant))
        return True

    async def erase_user(self, user: str, tenant: str | None, by: str) -> int:
        """Erases a user's accounts and sessions, and returns the number of audit records that were erased."""
        limits.check_id("user", user)
        limits.check_id("tenant", tenant)
        if user is None:
            raise ReachError("Give the id of the user to erase.")
        await self._engine.accounts.erase(user, tenant)
        await self._engine.pipeline.spending.table.erase(user, tenant)
        sessions = await self._table.sessions_of(user, tenant)
        for session in sessions:
            await self._table.close(session)
        scopes = {session.scope for session in sessions}
        # A scope ends with its tenant and user. For a JWT without a tenant, it ends with the session that names them.
        for ending in [[tenant, user], *([[SUBJECT + user, False]] if tenant is None else [])]:
            scopes |= await self._table.scopes_ending("," + codec.as_json(ending).removeprefix("["))
        await self._delete(scopes)
        erased = 0
        # Before calls had users, the audit knew a JWT's user only by that session.
        earlier = [AuditQuery(session=SUBJECT + user)] if tenant is None else []
        for query in [AuditQuery(user=user, tenant=tenant), *earlier]:
            async for records in self._unerased(query):
                own = [record for record in records if record["tenant"] == tenant and record["user"] in (user, None)]
                await self._table.scrub(own)
                erased += len(own)
        await self._engine.audit.change(by, "user.erase", user, {"records": erased}, Caller(tenant=tenant))
        await self._engine.store.database.purge()
        return erased

    async def _end(self, session: Caller) -> None:
        await self._table.close(session)
        scopes, query = {session.scope}, AuditQuery(session=session.session)
        async for records in self._unerased(query):
            for record in records:
                if _agent_of(record) == session.agent:
                    # An expired session's user and tenant are known only from its calls.
                    scopes.add(
                        Caller(session.agent, session.session, user=record["user"], tenant=record["tenant"]).scope
                    )
                    if delegate := record.get("delegate"):
                        await self._end(Caller(**delegate, user=record["user"], tenant=record["tenant"]))
        await self._delete(scopes)
        async for records in self._unerased(query):
            await self._table.scrub([record for record in records if _agent_of(record) == session.agent])

    async def _delete(self, scopes: Collection[str]) -> None:
        tasks, listed = self._engine.tasks, sorted(scopes)
        for scope in listed:
            for task in await self._table.running_tasks(scope):
                await tasks.send(task, {CANCEL: True})
                await tasks.wait(task, None, _STOPPING_SECONDS, asking=False)
        for start in range(0, len(listed), _AT_ONCE):
            await self._table.delete(listed[start : start + _AT_ONCE])
        await self._engine.store.signals.poll()
        await self._forget()

    async def _unerased(self, query: AuditQuery) -> AsyncIterator[list[JsonObject]]:
        cursor = None
        while True:
            page = await self._engine.audit.query(replace(query, cursor=cursor, limit=_AT_ONCE))
            yield [record for record in page.records if not record.get("erased")]
            if (cursor := page.next) is None:
                return

    async def _forget(self) -> None:
        """Drops what this process has in memory of the scopes that any process has erased."""
        notices = await self._table.notices(self._noticed)
        self._noticed = notices.keys()
        if scopes := {scope for erased in notices.values() for scope in erased}:
            for part in (
                self._engine.router,
                self._engine.results,
                self._engine.guard,
                self._engine.pipeline.cache,
            ):
                part.forget_callers(scopes)
        for scope in scopes:
            # A session object that is still in use would otherwise store its context again.
            if caller := self._callers.get(scope):
                caller.context = {}


def _agent_of(record: JsonObject) -> str | None:
    """Returns the agent that made a call, or for whom a change was made."""
    agent: str | None = record["detail"].get("for") if record["status"] == "change" else record["agent"]
    return agent
