"""Offers one SQL statement as a tool."""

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
        rows = Rows(self.settings.max_rows)
        await self._pool.run(call, self._query, values, rows, write=call.tool.effect != "read")
        return rows.outcome()

    async def close(self) -> None:
        # SQLite has no server to let go of, and a database in memory would end with its last connection.
        if self.settings.dialect != "sqlite":
            self._pool.close_idle()
