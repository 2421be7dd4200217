"""Runs the parts of a query that SQLite does: sorting and LIKE, which it does without the GIL, and date functions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.results.query.cells import Cells, invalid
from agentreach.results.query.records import Limits, Records

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_PATTERN = 200
_MOST_STEPS_A_ROW = 4_000_000_000


@contextmanager
def _database(limits: Limits) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, _LONGEST_PATTERN)
        database.set_progress_handler(limits.overdue, 2000)
        try:
            database.execute("PRAGMA temp_store = MEMORY")
            yield database
        except sqlite3.Error as error:
            limits.spend(0)
            raise invalid(f"The query is not valid ({error}).") from None


def ordered(records: Records, keys: list[tuple[Cells, bool]]) -> Records:
    """Sorts the rows. Ties keep their order, so that pages never overlap.

    Args:
        records: The rows to sort.
        keys: For each sort key, the values to sort by and whether the order is descending.
    """
    names = [f"c{place}" for place in range(len(keys))]
    terms = [f"{name} {'DESC' if down else 'ASC'} NULLS LAST" for name, (_, down) in zip(names, keys, strict=True)]
    rows = zip(range(len(records.rows)), *(_sortable(cells) for cells, _ in keys), strict=True)
    with _database(records.limits) as database:
        database.execute(f"CREATE TABLE t (n INTEGER PRIMARY KEY, {', '.join(names)})")
        database.executemany(f"INSERT INTO t VALUES (?{', ?' * len(keys)})", rows)
        places = database.execute(f"SELECT n FROM t ORDER BY {', '.join(terms)}, n")
        return records.only([records.rows[n] for (n,) in places])


def _sortable(cells: Cells) -> list[Json]:
    """Returns values that SQLite can hold, and that sort in the same order as the cells."""
    if any(isinstance(value, list) and len(value) > 1 for value in cells.values):
        raise invalid(
            f"{cells.shown} has several values in a row. Sort by one of them, or by length({cells.name[:100]})."
        )
    if cells.flattened()[1] is not None:
        singles = [next(iter(value), None) if isinstance(value, list) else value for value in cells.values]
        cells = Cells(cells.records, cells.name, singles)
    keys = cells.keys()
    if cells.kind == "time":
        return [key and (key - _EPOCH) // datetime.resolution for key in keys]
    if cells.kind != "number":
        return keys
    distinct = set(keys) - {None}
    doubles = {key: float(key) for key in distinct if -(10**300) < key < 10**300}
    if len(set(doubles.values())) == len(distinct):
        return list(map(doubles.get, keys))
    return list(map({key: place for place, key in enumerate(sorted(distinct))}.get, keys))


def applied(records: Records, function: str, columns: list[list[Json]]) -> list[Json]:
    """Calls one of SQLite's functions for each row of arguments."""
    statement = f"SELECT {function}({', '.join('?' * len(columns))})"
    with _database(records.limits) as database:

        def call(*arguments: Json) -> Json:
            records.limits.spend(0)
            # SQLite cannot be stopped within one call, and LIKE is slow on long text.
            if function == "like" and len(arguments[0] or "") * len(arguments[1] or "") > _MOST_STEPS_A_ROW:
                raise CallError("too_large", "The pattern is too long for texts of this size. Use `search`.")
            return database.execute(statement, arguments).fetchone()[0]

        return records.each(call, *columns)
