import asyncio
import sqlite3
import tracemalloc
from contextlib import closing
from decimal import Decimal

import pytest

from agentreach import ConfigError, Reach
from agentreach.core import limits
from agentreach.core.adapter import CONCURRENCY

ANYTHING = {"type": "object", "properties": {name: {} for name in "abcdefg"}}


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def sql(url, start):
    """`await sql(query, **arguments)` runs a read, on a database that holds `stock`."""
    reach = await start(store="memory")
    session, names = await reach.session(), {}

    async def sql(query, effect=None, max_rows=None, **arguments):
        name = names.setdefault((query, effect, max_rows), f"tool{len(names)}")
        settings = {"url": url, "query": query, "max_rows": max_rows}
        if not reach.engine.registry.named(name):
            await reach.register({"name": name, "input": ANYTHING, "effect": effect, "retry": 0, "sql": settings})
        return await session.call(name, arguments)

    await rows(sql("CREATE TABLE stock (sku VARCHAR(40) PRIMARY KEY, n INTEGER)", "write"))
    await rows(sql("INSERT INTO stock VALUES ('cup', 4), ('kettle', 1), ('pot', 9)", "write"))
    return sql


async def rows(call):
    outcome = await call
    assert outcome.ok, outcome.error
    return outcome.data


async def test_a_value_is_data_whatever_it_holds(sql):
    sku = "x'; DROP TABLE stock; -- \\"

    assert await rows(sql("INSERT INTO stock VALUES (:a, :b)", "write", a=sku, b=7.0)) == [{"rows_affected": 1}]

    assert await rows(sql("SELECT * FROM stock WHERE sku = :a", a=sku)) == [{"sku": sku, "n": 7}]


async def test_a_colon_in_a_string_or_comment_is_no_placeholder(sql):
    query = "SELECT ':x it''s 100%?' AS t /* :y */ FROM stock -- :z '\nWHERE sku LIKE :a OR sku = :a;\n"

    assert await rows(sql(query, a="cu%")) == [{"t": ":x it's 100%?"}]


async def test_an_absent_argument_is_null_and_a_list_fills_an_in(sql):
    async def skus(condition, **arguments):
        return [
            row["sku"] for row in await rows(sql(f"SELECT sku FROM stock WHERE {condition} ORDER BY 1", **arguments))
        ]

    assert await skus(":a IS NULL OR n = :a") == ["cup", "kettle", "pot"]
    assert await skus(":a IS NULL OR n = :a", a=9) == ["pot"]
    assert await skus("n IN (:a)", a=[1, 9]) == ["kettle", "pot"]
    assert await skus("n IN (:a)", a=[]) == []
    assert await skus("sku not in :a", a=["cup"]) == ["kettle", "pot"]
    assert await skus("sku not in :a", a=[]) == ["cup", "kettle", "pot"]


async def test_a_read_cannot_write_however_its_statement_is_worded(sql):
    writes = ["WITH k AS (SELECT 2) UPDATE stock SET n=0", "/* SELECT */ DELETE FROM stock", "DROP TABLE stock"]
    for query in [*writes, "SELECT 1; DELETE FROM stock", "COMMIT; DELETE FROM stock"]:
        error = (await sql(query)).error
        assert (error.code, error.executed) == ("upstream_error", "no"), query

    assert "`effect`" in (await sql("UPDATE stock SET n = 0")).error.message
    assert await rows(sql("SELECT 'update' AS t, count(*) AS c FROM stock WHERE n > 0")) == [{"t": "update", "c": 3}]


async def test_a_refused_write_changes_nothing(sql):
    outcome = await sql("INSERT INTO stock VALUES ('new', 1), ('cup', 1)", "write")

    assert (outcome.error.code, outcome.error.executed) == ("upstream_error", "no")
    assert len(await rows(sql("SELECT * FROM stock"))) == 3


@pytest.mark.parametrize("scheme", ["sqlite:///", "postgresql://localhost/", "mysql://localhost/"])
def test_a_long_statement_of_unclosed_quotes_and_comments_is_read_in_one_pass(scheme):
    for opening in ("/* ", "[", "'\\", " $tag{}$"):
        query = "".join(map(opening.format, range(200_000)))
        assert Reach(
            store="memory", tools={"t": {"sql": {"url": f"{scheme}shop", "query": query}}}
        ).engine.registry.named("t")


