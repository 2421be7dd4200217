"""Decides whether a model may run its own SQL on a database, and which kinds of statement it may send.

The database enforces that a statement only reads. These checks cover what a read-only transaction does not: functions
that reach files or other servers, Reach's own store, masked columns, and statements that change the session.

The following are a config error when Reach opens, and `forbidden` if they come about later. A database that is only
down does not keep Reach from starting.

- A PostgreSQL role is refused if it is, or is a member of, a superuser, a replication role, `pg_read_server_files`,
  `pg_write_server_files`, `pg_execute_server_program` or `pg_signal_backend`, or if it can call `pg_read_file`,
  `lo_export`, `dblink`, `http` or the like. So is a MySQL account with `FILE`, `SUPER` or `ALL` on `*.*`. Use another
  role, or `allow_privileged_role: NAME`.
- A database that holds a Reach store is refused. Use another database.
- A readable column whose name is masked from the model is refused. Grant the other columns only.
"""

import re
from collections.abc import Sequence

from agentreach.adapters.sql.catalog import Catalog, Fetch
from agentreach.core.errors import CallError
from agentreach.core.spec import Mask
from agentreach.redaction.masks import Masker
from agentreach.util.threads import run_in_thread

_STORE_TABLES = ["store_key", "saved_values", "journal"]
_MOST_NAMED = 10

# Only comments that all three databases read alike may come first. MySQL runs the inside of /*! … */, PostgreSQL nests
# comments, and they disagree on whether a lone carriage return ends a line.
_QUERY = re.compile(
    r"(?:[\s(]|--[^\r\n]*+\r?\n|/\*(?!M?!)(?:(?!/\*|\*/).)*+\*/)*+"
    r"(?:SELECT|WITH|VALUES|TABLE|EXPLAIN|SHOW|DESCRIBE|DESC|PRAGMA)\b",
    re.I | re.S | re.A,
)


def check_statement(text: str) -> None:
    """Raises CallError unless a statement is a query. Others, such as SET, could switch the read-only mode off."""
    if "\0" in text:
        raise CallError("invalid_params", "SQL cannot hold a NUL character.")
    if not _QUERY.match(text):
        raise CallError(
            "invalid_params", "This database is read-only. Send one query that starts with SELECT, WITH or EXPLAIN."
        )


async def refusal(catalog: Catalog, fetch: Fetch, allowed_role: str | None, masks: Sequence[Mask]) -> str | None:
    """Returns the reason why a model may not query the database, or None if there is no such reason.

    Args:
        catalog: The queries for this kind of database.
        fetch: Runs one of those queries.
        allowed_role: The privileged role that the config accepts.
        masks: The masks that apply to the source's tools.
    """
    if len(await fetch(catalog.named_tables, names=_STORE_TABLES)) == len(_STORE_TABLES):
        return "this database holds Reach's own store, with every caller's keys and results. Use another database."
    role, privileges = await catalog.privileges(fetch)
    if privileges and role != allowed_role:
        return (
            f"the role '{role}' has rights that a read-only transaction does not hold back: {_some(privileges)}. "
            "Connect as a role that can only SELECT, "
            f"or accept the risk with `allow_privileged_role: {role}` beside `url`."
        )
    if hiding := [mask for mask in masks if mask.fields and mask.hide_from != "record"]:
        columns, masker = await fetch(catalog.readable_columns), Masker(hiding)
        masked = await run_in_thread(
            lambda: [f"{each['owner']}.{each['name']}" for each in columns if masker.hides_field(each["name"])]
        )
        if masked:
            return (
                f"a query could read masked columns under other names: {_some(masked)}. {catalog.hiding_advice} "
                "A mask with `from: record` needs no such change."
            )
    return None


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NAMED]) + more
