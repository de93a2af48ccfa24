"""DuckDB's syntax and its meanings, typed and as a view, each against DuckDB itself."""

import duckdb
import pytest

from harness.served_lake import Lake

from .answers import Failure, Outcome, compare
from .sessions import sessions_on

SETUP = """
    CREATE TABLE t (id INT, k VARCHAR, n SMALLINT, d DECIMAL(9,2), ts TIMESTAMP, l INT[],
                    s STRUCT(a INT, b VARCHAR), m MAP(VARCHAR, INT), j JSON);
    INSERT INTO t VALUES
        (1, 'a', 7, 1.25, '2024-03-09 23:30', [1, 2, 3], (1, 'x'), MAP {'Up': 1},
         '{"userId": 5, "l": [1, "2"]}'),
        (2, 'b', -7, 2.50, '2024-03-10 07:30', [], (2, NULL), MAP {}, '{"userId": null}'),
        (3, 'a', 0, 10.05, '2024-11-03 05:30', [NULL, 5], NULL, NULL, '[1, {"a": 2.50}]'),
        (4, NULL, NULL, NULL, NULL, NULL, (NULL, 'y'), MAP {'up': 2}, NULL),
        (5, 'b', 7, 0.35, '2024-03-20 12:00', [1, NULL], (5, 'x'), MAP {'Up': NULL}, '"text"');
    CREATE TABLE u AS SELECT * FROM (VALUES (0, 'a', 10), (2, 'a', 20), (3, 'b', 30)) v(id, k, top);
    CREATE SCHEMA sales;
    CREATE MACRO rate(part, whole := 4) AS part / whole;
    CREATE MACRO add(a, b) AS a - b;
    CREATE MACRO sales.label(x) AS 'at ' || x, (x, y) AS rate(x, whole := y)::VARCHAR;
    CREATE MACRO top_of(key) AS (SELECT max(top) FROM u WHERE id = key);
    CREATE MACRO dearest() AS (SELECT first(id) FROM (FROM t ORDER BY d DESC));
    CREATE MACRO total(x) AS sum(x) // 2;
    CREATE MACRO below(bound) AS TABLE SELECT id, n / 2 AS half FROM t WHERE id < bound;
"""


def selecting(*expressions):
    return [f"SELECT id, {expression} AS v FROM t" for expression in expressions]


