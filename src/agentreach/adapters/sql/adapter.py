"""Offers one SQL statement as a tool."""

from importlib import import_module
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator

from agentreach.adapters.common import check_key_is_sent
from agentreach.adapters.sql.connection import Pool
from agentreach.adapters.sql.query import Dialect, Query
from agentreach.adapters.sql.rows import Rows
from agentreach.adapters.values import argument, declared
from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Footprint
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError, needs_extra
from agentreach.core.model import mistake, suggest
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec

_DIALECTS: dict[str, Dialect] = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
}


class SqlSettings(AdapterSettings):
    """The `sql` key of a tool."""

    url: str
    """`sqlite:///file`, `postgresql://…`, `mysql://…` or `mariadb://…`. A `+driver` in the scheme is ignored."""
    query: str = Field(min_length=1)
    """One statement, in which `:name` stands for an argument."""
    max_rows: int = Field(default=10_000, ge=1)
    """The most rows to return. A longer result is cut, and says so."""

    @field_validator("url")
    @classmethod
    def _known_database(cls, url: str) -> str:
        try:
            address = _address(url)
        except ValueError:
            raise mistake("this is not a URL. Percent-encode any special characters in its password.") from None
        if address.scheme not in _DIALECTS or "://" not in url:
            raise mistake(f"the URL must start with one of: {', '.join(f'{name}://' for name in _DIALECTS)}")
        return url

    def footprint(self) -> Footprint:
        address = _address(self.url)
        # Options can name files and sockets, and without a password drivers look for this machine's own.
        local = not (address.hostname and address.password) or bool(address.query)
        return Footprint(local=local or address.scheme == "sqlite", urls=[self.url] if address.hostname else [])


class SqlAdapter(Adapter[SqlSettings]):
    """Runs a statement with a call's arguments as its parameters. Tools with the same URL share a pool."""

    Settings = SqlSettings
    effect = "read"

    def __init__(self, settings: SqlSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        environment.secrets.add_url(settings.url)
        address = _address(settings.url)
        dialect = _DIALECTS[address.scheme]
        with needs_extra("sql"):
            connect = import_module(f"agentreach.adapters.sql.{dialect}").connector(address, environment)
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
        await self._pool.run(call, self._query, values, rows)
        return rows.outcome()

    async def close(self) -> None:
        # SQLite has no server to let go of, and a database in memory would end with its last connection.
        if _address(self.settings.url).scheme != "sqlite":
            self._pool.close_idle()


def _address(url: str) -> SplitResult:
    address = urlsplit(url.strip())
    return address._replace(scheme=address.scheme.partition("+")[0])
