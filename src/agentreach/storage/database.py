"""What the tables need of a database. They are in the SQL that SQLite and PostgreSQL share, with `?` for values.

There are no open transactions: a change is a list of statements that commits as a whole, and a race is settled by one
statement's WHERE and RETURNING. So no connection is ever held while Reach waits for something else.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Any

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError

if TYPE_CHECKING:
    from agentreach.storage.batching import Batcher

Row = Sequence[Any]


class Database(ABC):
    """Every method raises StoreError when the database cannot be used."""

    process: str
    """Names this process to the others that share the store."""
    outage: str | None = None
    """Why it cannot be used, while that is known without asking it."""
    _batcher: "Batcher"
    """Made by `open`."""

    @abstractmethod
    async def open(self, *, as_is: bool = False) -> None:
        """Connects, and applies the migrations that are missing. With `as_is`, it creates and migrates nothing."""

    @abstractmethod
    async def tables(self) -> set[str]:
        """The names of the tables that exist."""

    @abstractmethod
    async def read(self, sql: str, *values: Any) -> list[Row]: ...

    def look_up(self, sql: str, *values: Any) -> Awaitable[list[Row]]:
        """`read` of a few rows by an index, while a call waits. It may be sent together with its neighbours."""
        return self.read(sql, *values)

    def write(self, *statements: Statement, synced: bool = False) -> Awaitable[list[list[Row]]]:
        """Commits all the statements or none, and gives each one's RETURNING rows.

        The commit survives a killed process, and if `synced` a power cut. Cancelling the wait does not stop it.
        After a StoreError it may still have happened: a connection can break before the answer arrives.
        """
        return self._batcher.write(statements, synced)

    def expect(self) -> bool:
        """Says that a row will probably be appended soon. True under load, when a commit may wait a moment for it."""
        self._batcher.expected += 1
        return self._batcher.busy

    def append(self, insert: str, row: Row, also: Statement | None = None) -> Awaitable[object]:
        """`write` for one row of a busy table, sent together with its neighbours. `insert` ends before VALUES.

        `also` is a second such insert and row, for the same commit.
        """
        return self._batcher.append(insert, row, also)

    @abstractmethod
    async def alive(self, process: str) -> bool:
        """Whether another process that shares the store still runs."""

    @abstractmethod
    async def signalled(self) -> None:
        """Waits until the `signals` table may have changed."""

    @abstractmethod
    async def close(self) -> None: ...

    def check(self) -> None:
        if self.outage:
            raise StoreError(self.outage)

    async def recheck(self) -> None:
        """`check`, for a database whose outage may have ended unnoticed."""
        self.check()

    async def settle(self, table: str) -> None:  # noqa: B027 (one writer at a time leaves no gaps)
        """Returns once every change to `table` that is under way has ended, so no lower serial can still appear."""

    async def change(self, sql: str, *values: Any, synced: bool = False) -> list[Row]:
        """`write` for one statement."""
        return (await self.write((sql, values), synced=synced))[0]


def placeholders(count: int) -> str:
    return f"({','.join('?' * count)})"
