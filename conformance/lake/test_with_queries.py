"""A `WITH` query that could give its uses different rows runs once, and means what it did."""

from collections import Counter
from random import Random

import pytest

from harness.served_lake import Lake

COLUMNS = """range AS id, nullif(range % 7, 2) = 1 AS flag, range % 50 AS k,
    nullif(range * 7919 % 1000, 3) AS v, 'text ' || range % 300 AS phrase"""
RANKED = "SELECT *, row_number() OVER (PARTITION BY k ORDER BY id) AS r FROM t"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("with"))
    halves = [f"SELECT {COLUMNS} FROM range({at}, {at + 3000})" for at in (0, 3000)]
    lake.run(f"CREATE TABLE t AS {halves[0]}", f"INSERT INTO t {halves[1]}")
    return lake


@pytest.fixture(scope="module")
def reader(lake):
    with lake.serve("--dialect", "duckdb") as own:
        yield own


@pytest.mark.parametrize(
    "picked",
    [
        "SELECT id FROM t WHERE flag LIMIT 2",
        "SELECT DISTINCT ON (flag) id FROM t WHERE flag IS NOT NULL",
        "SELECT any_value(id) AS id FROM t WHERE flag IS NOT NULL GROUP BY flag",
        "SELECT argmax(id, flag) AS id FROM t WHERE flag IS NOT NULL GROUP BY flag",
        "SELECT id FROM t, unnest([id, 0]) u(n) WHERE n > 0 LIMIT 2",
        "SELECT id FROM t QUALIFY row_number() OVER () < 3",
    ],
)
@pytest.mark.parametrize(
    "uses", ["x JOIN x y USING (id)", "x WHERE id IN (FROM x) AND (SELECT max(id) FROM x) >= id"]
)
def test_each_use_of_a_with_query_gets_the_same_arbitrary_rows(reader, picked, uses):
    sql = f"WITH x AS ({picked}) SELECT count(*) FROM {uses}"
    assert reader.rows(sql) == [(2,)]
    assert "MaterializedCte" in reader.plan(sql)


def test_a_macros_random_with_query_is_shared_or_refused(tmp_path):
    lake = Lake(tmp_path)
    body = "WITH x AS (SELECT n + random() AS r) SELECT a.r = b.r FROM x a, x b"
    lake.run(f"CREATE MACRO twice(n) AS ({body})", "CREATE MACRO same(n) AS n")
    drawn = "WITH x AS (SELECT same(n) + random() AS r FROM range(3) t(n))"
    with lake.serve() as reader:
        assert reader.rows("SELECT twice(1)") == [(True,)]
        assert reader.rows(f"{drawn} SELECT count(*) FROM x JOIN x y USING (r)") == [(3,)]
        assert "only once" in reader.refusal("SELECT twice(n) FROM range(3) t(n)").message


@pytest.mark.parametrize(
    "sql",
    [
        "WITH x AS (SELECT id / 2 AS h FROM t ORDER BY id LIMIT 3) FROM x a, x b",
        "WITH x AS (SELECT id / 2 AS h, random() FROM t) SELECT sum(h) FROM x",
        """WITH x AS (SELECT id, row_number() OVER (ORDER BY id) AS r FROM t ORDER BY v DESC, id)
            SELECT list(id)[:5], (SELECT max(r) FROM x) FROM x""",
        """WITH x AS (SELECT phrase FROM t ORDER BY id DESC LIMIT 4), y AS (FROM x LIMIT 3)
            SELECT string_agg(phrase), (SELECT count(*) FROM x, y) FROM y""",
        """SELECT list(id)[:5] FROM (WITH x AS (FROM t ORDER BY id LIMIT 9)
            SELECT id FROM x JOIN x y USING (id) ORDER BY id DESC)""",
        """WITH x AS (SELECT random() AS r FROM range(3) t(n), LATERAL (SELECT n + 1) u)
            SELECT count(*) FROM x JOIN x y USING (r)""",
        """WITH RECURSIVE x(n, r) AS (SELECT 1, random() UNION ALL
            SELECT m, random() FROM x, unnest([n + 1]) u(m) WHERE n < 4)
            SELECT count(*) FROM x JOIN x y USING (r)""",
        """SELECT n, (WITH x AS (SELECT id FROM t WHERE k = n ORDER BY id LIMIT 2)
            SELECT count(*) FROM x a, x b) FROM range(48, 52) s(n)""",
        f"WITH x AS ({RANKED}) SELECT (SELECT count(*) FROM x), count(*) FROM x",
    ],
)
def test_it_keeps_its_types_and_its_order(lake, reader, sql):
    assert sorted(reader.rows(sql)) == sorted(lake.con.execute(sql).fetchall())


def test_it_reads_only_the_columns_and_rows_that_a_use_needs(reader):
    uses = "x a JOIN x b ON a.r = b.r + 1 WHERE a.k = 5 AND b.k = 6"
    plan = reader.plan(f"WITH x AS ({RANKED}) SELECT sum(a.v - b.v) FROM {uses}")
    assert "MaterializedCte" in plan and "phrase" not in plan
    # The rows of two keys of the fifty.
    assert "buffered_rows=240]" in plan and "6.00 K" not in plan.partition("FilterExec")[0], plan


def test_uses_with_random_columns_and_filters_give_duckdbs_rows(lake, reader):
    draw = Random(0)
    filters = ["k = 5", "k < 3", "r = 2", "v IS NULL", "flag", "id + r < 90", "phrase LIKE '%77'"]
    outputs = ["count(*)", "sum(v)", "max(r + k)", "min(length(phrase))", "count(DISTINCT flag)"]

    def use(name):
        condition = " AND ".join(draw.sample(filters, draw.randrange(3))) or "true"
        return f"(SELECT {draw.choice(outputs)}::BIGINT FROM {name} WHERE {condition})"

    for _ in range(40):
        later = f"SELECT * REPLACE (k + 1 AS k) FROM x WHERE {draw.choice(filters)}"
        uses = [use(name) for name in draw.choices("xy", k=3)]
        rest = draw.choice([f"SELECT {', '.join(uses)}", " UNION ALL ".join(uses)])
        sql = f"WITH x AS ({RANKED}), y AS ({later}) {rest}"
        assert Counter(reader.rows(sql)) == Counter(lake.con.execute(sql).fetchall()), sql
