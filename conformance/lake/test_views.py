"""A view gives DuckDB's answer or fails with a reason. It never gives another answer."""

import pytest

from harness.adbc import FAILURES
from harness.served_lake import Lake

SETUP = """
    CREATE SCHEMA sales;
    CREATE TABLE t (id INT, n INT, x DOUBLE, d DECIMAL(9,2), s VARCHAR, day DATE, l INT[]);
    INSERT INTO t VALUES
        (1, 7, 2.5, 1.25, 'Apple pie', '2024-02-29', [1, 2, 3]),
        (2, -7, -0.5, -2.50, 'é_%', '2023-12-31', []),
        (3, 0, 3.5, 10.00, '', '2024-01-07', [NULL, 5]),
        (4, NULL, NULL, NULL, NULL, NULL, NULL),
        (5, 7, 1.5, 0.35, 'apple', '2021-01-03', [4]);
    CREATE TABLE sales.t AS SELECT id, id * 100 AS amount FROM range(1, 21) r(id);
    CREATE VIEW base AS SELECT id, n FROM t WHERE n > 0;
    CREATE MACRO twice(a) AS a * 2;
"""

ORDINARY = [
    "SELECT * FROM t",
    "SELECT id, s AS name FROM lake.main.t WHERE n >= 0 AND s <> ''",
    "SELECT ID, T.N FROM MAIN.T",
    "SELECT * FROM base WHERE id > 1",
    "SELECT a.id, b.amount FROM t a JOIN sales.t b ON a.id = b.id",
    "SELECT id, n FROM sales.t LEFT JOIN main.t USING (id)",
    "SELECT -id AS id FROM t ORDER BY id + 0 LIMIT 1",
    "SELECT n, count(*) AS c, sum(d) AS total, min(s) AS low, max(day) AS high FROM t GROUP BY n",
    "SELECT n, count(*), sum(id) FROM t GROUP BY n HAVING count(*) > 1",
    "SELECT n, sum(id) AS id FROM t GROUP BY n HAVING id > 2 AND sum(id) < 99",
    "SELECT id > 1 AS later, sum(id) AS id FROM t GROUP BY 1 HAVING sum(id) > 1",
    "SELECT count(DISTINCT n) AS kinds, avg(x) AS mean FROM t",
    "SELECT DISTINCT n FROM t",
    "SELECT id FROM t UNION ALL SELECT n FROM t",
    "SELECT id, n + 1 AS a, n * 2 AS b, d - 1 AS c, -x AS e FROM t",
    "SELECT id, CASE WHEN n > 0 THEN 'up' WHEN n < 0 THEN 'down' ELSE 'flat' END AS way FROM t",
    "SELECT id, coalesce(s, 'none') AS a, upper(s) AS b, lower(s) AS c, s || '!' AS e FROM t",
    "SELECT id FROM t WHERE n IN (7, 0) OR s IS NULL",
    "SELECT id FROM t WHERE s LIKE 'A%' OR id BETWEEN 3 AND 4",
    "SELECT id FROM t WHERE day >= DATE '2024-01-01'",
    "SELECT id, CAST(n AS BIGINT) AS wide FROM t WHERE (n > 0) = true",
    "SELECT id FROM sales.t WHERE id IN (SELECT n FROM main.t)",
    "WITH big AS (SELECT id FROM sales.t WHERE amount > 1500) SELECT max(id) AS top FROM big",
    "SELECT id FROM t ORDER BY id DESC LIMIT 2",
    "SELECT id, day + INTERVAL 36 HOUR AS later, year(day) AS y, length(s) AS n FROM t",
    "SELECT id FROM t WHERE TIMESTAMP '2024-03-01' - day::TIMESTAMP > INTERVAL 60 DAY",
    "SELECT upper('ß') AS a, lower('ΟΔΟΣ') AS b, trim('\u00a0x ') AS c, rtrim('x\u3000') AS e",
    "SELECT id, row_number() OVER (PARTITION BY n ORDER BY id) AS place FROM t",
]


def selecting(*expressions):
    return [f"SELECT id, {expression} AS v FROM t" for expression in expressions]