# These mean the same under both dialects.
IN_BOTH = [
    "SELECT sum(n) AS a, sum(n::DOUBLE) AS b, count(k) AS c, count(TRY_CAST(k AS INT)) AS d FROM t",
    "SELECT k, max(n) AS a FROM t GROUP BY k HAVING max(n::VARCHAR) > '0' ORDER BY max(n::REAL)",
    "SELECT n AS a, n::VARCHAR AS b, count(*) AS c FROM t GROUP BY ALL",
    "SELECT n::BOOLEAN AS a, count(*) AS c FROM t GROUP BY n::BOOLEAN, n::VARCHAR",
    "SELECT id, min(n) OVER w AS a, min(n::BOOLEAN) OVER w AS b FROM t WINDOW w AS (ORDER BY id)",
    "SELECT * FROM (SELECT -n FROM t UNION ALL BY NAME SELECT -n FROM t) u(a)",
    "FROM t WHERE id > 3",
    "FROM u SELECT top WHERE k = 'a'",
    "WITH w AS (FROM u) FROM w ORDER BY id LIMIT 1",
    "SELECT top, user FROM (SELECT top, k AS user FROM u) sample",
    *selecting("n // 2", "-id ^ 2", "2 ** id ** 2", "if(n > 0, 'up', 'down')", "k ^@ 'a'", "~n"),
    *selecting("k.upper()", "k[1]", "(k || 'xyz')[2:]", "l[:2]", "2 IN l", "k GLOB '[a-c]'"),
    *selecting("ts + id * INTERVAL 1 DAY", "ts - INTERVAL (id) HOUR", "strftime(ts, '%d %b')"),
    *selecting("j->'userId'", "j->>'$.l[1]'", "j.userId", "j.l[0]", "j[1].a", "to_json({'j': j})"),
    *selecting("json_object('k', k, 'j', j)", "list_transform(l, x -> x + id)"),
    *selecting("list_filter(l, lambda x, i: i > 1)", "[x * 2 FOR x IN l IF x > 1]"),
    *selecting("list_reduce(l, (a, b) -> a + b, 0)", "list_apply([s], x -> x.b)", "[s][1].a"),
    *selecting("rate(id)", "rate(id, whole := 8)", "sales.label(ts)", "sales.label(id, 2)"),
    *selecting("top_of(id)", "lake.main.rate(n)"),
    "SELECT total(id) AS v FROM t",
    "FROM below(3)",
    "SELECT k, count_if(n > 0) a, arg_max(id, d) b, list(id ORDER BY d) c FROM t GROUP BY k",
    "SELECT mode(n) AS a, histogram(k) AS b, quantile_disc(id, [0.25, 0.5]) AS c FROM t",
    "SELECT s.* FROM t",
    "SELECT * RENAME (top AS best) FROM u",
    "SELECT max(COLUMNS('^(id|n)$')) FROM t",
    "SELECT COLUMNS(* EXCLUDE (k)) FROM u WHERE COLUMNS(['id', 'top']) > 0",
    "SELECT COLUMNS(c -> c LIKE '_') FROM u",
    "SELECT id, x FROM t, unnest(l) e(x)",
    "SELECT id, x FROM t LEFT JOIN LATERAL (SELECT unnest(l) AS x) e ON true",
    "SELECT id, x, i FROM t CROSS JOIN unnest(l) WITH ORDINALITY e(x, i) WHERE i > 1",
    "SELECT t.id, half FROM t, LATERAL (SELECT n + 1 AS half) e",
    "SELECT id FROM t SEMI JOIN u USING (id)",
    "SELECT id FROM t ANTI JOIN u ON t.id = u.id",
    "SELECT t.id, top FROM t ASOF JOIN u ON t.k = u.k AND t.id >= u.id",
    "SELECT t.id, top FROM t ASOF LEFT JOIN u ON t.k = u.k AND t.id > u.id",
    "SELECT id, t.k, top FROM t FULL JOIN u USING (id)",
    "SELECT k FROM t EXCEPT ALL SELECT k FROM u",
    "SELECT k FROM t INTERSECT ALL SELECT k FROM u",
    "PIVOT t ON k IN ('a', 'b') USING sum(d) GROUP BY n",
    "PIVOT u ON k IN ('a' AS first, 'b') USING sum(top) AS total, max(top) AS most",
    "FROM u PIVOT (sum(top) FOR k IN ('a', 'b') GROUP BY id)",
    "UNPIVOT (SELECT id, n, d FROM t) ON n, d INTO NAME what VALUE amount",
    "FROM (SELECT id, n, d FROM t) UNPIVOT INCLUDE NULLS (amount FOR what IN (n, d))",
    "SELECT count(*) AS n FROM (FROM t USING SAMPLE 3)",
    "SELECT count(*) AS n FROM t TABLESAMPLE reservoir(2 ROWS) REPEATABLE (7)",
    "SELECT count(*) AS n FROM t USING SAMPLE 100% (bernoulli)",
    "SELECT id, count(*) OVER (ORDER BY ts RANGE INTERVAL (9 + 1) HOUR PRECEDING) AS v FROM t",
    "SELECT t.id, e.* FROM t, json_each(j) e",
    "SELECT t.id, e.* FROM t, json_tree(j) e",
    "SELECT key, value ->> '$' AS v, e.id FROM t, json_each(j, '$.l') e",
    'SELECT key, type FROM json_each(\'{"a": 1, "b": [2]}\')',
    "SELECT id, unnest([s, s], recursive := true) FROM t",
    "SELECT id, unnest([l, NULL, l], recursive := true) AS v FROM t",
    "SELECT unnest({'s': s, 'l': l}, recursive := true) FROM t",
    "SELECT unnest([[l]], max_depth := 2) AS v FROM t",
    *selecting("lag(n, 1, id) OVER (ORDER BY id)", "lead(n, 2, d) OVER (ORDER BY id)"),
    *selecting("list(id ORDER BY d DESC NULLS FIRST) OVER (PARTITION BY k)"),
    *selecting("string_agg(k, '-' ORDER BY n, id DESC) OVER (ORDER BY id ROWS 2 PRECEDING)"),
    *selecting("first_value(id ORDER BY d DESC) OVER ()", "list(DISTINCT k ORDER BY k) OVER ()"),
    "WITH a AS MATERIALIZED (FROM u), b AS NOT MATERIALIZED (FROM a) FROM b",
    "WITH r AS (SELECT random() AS x) SELECT a.x = b.x AS v FROM r a, r b",
    "WITH r AS (SELECT uuid() x), s AS (FROM r) SELECT count(*) AS n FROM (FROM s UNION FROM s)",
    "WITH r AS (SELECT uuid() x) FROM (WITH s AS (FROM r) SELECT a.x = b.x AS v FROM s a, s b)",
    "WITH s AS (FROM range(999) r(i) USING SAMPLE 5) SELECT count(*) n FROM s JOIN s b USING (i)",
    "SELECT * LIKE '%d' FROM t",
    "SELECT id, * NOT ILIKE '_D' FROM u",
    "SELECT coalesce(*COLUMNS(['n', 'id'])) AS v FROM t",
    "PIVOT u ON k IN ('a', 'b') USING sum(top) total, count(*) n",
    *selecting("k COLLATE NOCASE = 'A'", "k || 'é' IN ('AE' COLLATE NOCASE.NOACCENT, 'x')"),
    "SELECT id FROM t ORDER BY if(id = 2, 'B', k) COLLATE NOCASE, id LIMIT 2",
    "SELECT k, n + 1 AS m, count(*) AS c FROM t GROUP BY ROLLUP (1, 2)",
    "SELECT k, n, count(*) AS c FROM t GROUP BY GROUPING SETS ((1), (2, 1), ())",
    "SELECT id, k, top FROM t ASOF JOIN u USING (k, id)",
    "SELECT id, top FROM t ASOF LEFT JOIN u v USING (id)",
    *selecting("hash(id, k) % 100", "hash(ts)", "hash(repeat(k, id * 3))", "round_even(301.85, 1)"),
    *selecting("ARRAY(SELECT top FROM u WHERE u.k = t.k ORDER BY -u.id)", "#1 + #3"),
    *selecting("ARRAY(SELECT DISTINCT k AS c FROM u ORDER BY c DESC LIMIT 2)"),
    "SELECT id, unnest(regexp_extract(k || id, '(.)(.)', ['a', 'B'])) FROM t",
    """SELECT id, unnest(from_json(j, '{"l": ["JSON"], "userId": "INT"}')) FROM t""",
    *(
        f"SELECT id, {total} OVER (ORDER BY {frame}) AS v FROM t"
        for total, frame in [
            ("sum(n)", "id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW"),
            ("avg(d)", "id ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW"),
            ("list(k)", "id ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING EXCLUDE CURRENT ROW"),
            ("count(*)", "k GROUPS BETWEEN 1 PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE GROUP"),
            ("max(id)", "k RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW EXCLUDE GROUP"),
        ]
    ),
    "SELECT id, lag(n) OVER (ORDER BY id) AS v FROM t QUALIFY k = 'a'",
    "SELECT list(n ORDER BY n) a, list(k ORDER BY k DESC NULLS FIRST) b FROM t",
    "SELECT dearest() AS v",
    *selecting("count(id ORDER BY d) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)"),
    "SELECT reverse(x) x FROM (VALUES ('bz'), ('Ay')) v(x) ORDER BY x COLLATE NOCASE LIMIT 1",
]
# A view cannot hold these.
ONLY_TYPED = [
    "PIVOT t ON k USING count(*) GROUP BY n",
    "WITH w AS (FROM u) PIVOT w ON k, id USING sum(top)",
    "SELECT column_name, min, max, count, null_percentage FROM (SUMMARIZE SELECT id, k, d FROM t)",
    "SELECT * SIMILAR TO 'd' FROM t",
]
IN_DUCKDB = [
    *selecting("timestamp_s '2026-01-01' < ts", "timestamp_ms '2026-01-01 00:00:00.5'::VARCHAR"),
    *selecting("least(-d * 3.14159::DECIMAL(20,5), n::FLOAT)"),
    "SELECT value FROM (SELECT unnest(e) FROM (SELECT unnest([{'value': 1}]) AS e))",
    *selecting("nullif(-(n::DOUBLE), 0)", "(d * 3.92699)::FLOAT", "json_array(d::DECIMAL)"),
    *selecting("id * INTERVAL '1 day -13 hours' > INTERVAL '23 hours'"),
    "SELECT id, rank() OVER (ORDER BY INTERVAL (id % 2) DAY - INTERVAL (id * 5 - 20) HOUR) FROM t",
    "SELECT ts::DATE FROM t EXCEPT ALL SELECT ts FROM t",
    "SELECT ts FROM t INTERSECT SELECT ts::TIMESTAMPTZ FROM t",
    "SELECT id FROM t INTERSECT SELECT id::VARCHAR FROM u",
    *selecting(
        "n / 2", "n / 0", "n % 0", "d / 3", "k LIKE 'a\\'", "k || '_' LIKE '_!_' ESCAPE '!'"
    ),
    *selecting("'abc' ~ k", "k SIMILAR TO 'a|c'", "'12.0'::INT + id", "TRY_CAST(k AS INT)"),
    *selecting("TRY_CAST(n * 100 AS TINYINT)", "ts::VARCHAR", "(d * 1e20)::VARCHAR", "l::VARCHAR"),
    *selecting("s::VARCHAR", "m::VARCHAR", "length(l)", "sha256(k)", "l < [1, 2]", "add(id, 1)"),
    *selecting("hour(ts - TIMESTAMP '2024-03-01')", "id + 1 || 'x'", "1 | id << 1", "m['Up']"),
    *selecting("j.userId::INT", "'[1, null]'::JSON::INT[]", "'{a: 1}'::STRUCT(a INT, B TEXT)"),
    *selecting(
        "2 = ANY(l)", "ts::DATE + id", "0.5::VARCHAR", "1.5::DECIMAL", "substr('hello', -id)"
    ),
    *selecting("ts AT TIME ZONE 'America/New_York'", "CASE WHEN n THEN d ELSE id END"),
    "SELECT to_days(id) + TIMESTAMP '2024-1-1' a, to_days(id) + TIMESTAMPTZ '2024-1-1' b FROM t",
    *selecting("TIMESTAMPTZ '2025-03-31' + (to_months(-id) + to_days(-2))"),
    "SELECT id FROM t ORDER BY l DESC, id LIMIT 2",
    "SELECT min(l) AS a, max(s) AS b, sum(n > 0) AS c, median(d) AS e, avg(ts) AS f FROM t",
    "SELECT percentile_cont(0.3) WITHIN GROUP (ORDER BY id DESC) AS v FROM t",
    "SELECT id FROM t UNION ALL SELECT ts::VARCHAR FROM t",
    "FROM (VALUES (1, 0.5), (2, sqrt(2)))",
    "SELECT range FROM range(3)",
    "SELECT * FROM generate_series(DATE '2024-01-30', DATE '2024-04-01', INTERVAL 1 MONTH)",
    "SELECT id, i FROM t, range(id) r(i)",
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) "
    "SELECT n / 2 FROM r",
    "SELECT k, grouping(k) AS g, sum(id) / 2 AS v FROM t GROUP BY ROLLUP (k)",
    "SELECT id FROM t WHERE id - 1 IN (SELECT count(*) FROM u WHERE u.k = t.k)",
    *selecting("TRY(ln(n))", "TRY(('1' || k[2:] || if(id = 2, 'x', ''))::INT)", "TRY('x'::INT)"),
    "SELECT twice: o.id * 2, same: k IS DISTINCT FROM 'a', top FROM o: t JOIN p: u USING (k)",
    "SELECT list(id) a, first(id) b, listagg(k) c FROM (FROM t ORDER BY d DESC) WHERE id > 1",
    "WITH o AS (SELECT id, k FROM t ORDER BY -d LIMIT 4) SELECT k, last(id) v FROM o GROUP BY k",
    "SELECT max(id * r) v FROM (SELECT id, row_number() OVER () r FROM (FROM t ORDER BY -d))",
    "SELECT i % 3 k, list(i)[:4] v FROM (FROM range(50000) r(i) ORDER BY hash(i)) GROUP BY 1",
    "WITH RECURSIVE r(d) AS (SELECT DATE '2024-02-27' UNION ALL"
    " SELECT d + INTERVAL 1 DAY FROM r WHERE d < '2024-03-02') FROM r",
    "WITH RECURSIVE r(i, p) AS (SELECT 1, 100.0 UNION SELECT i + 1, p * 1.05 FROM r WHERE i < 4)"
    " FROM r",
    "SELECT date_part(['year', 'month'], ts) AS v FROM t",
    "SELECT percentile_cont([0.2, 0.5]) WITHIN GROUP (ORDER BY id DESC) AS v FROM t",
    "SELECT CASE WHEN count(*) > 0 THEN 'ok' ELSE error('empty') END AS v FROM t",
    "SELECT typeof(sum(d)) AS v FROM t",
    *selecting("id * 1000000000::BIGINT", "bit_count(-id * 1::BIGINT)", "typeof(n + 1::INT)"),
    *selecting("coalesce(TRY(k::INT), 0)", "TRY(k::INT) BETWEEN 1 AND 2"),
    *(
        sql.format("(FROM t ORDER BY d DESC)")
        for sql in [
            "SELECT DISTINCT ON (k) id FROM {}",
            "SELECT id, row_number() OVER () r, sum(id) OVER (PARTITION BY k) s FROM {}",
            "SELECT list(id) v FROM (SELECT id, row_number() OVER () r FROM {})",
            "SELECT list(x) v FROM (SELECT unnest([id, -id]) x FROM {})",
            "SELECT list(id) v FROM (SELECT DISTINCT ON (k) id FROM {} ORDER BY k DESC, d)",
            "SELECT arg_min(id, length(k)) v FROM {}",
        ]
    ),
    *selecting("typeof(j)"),
    "SELECT bit_xor(hash(id, d::FLOAT)) a, max(hash(k) // 7) b FROM t",
]
DESCRIBING = [
    "DESCRIBE t",
    "DESCRIBE SELECT n / 2 AS half, l, s FROM t",
    "SELECT column_name FROM (DESCRIBE u)",
]
IN_ZONES = selecting(
    "(ts::TIMESTAMPTZ)::VARCHAR",
    "ts::TIMESTAMPTZ + INTERVAL 1 DAY",
    "date_trunc('day', timezone('UTC', ts))",
    "hour(timezone('UTC', ts))",
    "timezone('UTC', ts)::DATE",
    "timezone('UTC', ts) > '2024-03-10 03:00'",
)
VIEWS = {sql: f"v{index}" for index, sql in enumerate([*IN_BOTH, *IN_DUCKDB, *IN_ZONES])}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("syntax"))
    lake.run(SETUP, "BEGIN", *(f"CREATE VIEW {v} AS {sql}" for sql, v in VIEWS.items()), "COMMIT")
    with sessions_on(lake) as sessions:
        yield lake.con, sessions