async def test_the_row_limit_says_when_it_cut_and_only_then(sql):
    cut, whole = [await sql("SELECT sku FROM stock ORDER BY 1", max_rows=limit) for limit in (2, 3)]

    assert cut.data == [{"sku": "cup"}, {"sku": "kettle"}]
    assert "limit of 2 rows" in cut.warnings[0]
    assert (len(whole.data), whole.warnings) == (3, [])


async def test_a_write_is_whole_even_when_its_rows_are_cut(sql):
    outcome = await sql("DELETE FROM stock RETURNING sku", "write", max_rows=1)

    assert (len(outcome.data), len(outcome.warnings)) == (1, 1)
    assert await rows(sql("SELECT * FROM stock")) == []


async def test_columns_of_one_name_are_all_kept(sql):
    query = "SELECT a.n, b.n, 0 AS n_2 FROM stock a, stock b WHERE a.sku = 'cup' AND b.sku = 'pot'"

    assert await rows(sql(query)) == [{"n": 4, "n_3": 9, "n_2": 0}]


async def test_a_statement_outlives_a_change_to_its_table(sql):
    await rows(sql("SELECT * FROM stock WHERE n = :a", a=9))
    assert await rows(sql("ALTER TABLE stock ADD COLUMN shelf INTEGER", "write")) == [{"rows_affected": 0}]

    assert await rows(sql("SELECT * FROM stock WHERE n = :a", a=9)) == [{"sku": "pot", "n": 9, "shelf": None}]


async def test_writes_at_once_all_land(sql):
    await rows(sql("UPDATE stock SET n = n + :a WHERE sku = 'cup'", "write", a=0))

    await asyncio.gather(
        *(rows(sql("UPDATE stock SET n = n + :a WHERE sku = 'cup'", "write", a=n)) for n in range(1, 26))
    )

    assert await rows(sql("SELECT n FROM stock WHERE sku = 'cup'")) == [{"n": 4 + 325}]


MONEY, UUID, BLOB = "1234567890123456789.10", "0b7e1c1e-8a52-4f0b-9d3c-5f6a7b8c9d0e", {"base64": "AP8Q"}
COLUMNS = {
    "sqlite": {"BLOB": BLOB, "INTEGER": 2**63 - 1, "REAL": 0.1, "TEXT": MONEY},
    "postgres": {
        "uuid": UUID,
        "numeric(30, 2)": MONEY,
        "numeric": "0.00000000000000000001",
        "bytea": BLOB,
        "bigint": 2**63 - 1,
        "real": 0.1,
        "float8": "NaN",
        "boolean": False,
        "date": "2026-02-28",
        "time": "09:30:00.000001",
        "timestamp": "infinity",
        "timestamptz": "2026-02-28T09:30:00.123456+00:00",
        "interval": "P14M3DT0.5S",
        "jsonb": {"n": [2**70, Decimal("0.12345678901234567890123")]},
        "json": [1, None],
        "uuid[]": [UUID, None],
        "int[][]": [[1, 2], [3, 4]],
        "inet": "10.0.0.1",
        "bit(3)": "101",
        "char(3)": "abc",
    },
    "mysql": {
        "UUID": UUID,
        "DECIMAL(30, 2)": MONEY,
        "BLOB": BLOB,
        "BIGINT": 2**63 - 1,
        "BIGINT UNSIGNED": 2**64 - 1,
        "FLOAT": 0.1,
        "BIT(12)": 2049,
        "DATE": "2026-02-28",
        "TIME(6)": "-30:05:01.500000",
        "DATETIME(6)": "2026-02-28T09:30:00.123456",
    },
}


async def test_values_of_every_type_go_in_and_come_back_exactly(sql, url):
    columns = next(columns for name, columns in COLUMNS.items() if url.startswith(name))
    for number, (kind, value) in enumerate(columns.items()):
        await rows(sql(f"CREATE TABLE t{number} (v {kind})", "write"))
        await rows(sql(f"INSERT INTO t{number} VALUES (:a), (:b)", "write", a=value))

        assert await rows(sql(f"SELECT v FROM t{number}")) == [{"v": value}, {"v": None}], kind