# Each of these is missing from DataFusion, or means something else there, and has to work.
TRICKY = [
    "SELECT id FROM t FULL JOIN (SELECT 9 AS id) USING (id)",
    "SELECT id + 1 AS id FROM t GROUP BY 1 HAVING id + 1 = 3",
    "SELECT id + 1 AS id FROM t GROUP BY id + 1 HAVING id + 1 = 3",
    "SELECT id + 1 AS a, a * 2 AS b FROM t",
    *selecting(
        *["n / 2", "nullif(n, 0) / 0", "n % 2", "x / 0", "d / 3", "1.1 + 2.2"],
        *["CAST(x AS INTEGER)", "CAST(d AS INTEGER)", "CAST(d AS DECIMAL(9,1))"],
        *["CAST(x AS FLOAT) + 0.1", "round(x)", "round(d, 1)", "sqrt(id)", "pow(id, -1)"],
        *["floor(d)", "greatest(n, id)", "length(s)", "concat(s, n)", "s || n"],
        *["replace(s, '', '-')", "left(s, -1)", "s LIKE 'é\\_%'", "s ILIKE 'APPLE%'", "md5(s)"],
        *["upper('ß')", "id = '01'", "CAST(id * 5 AS VARCHAR) < '2'", "day + 1"],
        *["day - DATE '2024-01-01'", "day + INTERVAL 1 MONTH", "date_trunc('month', day)"],
        *["year(day)", "l[1]", "l[-1]", "l[1:2]", "avg(d) OVER ()"],
        *["sum(n) OVER (ORDER BY n DESC)", "rank() OVER (ORDER BY n DESC)", "n IN (7, NULL)"],
        *["n NOT IN (SELECT n FROM t WHERE id > 3)"],
    ),
    "SELECT id FROM t ORDER BY n DESC, id LIMIT 1",
    "SELECT id FROM t ORDER BY n, id LIMIT 1",
    "SELECT id + 1, upper(s), n IS NULL FROM t",
    "SELECT id, id FROM t",
    "SELECT * EXCLUDE (l) REPLACE (n + 1 AS n) FROM t",
    "SELECT n, count(*) AS c FROM t GROUP BY ALL",
    "SELECT n, count(*) AS c FROM t GROUP BY ROLLUP (n)",
    "SELECT DISTINCT ON (n) id FROM t ORDER BY n, id DESC",
    "SELECT id FROM t QUALIFY row_number() OVER (ORDER BY id) = 2",
    "SELECT id FROM t UNION ALL BY NAME SELECT n FROM t",
    "SELECT * FROM (VALUES (1, 'a'))",
    *selecting(
        *["n // 2", "n ^ 2", "n ** 2", "CAST(x AS VARCHAR)", "CAST(x * 1e20 AS VARCHAR)"],
        *["TRY_CAST('1.5' AS INTEGER)", "CAST(l AS VARCHAR)"],
        *["CAST(CAST(day AS TIMESTAMP) AS VARCHAR)", "log(id * 10)", "sign(x)"],
        *["substring(s, -3, 2)", "substring(s, 0, 3)", "s[2]", "s[2:3]", "trim(s, 'Ae')"],
        *["split_part(s, ' ', 0)", "s ~ 'pp'", "s SIMILAR TO 'a%'", "s GLOB 'a*'"],
        *["regexp_replace(s, '(p)', '\\1\\1')", "regexp_matches(s, 'p+')"],
        *["date_part('dow', day)", "date_part('isodow', day)"],
        *["extract(epoch FROM day)", "date_part('millennium', day)", "strftime(day, '%d.%m')"],
        *["date_diff('day', day, day)", "date_part('second', TIMESTAMP '2024-01-01 00:00:01.5')"],
        *["hour(TIMESTAMP '2024-03-01 05:00:00' - day::TIMESTAMP)", "CAST('5' AS INTERVAL)"],
        *["day::TIMESTAMP = '2024-02-29 00:00:00+02'", "length(l)", "trunc(9007199254740993)"],
        *["lag(n, 1, 0.5) OVER (ORDER BY id)", "len(l)", "l || [9]"],
        *["list_transform(l, lambda e: e + 1)", "array_length(l)", "array_to_string(l, ',')"],
        *["{'a': n}", "typeof(n)", "twice(n)", "median(id * id) OVER ()"],
    ),
    "SELECT COLUMNS('^d') FROM t",
    "SELECT median(id) AS a, avg(d) AS b, first(s ORDER BY n DESC, id) AS c FROM t WHERE id > 1",
    "SELECT id, unnest(l) AS e FROM t",
    "SELECT n FROM t EXCEPT ALL SELECT 7",
    "SELECT n FROM t INTERSECT ALL SELECT 7",
    "SELECT a.id, b.id AS other FROM t a ASOF JOIN sales.t b ON a.n >= b.id",
    "SELECT count(*) AS c FROM sales.t USING SAMPLE 3 ROWS",
    "SELECT count(*) AS c FROM t AT (VERSION => 2)",
    "SELECT * FROM range(3)",
    "SELECT n % 0 AS v FROM t",
    "SELECT CAST(day || ' 12:00:00+02' AS TIMESTAMP) AS v FROM t",
]
# These are as tricky, and may be refused. Move one to TRICKY when it starts to work.
REFUSABLE = [*selecting("s = 'APPLE' COLLATE NOCASE"), "SELECT rowid AS v FROM t"]
VIEWS = {sql: f"v{index}" for index, sql in enumerate([*ORDINARY, *TRICKY, *REFUSABLE])}
SPECIAL = ["aliased", "sales.nearby"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("views"))
    lake.run(SETUP)
    lake.run(*(f"CREATE VIEW {name} AS {sql}" for sql, name in VIEWS.items()))
    lake.run(
        'CREATE VIEW aliased ("First, one", second) AS SELECT id, n, s FROM t',
        "CREATE VIEW sales.nearby AS SELECT * FROM t",
        *(f"CREATE VIEW {name} AS SELECT 1 AS one" for name in ("garbled", "circular", "orphan")),
    )
    answers = {view: lake.answer(f"FROM {view}") for view in [*VIEWS.values(), *SPECIAL]}
    for name, sql in [
        ("garbled", "SELEC ("),
        ("circular", "FROM circular"),
        ("orphan", "FROM gone"),
    ]:
        lake.edit(f"UPDATE ducklake_view SET sql = '{sql}' WHERE view_name = '{name}'")
    with lake.serve() as reader:
        yield answers, reader


