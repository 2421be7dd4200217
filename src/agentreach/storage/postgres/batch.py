"""Sends one transaction to PostgreSQL in as few round trips as possible.

The driver sends one parameterised statement per trip, so consecutive statements that return nothing are joined into a
script with their values written in. A batch of ordinary calls, reads and writes alike, is then a single trip.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from agentreach.core.call import Statement

CHANNEL = "reach_signals"
TAKE_TURN = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'reach')})"
"""Transactions that begin with this run one at a time, as all of SQLite's do, so tables need no locks of their own."""

_UNCONTENDED = {"audit", "journal", "results", "result_parts"}
"""A call writes only its own rows of these, or settles a race by a unique key. They need no turn."""
# Two batches can still want the same idempotency keys in opposite orders. One then gives way, and is sent in parts.
_GIVE_WAY = "SET LOCAL lock_timeout = 250"
_LARGEST_WRITTEN_IN = 256 * 1024

_VALUE = re.compile(r"\?(?=(?:[^']*'[^']*')*[^']*$)")
_WRITTEN = re.compile(r"\b(?:INSERT\s+INTO|DELETE\s+FROM|UPDATE)\s+(?!SET\b)(\w+)", re.IGNORECASE)


class RoundTrip(NamedTuple):
    """The part of a transaction that one round trip sends: a script, or one parameterised statement."""

    sql: str
    values: Sequence[Any] = ()
    answers: int | None = None
    """The position of the statement whose rows this returns. None for a script."""


class _Shape(NamedTuple):
    numbered: str
    template: str
    tables: frozenset[str]
    returns: bool


def trips(statements: Sequence[Statement], *, impatient: bool = False) -> Iterator[RoundTrip]:
    """Yields the round trips that run the statements as one transaction.

    Args:
        statements: The statements, with `?` for values.
        impatient: Whether to fail quickly on a locked row, so that the batch can be sent again in parts.
    """
    shapes = [_shape(sql) for sql, _ in statements]
    script = ["BEGIN"]
    if any(shape.returns or shape.tables - _UNCONTENDED for shape in shapes):
        script.append(TAKE_TURN)
    if impatient:
        script.append(_GIVE_WAY)
    if any("signals" in shape.tables for shape in shapes):
        script.append(f"NOTIFY {CHANNEL}")
    for position, (shape, (sql, values)) in enumerate(zip(shapes, statements, strict=True)):
        if shape.returns or sum([len(value) for value in values if type(value) is bytes]) > _LARGEST_WRITTEN_IN:
            if script:
                yield RoundTrip(";".join(script))
            yield RoundTrip(*bound(sql, values), position)
            script = []
        else:
            script.append(shape.template % tuple([_LITERALS.get(type(value), _other)(value) for value in values]))
    yield RoundTrip(";".join([*script, "COMMIT"]))


def bound(sql: str, values: Sequence[Any]) -> Statement:
    """Returns the statement with PostgreSQL's numbered placeholders, and with values that PostgreSQL accepts."""
    return _shape(sql).numbered, accepted(values)


def accepted(values: Sequence[Any]) -> list[Any]:
    """Returns the values in a form that PostgreSQL accepts."""
    return [_without_nul(value) if isinstance(value, str) else value for value in values]


@lru_cache(1024)
def _shape(sql: str) -> _Shape:
    first, *rest = parts = _VALUE.split(sql) if "'" in sql else sql.split("?")
    tables = frozenset(_WRITTEN.findall(sql))
    return _Shape(
        first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1)),
        "%s".join(part.replace("%", "%%") for part in parts),
        tables,
        not tables or "RETURNING" in sql.upper(),
    )


def _without_nul(text: str) -> str:
    """Escapes NUL characters, which PostgreSQL's text cannot hold."""
    return text.replace("\0", "\\x00")


def _text(value: str) -> str:
    """Quotes text. This is safe because every connection sets standard_conforming_strings and uses UTF-8."""
    return "'" + _without_nul(value).replace("'", "''") + "'"


def _other(value: object) -> str:
    """Returns the literal for an instance of a subclass, such as an enum."""
    for kind, literal in _LITERALS.items():
        if isinstance(value, kind):
            return literal(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored")


_LITERALS: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "NULL",
    str: _text,
    bytes: lambda value: f"'\\x{value.hex()}'::bytea",
    int: lambda value: f"({value:d})",
    float: lambda value: f"'{float(value)}'::float8",
}