@pytest.mark.parametrize("url", ["postgres", "mariadb"], indirect=True)
async def test_a_decimal_argument_keeps_every_digit(sql):
    await rows(sql("CREATE TABLE money (v DECIMAL(30, 2))", "write"))
    await rows(
        sql("INSERT INTO money VALUES (:a), (:b)", "write", a=Decimal(MONEY), b=Decimal("1234567890123456789.11"))
    )

    assert await rows(sql("SELECT v FROM money WHERE v = :a", a=Decimal(MONEY))) == [{"v": MONEY}]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_postgresql_has_casts_dollar_quotes_ranges_and_types_of_ones_own(sql):
    await rows(sql("CREATE TYPE \"Size\" AS ENUM ('S', 'L')", "write"))
    query = """SELECT :a::"Size" AS size, $q$ :x ' $q$ AS quoted, int4range(1, :b) AS span, stock FROM stock LIMIT :c"""

    assert await rows(sql(query, a="L", b=5, c=1)) == [
        {
            "size": "L",
            "quoted": " :x ' ",
            "span": {"lower": 1, "upper": 5, "bounds": "[)"},
            "stock": {"sku": "cup", "n": 4},
        }
    ]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_a_write_that_fails_at_its_commit_is_known_not_to_have_run(sql):
    await rows(sql("CREATE TABLE sold (sku text REFERENCES stock INITIALLY DEFERRED)", "write"))

    error = (await sql("INSERT INTO sold VALUES ('none')", "write")).error

    assert (error.code, error.executed) == ("upstream_error", "no")
    assert await rows(sql("SELECT * FROM sold")) == []


@pytest.mark.parametrize("url", ["mariadb"], indirect=True)
async def test_a_mysql_procedure_gives_its_first_result_and_a_row_limit_spares_what_a_write_selects(sql):
    await rows(sql("CREATE PROCEDURE units(s TEXT) SELECT n FROM stock WHERE sku = s", "write"))
    await rows(sql("SELECT * FROM stock LIMIT :a", max_rows=1, a=3))

    assert await rows(sql("CREATE TABLE copy SELECT * FROM stock", "write", max_rows=1)) == [{"rows_affected": 3}]
    assert await rows(sql("CALL units(:a)", a="pot")) == [{"n": 9}]


@pytest.mark.parametrize("url", ["mariadb"], indirect=True)
@pytest.mark.parametrize(
    ("ending", "a", "expected"),
    [
        ("LIMIT :a", 900, [2, 3]),
        ("limit :b, :a; -- limit 1", 900, [3, 4]),
        ("LIMIT 900 OFFSET :b", None, [3, 4]),
        ("LIMIT :a /* LIMIT 900 */", 1, [2]),
        ("AND seq IN (SELECT * FROM (SELECT seq FROM seq_1_to_9 LIMIT :a) few) AND seq > 7", 900, [8, 9]),
    ],
)
async def test_mysql_stops_at_the_row_limit_whatever_the_statements_own(sql, ending, a, expected):
    fails_past_row_99 = "(SELECT seq UNION SELECT IF(seq < 100, seq, 0))"
    query = f"SELECT {fails_past_row_99} AS n FROM seq_1_to_1000 WHERE seq > :b {ending}"

    assert [int(row["n"]) for row in await rows(sql(query, max_rows=2, a=a, b=1))] == expected


@pytest.mark.parametrize("url", ["postgres", "mariadb"], indirect=True)
@pytest.mark.parametrize(("effect", "code"), [("read", "too_large"), ("write", "outcome_unknown")])
async def test_wide_rows_are_refused_before_they_fill_memory(sql, monkeypatch, effect, code):
    monkeypatch.setattr(limits, "RESULT_BYTES", 1_000_000)
    wide = "SELECT REPEAT('x', 300000) AS wide FROM stock a, stock b, stock c, stock d, stock e"

    tracemalloc.start()
    outcome = await sql(wide, effect)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 20_000_000
    assert (outcome.error.code, "larger than the limit" in outcome.error.message) == (code, True)
    for _ in range(4):
        assert len(await rows(sql(f"{wide} LIMIT 3", effect))) == 3


async def test_tools_of_one_database_share_a_bounded_pool(postgres, start):
    settings = {"url": postgres, "query": "SELECT pg_backend_pid() AS pid, pg_sleep(0.02)"}
    tools = {name: {"input": ANYTHING, "sql": settings, "concurrency": 30, "timeout": 60} for name in "ab"}
    session = await (await start(tools=tools)).session()

    answers = await asyncio.gather(*(rows(session.call(name, {"a": n})) for name in tools for n in range(30)))

    assert 1 < len({answer[0]["pid"] for answer in answers}) <= CONCURRENCY


