"""Offers one SQL statement as a tool.

Each write has a transaction of its own, which rules out `VACUUM`. One that the database refuses is rolled back, and has
`executed: no`. One whose connection breaks is `outcome_unknown`. MySQL cannot roll back DDL, and a write that fails
part-way on a MyISAM table has `executed: yes`. With `idempotency: key`, name an argument in `idempotency_key.argument`
and use it in the statement.

Tools with the same URL share a pool of at most 20 connections, which is replaced unseen after the server restarts. A
timeout stops the statement on the server.

PostgreSQL tools work through a pooler in session or transaction mode, with no setting on either side. Reach keeps no
prepared statement on the server, and the read-only mode and the URL's settings last for one transaction, so other
clients of the pool never see them. A write's own statement can still change the session, so use `set_config(…, true)`
there instead of `SET`. Reach's own store needs session mode.
"""

from agentreach.adapters.common import check_key_is_sent
from agentreach.adapters.sql.connection import Pool
from agentreach.adapters.sql.query import Query
from agentreach.adapters.sql.rows import Rows
from agentreach.adapters.sql.settings import SqlSettings
from agentreach.adapters.sql.source import SqlSource
from agentreach.adapters.values import argument, declared
from agentreach.core.adapter import Adapter, Environment
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec


class SqlAdapter(Adapter[SqlSettings]):
    """Runs a statement with a call's arguments as its parameters. Tools with the same URL share a pool."""

    Settings = SqlSettings
    may_ask = False
    as_source = SqlSource
    effect = "read"

    def __init__(self, settings: SqlSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        address, dialect, connect = settings.address, settings.dialect, settings.connector(environment)
        self.backend = f"{dialect}://{address.netloc.rpartition('@')[2]}{address.path}"
        self._pool = environment.shared(("sql", address), lambda: Pool(connect))
        self._query = Query(settings.query, dialect)

    def check(self, spec: ToolSpec) -> None:
        check_key_is_sent(spec, self._query.names)
        names = declared(spec)
        for name in sorted(self._query.names - names.keys()):
            raise ConfigError(f"the query uses :{name}, which `input` does not declare. {suggest(name, names)}")

    async def call(self, call: Call) -> Outcome:
        values = {name: argument(call, name) for name in self._query.names}
        rows = Rows(self.settings.max_rows, call)
        await self._pool.run(call, self._query, values, rows, write=call.tool.effect != "read")
        return rows.outcome()

    async def close(self) -> None:
        # SQLite has no server to let go of, and a database in memory would end with its last connection.
        if self.settings.dialect != "sqlite":
            self._pool.close_idle()
