"""A database as a source, and the quirks of each database's own driver."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentreach import ConfigError, Reach
from tests.support.databases import execute, reader
from tests.support.docs import examples
from tests.support.records import records

SHOP = [
    "CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(20) NOT NULL, card_number VARCHAR(20))",
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, total INTEGER CHECK (total > 0),"
    " FOREIGN KEY (customer) REFERENCES customers (id))",
    "CREATE INDEX by_total ON orders (total, id)",
    "INSERT INTO customers VALUES (1, 'Ann', '4111')",
    "INSERT INTO orders VALUES (1, 1, 10), (2, 1, 20), (3, 1, 30)",
]
ON_SERVERS = pytest.mark.parametrize("shop", ["postgres", "mariadb"], indirect=True)


@pytest.fixture
def admin(request, tmp_path):
    kind = request.node.callspec.params["shop"]
    return f"sqlite:///{tmp_path}/shop.db" if kind == "sqlite" else request.getfixturevalue(kind)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
async def shop(request, admin):
    await execute(admin, *SHOP)
    url, role = await reader(admin)
    return SimpleNamespace(kind=request.param, admin=admin, url=url, role=role)


@pytest.fixture
def connect(start):
    async def connect(url, entry=(), mask=(), **settings):
        sources = {"db": {"sql": {"url": url, **settings}, **dict(entry)}}
        return await (await start(store="memory", sources=sources, mask=list(mask))).session()

    return connect


async def test_tables_are_listed_described_and_queried(shop, connect):
    comment = {"postgres": ["COMMENT ON TABLE orders IS 'Sales'"], "mariadb": ["ALTER TABLE orders COMMENT 'Sales'"]}
    await execute(shop.admin, *comment.get(shop.kind, ()))
    session = await connect(shop.url, max_rows=2)

    assert [each["table"] for each in (await session.call("db_list_tables")).data] == ["customers", "orders"]
    assert len((await session.call("db_list_tables", {"search": "ORD"})).data) == 1
    orders = (await session.call("db_describe_table", {"table": '"Orders"'})).data
    assert [(each["name"], each["nullable"]) for each in orders["columns"]][:2] == [("id", False), ("customer", True)]
    assert (orders["primary_key"], orders.get("comment")) == (["id"], "Sales" if shop.kind in comment else None)
    assert orders["foreign_keys"] == [{"target": "customers", "columns": ["customer"], "target_columns": ["id"]}]
    assert {"name": "by_total", "columns": ["total", "id"], "unique": False} in orders["indexes"]
    customers = (await session.call("db_describe_table", {"table": "customers"})).data
    assert customers["referenced_by"][0]["table"] == "orders"
    assert "Did you mean 'orders'" in (await session.call("db_describe_table", {"table": "ordres"})).error.message

    cut = await session.call("db_query", {"sql": "-- all\n/* of */ SELECT id, ':a ?%' AS t FROM orders ORDER BY id;"})
    assert cut.data == [{"id": 1, "t": ":a ?%"}, {"id": 2, "t": ":a ?%"}]
    assert "limit of 2 rows" in cut.warnings[0]
    assert (await session.call("db_query", {"sql": "EXPLAIN SELECT * FROM orders"})).data
    for sql in ("SELECT ?", "SELECT $1", "SELECT nothing"):
        assert (await session.call("db_query", {"sql": sql})).error.code == "upstream_error"


async def test_nothing_is_written_even_by_a_role_that_may_write(shop, connect, tmp_path):
    session = await connect(shop.admin, allow_privileged_role="reach")

    for sql in (
        "DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1; COMMIT; DROP TABLE orders",
        "WITH x AS (SELECT 1) DELETE FROM orders",
        "WITH x AS (DELETE FROM orders RETURNING id) SELECT * FROM x",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "SET SESSION TRANSACTION READ WRITE",
        "/*M! SET STATEMENT tx_read_only = 0 FOR INSERT INTO orders */ SELECT 4, 1, 1",
        f"ATTACH '{tmp_path}/other.db' AS other",
        f"PRAGMA temp_store_directory = '{tmp_path}'",
    ):
        assert not (await session.call("db_query", {"sql": sql})).ok, sql
    assert (await session.call("db_query", {"sql": "SELECT count(*) AS n FROM orders"})).data == [{"n": 3}]


@ON_SERVERS
async def test_a_query_has_a_time_limit_on_the_server_and_leaves_nothing_behind(shop, connect):
    session = await connect(shop.url)
    leave, look, found = {
        "postgres": (
            "SELECT pg_advisory_lock(1), set_config('work_mem', '77kB', false)",
            "SELECT current_setting('statement_timeout') AS t, current_setting('work_mem') = '77kB'"
            " OR EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) AS kept",
            {"t": "31s", "kept": False},
        ),
        "mariadb": (
            "SELECT GET_LOCK('a', 0), @x := 1",
            "SELECT @@max_statement_time AS t, COALESCE(@x, IS_USED_LOCK('a')) AS kept",
            {"t": 31, "kept": None},
        ),
    }[shop.kind]

    assert (await session.call("db_query", {"sql": leave})).ok
    assert (await session.call("db_query", {"sql": look})).data == [found]


@ON_SERVERS
async def test_a_privileged_role_is_refused_unless_it_is_named(shop, connect):
    with pytest.raises(ConfigError, match="allow_privileged_role: reach"):
        await connect(shop.admin, allow_privileged_role="other")
    session = await connect(shop.url)
    group = f"{shop.role}_g"
    grants = {
        "postgres": [f"CREATE ROLE {group} IN ROLE pg_read_server_files", f"GRANT {group} TO {shop.role}"],
        "mariadb": [f"GRANT FILE ON *.* TO {shop.role}"],
    }
    await execute(shop.admin, *grants[shop.kind])

    assert (await session.call("db_query", {"sql": "SELECT 1"})).error.code == "forbidden"
    with pytest.raises(ConfigError, match=r"pg_read_server_files|FILE"):
        await connect(shop.url)
    assert not (await (await connect(shop.url, {"optional": True})).call("db_query", {"sql": "SELECT 1"})).ok


async def test_a_role_that_can_use_dblink_is_refused(postgres, connect):
    await execute(postgres, "CREATE EXTENSION dblink")

    with pytest.raises(ConfigError, match="dblink"):
        await connect((await reader(postgres))[0])


async def test_reachs_own_store_is_always_refused(start, postgres, tmp_path):
    for store in (postgres, f"sqlite:///{tmp_path}/own.db"):
        sources = {"db": {"sql": {"url": store, "allow_privileged_role": "reach"}}}
        with pytest.raises(ConfigError, match="own store"):
            await start(store=store, secret_key="the-key-that-replicas-share", sources=sources)


async def test_a_readable_column_that_is_masked_from_the_model_is_refused(shop, connect):
    mask = [{"fields": ["cardNumber"]}]
    for where in ({"mask": mask}, {"entry": {"overrides": {"query": {"mask": mask}}}}):
        with pytest.raises(ConfigError, match=r"customers\.card_number"):
            await connect(shop.url, **where)
    session = await connect(shop.url, mask=[{"fields": ["card_number"], "from": "record"}, {"fields": ["ssn"]}])
    assert (await session.call("db_query", {"sql": "SELECT 1"})).ok

    await execute(shop.admin, "ALTER TABLE customers ADD COLUMN ssn TEXT")

    assert (await session.call("db_query", {"sql": "SELECT ssn AS x FROM customers"})).error.code == "forbidden"


@ON_SERVERS
async def test_a_grant_on_the_other_columns_is_enough(shop, connect):
    url, _ = await reader(shop.admin, "SELECT (id, name) ON customers")
    session = await connect(url, mask=[{"fields": ["card_number"]}])

    assert (await session.call("db_query", {"sql": "SELECT name FROM customers"})).data == [{"name": "Ann"}]
    assert not (await session.call("db_query", {"sql": "SELECT card_number AS x FROM customers"})).ok
    assert "name those instead of using *" in (await session.call("db_query", {"sql": "SELECT * FROM customers"})).text


MASKS = [{"fields": ["ssn"], "patterns": ["email", "card"]}]
PEOPLE = [
    "CREATE TABLE people (id INTEGER, city VARCHAR(20), mail VARCHAR(40), doc JSON, pan BIGINT)",
    """INSERT INTO people VALUES (1, 'Oslo', 'hidden@example.com', '{"ssn": "hidden"}', 4111111111111111)""",
]
RESHAPING = {
    "any": [
        "SELECT substr(mail, 1, 6) FROM people",
        "SELECT pan / 10000 FROM people",
        "SELECT id FROM people WHERE mail LIKE 'h%'",
        "SELECT id FROM people WHERE 'i' BETWEEN 'a' AND mail IS TRUE",
        "SELECT substr((SELECT mail FROM people), 1, 6)",
        "SELECT substr(m, 1, 6) FROM (SELECT p.MAIL AS m FROM people p) AS x",
        "WITH x (a, b, c, d, e) AS (SELECT * FROM people) SELECT substr(c, 1, 6) FROM x",
        "SELECT substr(m, 1, 6) FROM (SELECT mail m FROM people) x",
        "SELECT mail FROM people UNION SELECT 'i' ORDER BY 1",
    ],
    "sqlite": [
        "SELECT json_extract(doc, '$.ssn') FROM people",
        "SELECT hex([mail]), hex(p.'mail') FROM 'people' p",
        "SELECT mail AS 'm' FROM people WHERE m GLOB 'h*'",
        "SELECT mail m FROM people WHERE m GLOB 'h*'",
        "SELECT hex('p'.'mail') FROM ('people') 'p'",
    ],
    "postgres": [
        "SELECT doc->>'ssn' FROM people",
        "SELECT reverse(mode() WITHIN GROUP (ORDER BY mail)) FROM people",
        "SELECT reverse(p::text) FROM public.people AS p",
        "SELECT reverse(p.*::text) FROM people p",
        "SELECT reverse(p.concat) FROM people p",
        "SELECT reverse(c) FROM people p (a, b, c)",
        "SELECT reverse(j::text) FROM ((SELECT 1) one CROSS JOIN people) j",
        "SELECT reverse(x::text) FROM (TABLE people) x",
        "SELECT reverse(z::text) FROM (SELECT 1 AS from, people z FROM people) x",
        'SELECT reverse(U&"m\\0061il") FROM U&"pe\\006fple"',
        "SELECT query_to_xml('SELECT reverse(ma' || 'il) FROM peo' || 'ple', true, true, '')",
    ],
    "mariadb": [
        "SELECT json_value(doc, '$.ssn') FROM people",
        "SELECT /*! reverse( */ mail /*! ) */ FROM people",
        "SELECT 1--length(mail)\nFROM people",
        "SELECT mail m FROM people HAVING m LIKE 'h%'",
        "SELECT reverse(`mail`) FROM `people`",
    ],
}
HARMLESS = [
    "SELECT * FROM people",
    "SELECT mail m, count(*) n FROM people GROUP BY m",
    "SELECT 'people' AS t, count(*) FROM people UNION ALL SELECT 'mail', count(*) FROM orders",
    "-- One person.\nSELECT p.mail AS m, doc, pan, upper(city) FROM people p WHERE city LIKE 'O%' ORDER BY m DESC;",
    "SELECT mail, count(*), count(DISTINCT mail) FROM people WHERE mail IS NOT NULL AND (mail <> '') GROUP BY mail",
    "WITH x AS (SELECT id, city FROM people) SELECT city, sum(total * 2) AS people FROM x, orders GROUP BY city",
    "SELECT a.* FROM people a JOIN people AS b ON a.mail = b.mail WHERE EXISTS (SELECT * FROM orders)",
]


async def test_a_query_cannot_reshape_a_masked_value(shop, connect):
    await execute(shop.admin, *PEOPLE)
    url, _ = await reader(shop.admin)
    masked, unmasked = await connect(url, mask=MASKS), await connect(url)

    for sql in [*RESHAPING["any"], *RESHAPING[shop.kind]]:
        assert (await unmasked.call("db_query", {"sql": sql})).ok, sql
        refused = await masked.call("db_query", {"sql": sql})
        assert (refused.error and refused.error.code) == "forbidden", sql
    for sql in HARMLESS:
        answer = await masked.call("db_query", {"sql": sql})
        assert answer.data, answer.text
        assert "hidden" not in str(answer.data), sql


@pytest.mark.parametrize(
    ("mask", "refused"), [({"fields": ["ssn"]}, ["doc"]), ({"patterns": ["email"]}, ["note", "doc"])]
)
async def test_a_long_table_is_taken_to_hold_masked_values_where_it_could(connect, tmp_path, mask, refused):
    numbers = "WITH n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 10001)"
    await execute(
        url := f"sqlite:///{tmp_path}/long.db",
        "CREATE TABLE t (id INTEGER, note TEXT, doc TEXT)",
        f"INSERT INTO t {numbers} SELECT i, 'a' || i, '{{\"n\":' || i || '}}' FROM n",
    )
    session = await connect(url, mask=[mask])

    for column in ("id", "note", "doc"):
        answer = await session.call("db_query", {"sql": f"SELECT max(length({column})) FROM t WHERE note = 'a1'"})
        assert (f"t.{column} is too long" in answer.text, answer.ok) == (column in refused, column not in refused)


async def test_a_long_tables_column_with_few_values_is_checked_in_full(shop, connect):
    await execute(
        shop.admin,
        "CREATE TABLE digits (d INTEGER)",
        f"INSERT INTO digits VALUES {', '.join(f'({digit})' for digit in range(11))}",
        "CREATE TABLE t (state VARCHAR(9), tier VARCHAR(9))",
        "INSERT INTO t SELECT 'open', 'vip-1' FROM digits a, digits b, digits c, digits d",
        "INSERT INTO t VALUES ('paid', 'VIP-1')",
    )
    session = await connect((await reader(shop.admin))[0], mask=[{"patterns": [r"VIP-\d"]}])

    answer = await session.call("db_query", {"sql": "SELECT upper(state) AS state FROM t WHERE state LIKE 'p%'"})
    refused = await session.call("db_query", {"sql": "SELECT substr(tier, 1, 3) FROM t"})
    assert answer.data == [{"state": "PAID"}]
    assert "t.tier holds values that the operator masks" in refused.text


async def test_the_audit_keeps_no_result_of_a_query_that_gets_round_its_masks(start, tmp_path):
    await execute(url := f"sqlite:///{tmp_path}/a.db", *PEOPLE)
    mask = [{"fields": ["city"], "patterns": ["email"], "from": "record"}]
    reach = await start(sources={"db": {"sql": {"url": url}}}, mask=mask)
    session = await reach.session()
    queries = [f"SELECT {each} FROM people" for each in ("city AS place", "substr(mail, 1, 6)", "id, city, mail")]

    answers = [await session.call("db_query", {"sql": sql}, save_as="rows") for sql in queries]
    await session.call("db_query", {"sql": queries[0]}, save_as="rows")
    assert "Oslo" in (await session.read("rows")).text

    assert [answer.ok for answer in answers] == [True] * 3
    kept = await records(reach)
    assert [record["arguments"]["sql"] for record in kept[:3]] == queries
    assert [word in str(kept) for word in ("Oslo", "hidden")] == [False, False]
    assert '"id":1' in str(kept[2]["result"])


async def test_a_database_that_is_down_does_not_stop_reach(connect, tmp_path):
    session = await connect(f"sqlite:///{tmp_path}/later.db", {"overrides": {"*": {"retry": 0}}})
    assert (await session.call("db_list_tables")).error.code == "tool_offline"

    await execute(f"sqlite:///{tmp_path}/later.db", *SHOP)

    assert (await session.call("db_list_tables")).ok
    hungry = await session.call("db_query", {"sql": "SELECT length(randomblob(900000000))"})
    assert "MB of memory" in hungry.error.message


async def test_a_sqlite_cell_that_is_not_utf8_costs_no_row(start, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute("CREATE TABLE t AS SELECT CAST(x'636166e9' AS TEXT) AS a, x'ff' AS b UNION ALL SELECT 'é', 1")
    url, sql = f"sqlite:///{tmp_path}/a.db", "SELECT * FROM t"
    reach = await start(
        store="memory", tools={"t": {"sql": {"url": url, "query": sql}}}, sources={"db": {"sql": {"url": url}}}
    )
    session = await reach.session()

    for outcome in (await session.call("t"), await session.call("db_query", {"sql": sql})):
        assert [row["a"] for row in outcome.data] == ["caf\ufffd", "é"]
        assert any("not valid UTF-8" in warning for warning in outcome.warnings)


async def test_postgresql_takes_text_where_a_function_accepts_any_type(start, postgres):
    query = "SELECT 'a cup' LIKE concat('%', :word, '%') AS found, concat(:n, :word) AS joined, 7 = :n AS same"
    tool = {"sql": {"url": postgres, "query": query}, "input": {"properties": {"word": {}, "n": {}}}}
    session = await (await start(store="memory", tools={"t": tool})).session()

    for _ in range(2):
        assert (await session.call("t", {"word": "cup", "n": 7})).data == [
            {"found": True, "joined": "7cup", "same": True}
        ]


@pytest.mark.parametrize(
    ("options", "said"),
    [("ssl_mode=verify", "unknown `ssl_mode`"), ("ssl-mode=VERIFY_CA", "needs `ssl_ca`"), ("ssl=no&ssl_ca=a", "both")],
)
def test_mysql_tls_options_that_cannot_work_are_named(options, said):
    with pytest.raises(ConfigError, match=said):
        Reach(store="memory", sources={"db": {"sql": {"url": f"mysql://127.0.0.1:1/shop?{options}"}}})


def test_the_guide_works_word_for_word(tmp_path):
    page = "docs/guides/database.md"
    (tmp_path / "reach.yaml").write_text(examples(page, "yaml")[0])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "HF_HUB_OFFLINE": "1"}
    script = "".join(examples(page, "sh")[:2])

    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Ann" in done.stdout.splitlines()[-1] + done.stdout.splitlines()[-2]
