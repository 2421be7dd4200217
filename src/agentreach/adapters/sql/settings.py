"""The settings of a `sql` tool and of a `sql` source, and the driver that their URL selects.

`sqlite:////srv/shop.db` is an absolute path. On SQLite, foreign keys are enforced and `ATTACH` is off. A PostgreSQL URL
may begin with `postgres://`. An option in it such as `search_path`, or a `-c` in `options`, is a server setting for
each transaction. A MySQL URL may begin with `mariadb://` and takes `unix_socket`, and its charset is always utf8mb4.

`sslmode=require` and `ssl_mode=REQUIRED` encrypt and verify nothing. For TLS on loopback, give any `sslmode` but
`disable`, or `ssl=true`. `sslrootcert` may also name a folder of CAs, as `SSL_CERT_DIR` does. The PostgreSQL driver has
no channel binding, so for a server elsewhere `channel_binding=require` has the certificate verified instead.
"""

from importlib import import_module
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator

from agentreach.adapters.sql.connection import Connect
from agentreach.adapters.sql.query import Dialect
from agentreach.core.adapter import AdapterSettings, Environment, Footprint
from agentreach.core.errors import needs_extra
from agentreach.core.model import mistake

_DIALECTS: dict[str, Dialect] = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
}


class DatabaseSettings(AdapterSettings):
    """The settings that a `sql` tool and a `sql` source share."""

    url: str
    """`sqlite:///file`, `postgresql://…`, `mysql://…` or `mariadb://…`. A `+driver` in the scheme is ignored."""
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

    @property
    def address(self) -> SplitResult:
        """The parts of the URL, without any `+driver`."""
        return _address(self.url)

    @property
    def dialect(self) -> Dialect:
        """The kind of database that the URL names."""
        return _DIALECTS[self.address.scheme]

    def connector(self, environment: Environment) -> Connect:
        """Imports the database's driver, and returns the function that opens a connection.

        Args:
            environment: The adapter's environment, with which the URL's password is registered as a secret.
        """
        environment.secrets.add_url(self.url)
        with needs_extra("sql"):
            driver = import_module(f"agentreach.adapters.sql.{self.dialect}")
        connect: Connect = driver.connector(self.address, environment)
        return connect

    def footprint(self) -> Footprint:
        address = self.address
        # Options can name files and sockets, and without a password drivers look for this machine's own.
        local = not (address.hostname and address.password) or bool(address.query)
        return Footprint(local=local or address.scheme == "sqlite", urls=[self.url] if address.hostname else [])


class SqlSettings(DatabaseSettings):
    """The `sql` key of a tool."""

    query: str = Field(min_length=1)
    """One statement, in which `:name` stands for an argument."""


class SqlSourceSettings(DatabaseSettings):
    """The `sql` key of a source."""

    allow_privileged_role: str | None = None
    """The name of a role to accept although it is a superuser, or can reach files or other servers."""


def _address(url: str) -> SplitResult:
    address = urlsplit(url.strip())
    return address._replace(scheme=address.scheme.partition("+")[0])
