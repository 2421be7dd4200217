"""What each driver gives the pool: a connection, and failures that say how far a statement got."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from agentreach.adapters.sql.query import Query
from agentreach.adapters.sql.rows import Rows
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Busy, Declined, Interrupted, Unreachable


class Connection(Protocol):
    async def run(self, query: Query, values: JsonObject, rows: Rows, *, write: bool) -> None:
        """Runs the statement in a transaction of its own, which is read-only unless `write`.

        Unreachable means that the statement was not sent, and Interrupted or Oversize that the link broke later. After
        any other CallError the connection is ready for the next statement.
        """

    async def close(self) -> None:
        """Also stops a statement that is still running."""


Connect = Callable[[], Awaitable[Connection]]


def unreachable(cause: object, advice: str = "") -> Unreachable:
    return Unreachable(f"Cannot connect to the database: {str(cause).rstrip('.') or repr(cause)}. {advice}".strip())


def interrupted(cause: object) -> Interrupted:
    return Interrupted(f"The connection to the database was lost: {cause}")


def clashed(cause: object) -> Busy:
    return Busy(f"The database undid the statement, which clashed with another: {cause}")


def declined(cause: object, *, read_only: bool = False) -> Declined:
    advice = " This tool is a read. If it is meant to write, the operator must set its `effect`." if read_only else ""
    return Declined(f"The database refused the statement: {str(cause).rstrip('.')}.{advice}")