@pytest.mark.parametrize(
    ("url", "scheme"),
    [
        ("postgres", "postgres"),
        ("postgres", "postgresql+psycopg"),
        ("mariadb", "mysql+pymysql"),
        ("mariadb", "mariadb"),
    ],
    indirect=["url"],
)
async def test_urls_written_for_other_libraries_work(url, scheme, start):
    reach = await start(tools={"one": {"sql": {"url": scheme + url[url.index(":") :], "query": "SELECT 1 AS n"}}})

    assert await rows((await reach.session()).call("one")) == [{"n": 1}]


async def test_a_keyed_write_must_hand_its_key_to_the_database(start):
    tool = {"effect": "write", "idempotency": "key", "sql": {"url": "sqlite://", "query": "SELECT :once AS once"}}
    with pytest.raises(ConfigError, match=r"idempotency_key\.argument"):
        await start(tools={"add": tool})
    reach = await start(tools={"add": {**tool, "idempotency_key": {"argument": "once"}}})

    outcome = await (await reach.session()).call("add")

    assert outcome.data == [{"once": f"reach-{outcome.trace_id}"}]


async def test_the_password_is_kept_out_of_results(postgres, start):
    reach = await start(tools={"leak": {"sql": {"url": postgres, "query": "SELECT 'pg-s3cret' AS word"}}})

    assert await rows((await reach.session()).call("leak")) == [{"word": "[redacted]"}]


async def test_a_sqlite_file_is_beside_the_config_and_a_read_never_creates_it(tmp_path):
    (config := tmp_path / "reach.yaml").write_text(
        "tools: {one: {retry: 0, sql: {url: 'sqlite:///my shop.db', query: SELECT * FROM t}}}"
    )
    async with Reach.from_file(config, routing={"model": "none"}) as reach:
        session = await reach.session()
        assert (await session.call("one")).error.code == "tool_offline"
        assert not (tmp_path / "my shop.db").exists()
        with closing(sqlite3.connect(tmp_path / "my shop.db")) as database:
            database.execute("CREATE TABLE t AS SELECT 1 AS n")

        assert await rows(session.call("one")) == [{"n": 1}]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"url": "oracle://db/x"}, "must start with one of"),
        ({"url": "sqlite://shop.db"}, "sqlite:///relative"),
        ({"url": "mysql://db/x?sslca=a"}, "Did you mean 'ssl_ca'"),
        ({"query": "SELECT :aa"}, ":aa, which `input` does not declare"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_start(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Reach(
            store="memory",
            tools={"t": {"input": ANYTHING, "sql": {"url": "sqlite://", "query": "SELECT 1", **settings}}},
        )


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_the_catalogues_letters_and_shapes_are_plain_values(sql):
    query = "SELECT relkind, polygon '(0,0),(1,2)' AS shape FROM pg_class WHERE relname = 'stock'"

    assert await rows(sql(query)) == [{"relkind": "r", "shape": [[0, 0], [1, 2]]}]


@pytest.mark.parametrize("url", ["mariadb"], indirect=True)
async def test_a_failed_write_that_its_table_cannot_undo_is_said_to_have_run(sql):
    await rows(sql("CREATE TABLE log (id INTEGER PRIMARY KEY) ENGINE=MyISAM", "write"))

    failed = await sql("INSERT INTO log VALUES (1), (1)", "write")

    assert (failed.error.executed, await rows(sql("SELECT * FROM log"))) == ("yes", [{"id": 1}])


@pytest.mark.parametrize("url", ["mariadb"], indirect=True)
async def test_a_procedures_later_results_are_not_dropped_in_silence(sql):
    await rows(sql("CREATE PROCEDURE twice() BEGIN SELECT 1 AS n; SELECT 2 AS n; END", "write"))

    outcome = await sql("CALL twice()")

    assert outcome.data == [{"n": 1}]
    assert "first result" in outcome.warnings[0]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_a_key_that_a_json_column_repeats_is_reported(sql):
    outcome = await sql("SELECT json_object_agg('units', n ORDER BY n) AS j FROM stock")

    assert outcome.data == [{"j": {"units": 9}}]
    assert '"units"' in outcome.warnings[0]