def compare(served, view):
    """Names and values must agree. A computed column's width is each engine's own choice."""
    answers, reader = served
    reader.check(f"SELECT * FROM {view}", answers[view], types=False)


@pytest.mark.parametrize("sql", ORDINARY)
def test_an_ordinary_view_works(served, sql):
    compare(served, VIEWS[sql])


@pytest.mark.parametrize("sql", TRICKY)
def test_a_tricky_view_works(served, sql):
    compare(served, VIEWS[sql])


@pytest.mark.parametrize("sql", REFUSABLE)
def test_a_view_keeps_duckdbs_meaning_or_fails(served, sql):
    try:
        compare(served, VIEWS[sql])
    except FAILURES as error:
        assert "FailedPrecondition" in str(error)
        assert VIEWS[sql] in str(error)


@pytest.mark.parametrize("view", SPECIAL)
def test_aliases_and_the_views_own_schema_apply(served, view):
    compare(served, view)


@pytest.mark.parametrize("view", ["garbled", "circular", "orphan"])
def test_a_broken_view_is_listed_and_fails_by_name(served, view):
    _, reader = served
    assert view in reader.values("SELECT view_name FROM ducklake.views")
    assert view in reader.values("SELECT table_name FROM information_schema.tables")
    (catalog,) = reader.connection.adbc_get_objects(depth="tables").read_all().to_pylist()
    tables = [table for s in catalog["catalog_db_schemas"] for table in s["db_schema_tables"]]
    assert (view, "VIEW") in [(table["table_name"], table["table_type"]) for table in tables]
    assert view in reader.refusal(f"SELECT * FROM {view}").message


def test_time_travel_takes_a_view_and_its_tables_back(tmp_path):
    lake = Lake(tmp_path)
    then = lake.run("CREATE TABLE t AS SELECT 1 AS id", "CREATE VIEW v AS SELECT id FROM t")
    lake.run("INSERT INTO t VALUES (2)", "CREATE OR REPLACE VIEW v AS SELECT id * 10 AS id FROM t")
    with lake.serve() as reader:
        assert reader.values("SELECT id FROM v") == [10, 20]
        assert reader.values(f"SELECT id FROM v AT (VERSION => {then})") == [1]
        reader.query(f"SET snapshot = {then}")
        assert reader.values("SELECT id FROM v") == [1]