def assert_agrees(con, session, sql):
    compared = compare(con, session, sql)
    assert compared.outcome is Outcome.AGREES, str(compared)
    assert not isinstance(compared.theirs, Failure), str(compared)


@pytest.mark.parametrize("sql", [*IN_BOTH, *ONLY_TYPED, *IN_DUCKDB, *DESCRIBING])
def test_under_duckdb(served, sql):
    assert_agrees(served[0], served[1].typed, sql)


@pytest.mark.parametrize("sql", [*IN_BOTH, *ONLY_TYPED[:2]])
def test_under_datafusion(served, sql):
    assert_agrees(served[0], served[1].default, sql)


@pytest.mark.parametrize("sql", [*IN_BOTH, *IN_DUCKDB])
def test_as_a_view_under_datafusion(served, sql):
    assert_agrees(served[0], served[1].default, f"SELECT * FROM {VIEWS[sql]}")


@pytest.mark.parametrize(
    "sql", [sql for sql in IN_BOTH + ONLY_TYPED if "PIVOT" in sql or "COLUMNS" in sql]
)
def test_the_labels_that_syntax_makes(served, sql):
    con, sessions = served
    assert sessions.typed.query(sql).column_names == con.sql(sql).columns


@pytest.mark.parametrize("sql", [*IN_ZONES, *(f"FROM {VIEWS[sql]}" for sql in IN_ZONES)])
def test_in_a_time_zone(served, sql):
    with served[0].cursor() as con, served[1].typed.server.session() as session:
        con.execute("USE lake; SET TimeZone = 'America/New_York'")
        session.query("SET TimeZone = 'america/new_york'")
        assert_agrees(con, session, sql)


