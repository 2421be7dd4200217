"""The catalog queries for PostgreSQL."""

from agentreach.adapters.sql.catalog.tables import Catalog, Fetch

# A query can take on any role that its login is a member of, with set_config('role', …).
_ROLES = "WITH roles AS MATERIALIZED (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))"
_USER_TABLES = """
    pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
"""
_TABLE = "to_regclass(quote_ident(:schema) || '.' || quote_ident(:name))"

_PRIVILEGES = f"""
    {_ROLES}
    SELECT session_user AS role, ARRAY(
        SELECT 'SUPERUSER' FROM roles WHERE rolsuper
        UNION SELECT 'REPLICATION' FROM roles WHERE rolreplication
        UNION SELECT rolname::text FROM roles WHERE rolname IN (
            'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend')
        UNION SELECT proname || '()' FROM pg_proc p
        WHERE proname IN (
            'pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'pg_stat_file', 'lo_import', 'lo_export',
            'pg_file_write', 'pg_file_rename', 'pg_file_unlink', 'pg_reload_conf', 'pg_promote',
            'dblink', 'dblink_exec', 'dblink_connect', 'dblink_connect_u', 'http', 'http_get', 'http_post'
        ) AND EXISTS (
            SELECT FROM roles r WHERE has_function_privilege(r.oid, p.oid, 'EXECUTE')
                AND has_schema_privilege(r.oid, p.pronamespace, 'USAGE'))
    ) AS privileges
"""


async def _privileges(fetch: Fetch) -> tuple[str, list[str]]:
    (row,) = await fetch(_PRIVILEGES)
    return row["role"], ["SUPERUSER"] if "SUPERUSER" in row["privileges"] else row["privileges"]


CATALOG = Catalog(
    product="PostgreSQL",
    tables=f"""
        SELECT n.nspname AS schema, c.relname AS name, c.oid::regclass::text AS table,
            CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table'
                ELSE CASE WHEN c.relispartition THEN 'partition' ELSE 'table' END END AS type,
            CASE WHEN c.reltuples > 0 THEN c.reltuples::bigint END AS estimated_rows,
            obj_description(c.oid, 'pg_class') AS comment
        FROM {_USER_TABLES}
        WHERE has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 3
    """,
    columns=f"""
        SELECT attname AS name, format_type(atttypid, atttypmod) AS type, NOT attnotnull AS nullable,
            pg_get_expr(adbin, adrelid) AS default, col_description(attrelid, attnum) AS comment,
            (SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = atttypid) AS values
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = {_TABLE} AND attnum > 0 AND NOT attisdropped
            AND has_column_privilege(attrelid, attnum, 'SELECT')
        ORDER BY attnum
    """,
    indexes=f"""
        SELECT indexrelid::regclass::text AS name, indisprimary AS primary, indisunique AS unique,
            pg_get_indexdef(indexrelid, place, true) AS column, pg_get_expr(indpred, indrelid, true) AS where
        FROM pg_index, generate_series(1, indnkeyatts) AS place WHERE indrelid = {_TABLE} ORDER BY 1, place
    """,
    foreign_keys=f"""
        SELECT conname AS name, conrelid::regclass::text AS table, own.attname AS column,
            confrelid::regclass::text AS target, other.attname AS target_column
        FROM pg_constraint CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair(own, other, place)
        JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, pair.own)
        JOIN pg_attribute other ON (other.attrelid, other.attnum) = (confrelid, pair.other)
        WHERE contype = 'f' AND {_TABLE} IN (conrelid, confrelid) AND has_any_column_privilege(conrelid, 'SELECT')
        ORDER BY 2, 1, place
    """,
    definitions=f"""
        SELECT 'checks' AS kind, pg_get_constraintdef(oid, true) AS text
        FROM pg_constraint WHERE conrelid = {_TABLE} AND contype IN ('c', 'x')
        UNION ALL SELECT 'triggers', pg_get_triggerdef(oid, true)
        FROM pg_trigger WHERE tgrelid = {_TABLE} AND NOT tgisinternal
        UNION ALL SELECT 'definition', pg_get_viewdef({_TABLE}, true)
    """,
    named_tables="SELECT DISTINCT relname FROM pg_class WHERE relkind = 'r' AND relname IN (:names)",
    readable_columns=f"""
        {_ROLES}
        SELECT a.attname AS name, n.nspname AS schema, c.relname AS table, c.oid::regclass::text AS owner, (
            SELECT CASE WHEN typcategory = 'S' THEN 'text' WHEN typcategory = 'C' THEN 'record'
                ELSE format_type(coalesce(nullif(typbasetype, 0), oid), NULL) END
            FROM pg_type WHERE oid = (SELECT coalesce(nullif(typelem, 0), oid) FROM pg_type WHERE oid = a.atttypid)
        ) AS type
        FROM {_USER_TABLES} JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        WHERE EXISTS (SELECT FROM roles r WHERE has_column_privilege(r.oid, c.oid, a.attnum, 'SELECT'))
    """,
    privileges=_privileges,
    exact_value='CAST(v AS text) COLLATE "C"',
)
