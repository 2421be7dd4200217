"""The catalog queries for SQLite. Its only comments are those in a table's statement, so that is shown."""

from agentreach.adapters.sql.catalog.tables import Catalog, Fetch


async def _privileges(_: Fetch) -> tuple[str, list[str]]:
    """SQLite has no roles."""
    return "", []


CATALOG = Catalog(
    product="SQLite",
    tables="""
        SELECT 'main' AS schema, name, name AS "table", type FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name
    """,
    columns="""
        SELECT name, nullif(type, '') AS type, NOT ("notnull" OR (pk AND upper(type) = 'INTEGER')) AS nullable,
            dflt_value AS "default"
        FROM pragma_table_xinfo(:name) WHERE hidden <> 1 ORDER BY cid
    """,
    indexes="""
        SELECT '' AS name, 1 AS "primary", 1 AS "unique", name AS "column", pk AS position
        FROM pragma_table_info(:name) WHERE pk
        UNION ALL
        SELECT i.name, 0, i."unique" AND NOT i.partial, coalesce(c.name, '(expression)'), c.seqno
        FROM pragma_index_list(:name) AS i, pragma_index_info(i.name) AS c WHERE i.origin <> 'pk'
        ORDER BY name, position
    """,
    foreign_keys="""
        SELECT k.id AS name, t.name AS "table", k."from" AS "column", k."table" AS target,
            coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)) AS target_column
        FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k
        WHERE t.type = 'table' AND (t.name = :name OR k."table" = :name COLLATE NOCASE) ORDER BY t.name, k.id, k.seq
    """,
    definitions="""
        SELECT CASE type WHEN 'trigger' THEN 'triggers' ELSE 'definition' END AS kind, sql AS text
        FROM sqlite_master WHERE tbl_name = :name AND type <> 'index'
    """,
    named_tables="SELECT name FROM sqlite_master WHERE type = 'table' AND name IN (:names)",
    readable_columns="""
        SELECT c.name, c.type, 'main' AS schema, t.name AS "table", t.name AS owner
        FROM sqlite_master AS t, pragma_table_xinfo(t.name) AS c
        WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*'
    """,
    privileges=_privileges,
    exact_value="hex(v)",
    hiding_advice="SQLite has no roles, so use a copy of the file without these columns.",
)