def test_a_with_query_draws_once_from_a_view(tmp_path):
    lake = Lake(tmp_path)
    lake.run("CREATE VIEW drawn AS SELECT random() AS x FROM range(5)")
    with lake.serve() as reader:
        assert_agrees(
            lake.con, reader, "WITH r AS (FROM drawn) SELECT count(*) FROM r JOIN r b USING (x)"
        )


def test_each_word_that_duckdb_takes_as_a_name_is_one(served):
    con, sessions = served
    refused = []
    for (word,) in con.execute("SELECT keyword_name FROM duckdb_keywords()").fetchall():
        sql = f"SELECT {word}, {word}.{word} + 1 FROM (SELECT 1 AS {word}) {word} WHERE {word} = 1"
        try:
            con.execute(sql)
        except duckdb.ParserException:
            continue
        if compare(con, sessions.typed, sql).outcome is not Outcome.AGREES:
            refused.append(word)
    assert refused == []


@pytest.mark.parametrize(
    ("sql", "labels"),
    [
        ("SELECT unnest(s) FROM t", ["lake.main.t.s.a", "lake.main.t.s.b"]),
        ('SELECT "x.s.a", a FROM (SELECT unnest(s), 5 AS a FROM t x)', ["x.s.a", "a"]),
        ("SELECT unnest(l) FROM t x", ["UNNEST(x.l)"]),
        ("SELECT unnest(l || l) + 1 FROM t x", ["UNNEST(array_concat(x.l,x.l)) + Int64(1)"]),
        ("SELECT unnest({'a': 1})", ['named_struct(Utf8("a"),Int64(1)).a']),
        ("SELECT * FROM unnest([1, 2])", ["UNNEST(make_array(Int64(1),Int64(2)))"]),
        (
            "SELECT n + 1, s.a, *, n + 2, s.b, n::TEXT FROM (SELECT 1 AS n, s FROM t) x",
            ["n + 1", "a", "n", "s", "x.n + Int64(2)", "x.s[b]", "n::text"],
        ),
        ("SELECT * FROM (SELECT count(*), max(s.a) FROM t)", ["count(*)", "max(lake.main.t.s[a])"]),
        ("SELECT * FROM (SELECT * FROM (SELECT s.a FROM t x))", ["x.s[a]"]),
        ('SELECT "x.s[a]", a FROM (SELECT s.a FROM t x)', ["x.s[a]", "a"]),
        ("SELECT * RENAME (a AS c) FROM (SELECT s.a, s.b FROM t x) y(a)", ["c", "x.s[b]"]),
        ('SELECT * EXCLUDE ("x.s[a]") FROM (SELECT s.a, s.b FROM t x)', ["x.s[b]"]),
        ('SELECT * RENAME ("x.s[a]" AS c) FROM (SELECT s.a, s.b FROM t x)', ["c", "x.s[b]"]),
        ('SELECT * REPLACE (1 AS "x.s[a]") FROM (SELECT s.a FROM t x)', ["x.s[a]"]),
        ('SELECT "sum(x.n)" FROM (SELECT sum(n) FROM (SELECT 1 AS n) x)', ["sum(x.n)"]),
    ],
)
def test_under_datafusion_outputs_have_the_labels_that_programs_know(served, sql, labels):
    assert served[1].default.query(sql).column_names == labels
