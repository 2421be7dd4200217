"""The catalog queries for MySQL and MariaDB, whose information schema shows only what the account has rights on."""

import re

from agentreach.adapters.sql.catalog.tables import Catalog, Fetch

_USER_SCHEMA = "table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')"
_TABLE = "table_schema = :schema AND table_name = :name"
_GLOBAL_GRANT = re.compile(r"GRANT ([\w, ]+) ON \*\.\* TO ")
_PRIVILEGES = {"ALL PRIVILEGES", "SUPER", "FILE"}


def _written(schema: str, table: str) -> str:
    """Returns the SQL for a table's name, which has its database in front unless that is the URL's own."""
    return f"IF({schema} = DATABASE(), {table}, CONCAT({schema}, '.', {table}))"


async def _privileges(fetch: Fetch) -> tuple[str, list[str]]:
    (account,) = await fetch("SELECT CURRENT_USER() AS name")
    # Unlike the information schema, SHOW GRANTS includes the rights that come from active roles.
    grants = (_GLOBAL_GRANT.match(line) for row in await fetch("SHOW GRANTS") for line in row.values())
    held = {right.strip() for grant in grants if grant for right in grant[1].split(",")}
    return account["name"].rpartition("@")[0], sorted(held & _PRIVILEGES)


CATALOG = Catalog(
    product="MySQL",
    tables=f"""
        SELECT table_schema AS `schema`, table_name AS name, {_written("table_schema", "table_name")} AS `table`,
            IF(table_type = 'VIEW', 'view', 'table') AS type, NULLIF(table_rows, 0) AS estimated_rows,
            IF(table_type = 'VIEW', NULL, NULLIF(table_comment, '')) AS comment
        FROM information_schema.tables WHERE {_USER_SCHEMA} AND table_schema = COALESCE(DATABASE(), table_schema)
        ORDER BY 3
    """,
    columns=f"""
        SELECT column_name AS name, column_type AS type, is_nullable = 'YES' AS nullable,
            NULLIF(column_default, 'NULL') AS `default`, NULLIF(column_comment, '') AS comment
        FROM information_schema.columns WHERE {_TABLE} AND privileges LIKE '%select%' ORDER BY ordinal_position
    """,
    indexes=f"""
        SELECT index_name AS name, index_name = 'PRIMARY' AS `primary`, non_unique = 0 AS `unique`,
            COALESCE(column_name, '(expression)') AS `column`
        FROM information_schema.statistics WHERE {_TABLE} ORDER BY index_name, seq_in_index
    """,
    foreign_keys=f"""
        SELECT constraint_name AS name, {_written("table_schema", "table_name")} AS `table`, column_name AS `column`,
            {_written("referenced_table_schema", "referenced_table_name")} AS target,
            referenced_column_name AS target_column
        FROM information_schema.key_column_usage
        WHERE table_schema = :schema AND referenced_table_name IS NOT NULL
            AND (table_name = :name OR (referenced_table_schema = :schema AND referenced_table_name = :name))
        ORDER BY 2, 1, ordinal_position
    """,
    # MariaDB names checks for each table and MySQL for each database, so only MariaDB's have a table_name to join on.
    definitions=f"""
        SELECT 'checks' AS kind, check_clause AS text
        FROM information_schema.table_constraints NATURAL JOIN information_schema.check_constraints WHERE {_TABLE}
        UNION ALL SELECT 'triggers', CONCAT_WS(' ', trigger_name, action_timing, event_manipulation, action_statement)
        FROM information_schema.triggers WHERE event_object_schema = :schema AND event_object_table = :name
        UNION ALL SELECT 'definition', view_definition FROM information_schema.views WHERE {_TABLE}
    """,
    named_tables="""
        SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN (:names)
    """,
    readable_columns=f"""
        SELECT column_name AS name, CAST(data_type AS CHAR) AS type, table_schema AS `schema`,
            table_name AS `table`, {_written("table_schema", "table_name")} AS owner
        FROM information_schema.columns WHERE {_USER_SCHEMA} AND privileges LIKE '%select%'
    """,
    privileges=_privileges,
    exact_value="sha2(v, 256)",
    quote="`",
)
