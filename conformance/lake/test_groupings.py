"""Groupings that find their rows' groups by position, and `LIKE` without Arrow's regex."""

from collections import Counter
from random import Random

import pytest

from harness.served_lake import Lake, metric

COLUMNS = """range AS id, nullif(range * 7919 % 1000 - 500, 3) AS dense,
    (range % 5 - 2) * 4000000000000000000 AS sparse, nullif(range % 7, 2) = 1 AS flag,
    DATE '2026-01-01' + (range // 9000)::INTEGER AS day, (range % 11 / 4)::DECIMAL(9, 2) AS price,
    nullif('é' || range % 13, 'é4') AS word, 'a longer text, number ' || range % 300 AS phrase"""
KEYS = [
    "dense",
    "sparse",
    "flag",
    "day",
    "price",
    "word",
    "phrase",
    "CASE WHEN dense < -100 THEN 'low' WHEN flag THEN 'the flag is set' WHEN id > 9 THEN 'low' END",
    # The second condition fails on the rows that the first takes.
    "CASE WHEN dense = 0 THEN 0 WHEN 1000 % dense > 50 THEN 1 ELSE 2 END",
]
TOTALS = [
    "count(*), count(word)",
    "sum(id), min(phrase), max(day)",
    "sum(CASE WHEN flag THEN 1 WHEN dense > 0 THEN 5 ELSE 0 END), sum(price)",
    "count(DISTINCT dense)",
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("groupings"))
    halves = [f"SELECT {COLUMNS} FROM range({at}, {at + 120_000})" for at in (0, 120_000)]
    lake.run(f"CREATE TABLE t AS {halves[0]}", f"INSERT INTO t {halves[1]}")
    return lake


def assert_agrees(lake, reader, sql):
    assert Counter(reader.rows(sql)) == Counter(lake.con.execute(sql).fetchall()), sql


def test_random_groupings_give_duckdbs_rows(lake):
    draw = Random(0)
    with lake.serve() as reader:
        # On one core, DataFusion's own step does all.
        plan = reader.plan("SELECT day, sum(id) FROM t GROUP BY 1")
        assert ("by_position" in plan) == ("FinalPartitioned" in plan)
        for first in KEYS * 2:
            keys = ", ".join(dict.fromkeys([first, *draw.sample(KEYS, draw.randrange(3))]))
            sql = f"SELECT {keys}, {draw.choice(TOTALS)} FROM t GROUP BY ALL"
            assert_agrees(lake, reader, sql)


@pytest.mark.parametrize("memory", ["2GiB", "8MiB"])
@pytest.mark.parametrize("keys", ["id", "id % 50000, word"])
def test_groups_that_are_passed_on_early(lake, keys, memory):
    groups = f"SELECT count(*) AS n, sum(dense) AS total FROM t GROUP BY {keys}"
    with lake.serve("--query-memory", memory) as reader:
        assert_agrees(lake, reader, f"SELECT count(*), sum(n * n), sum(n * total) FROM ({groups})")


TWICE = "FROM totals a JOIN totals b USING (day)"


@pytest.mark.parametrize(
    ("query", "is_shared"),
    [
        ("FROM totals WHERE total = (SELECT max(total) FROM totals)", True),
        (f"SELECT a.total - b.total, a.day {TWICE} ORDER BY 2 DESC LIMIT 3", True),
        ("SELECT (SELECT min(total) FROM totals), (SELECT max(total) FROM totals)", True),
        ("FROM totals a, totals b WHERE a.day = '2026-01-02' AND b.day = '2026-01-03'", False),
        (
            "FROM totals UNION ALL SELECT day, sum(id) FROM t AT (VERSION => 1) GROUP BY 1",
            False,
        ),
    ],
)
def test_a_repeated_grouping_runs_once(lake, query, is_shared):
    sql = f"WITH totals AS (SELECT day, sum(id) AS total FROM t GROUP BY 1) {query}"
    with lake.serve() as reader:
        assert_agrees(lake, reader, sql)
        assert ("MaterializedCte" in reader.plan(sql)) == is_shared


@pytest.mark.parametrize(
    "picked",
    [
        "SELECT id FROM t WHERE flag LIMIT 2",
        "SELECT DISTINCT ON (flag) id FROM t WHERE flag IS NOT NULL",
        "SELECT any_value(id) AS id FROM t WHERE flag IS NOT NULL GROUP BY flag",
        "SELECT id FROM t QUALIFY row_number() OVER () < 3",
    ],
)
@pytest.mark.parametrize(
    "uses", ["x JOIN x y USING (id)", "x WHERE id IN (FROM x) AND (SELECT max(id) FROM x) >= id"]
)
def test_each_use_of_a_with_query_gets_the_same_arbitrary_rows(lake, picked, uses):
    sql = f"WITH x AS ({picked}) SELECT count(*) FROM {uses}"
    with lake.serve("--dialect", "duckdb") as reader:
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


def test_shared_groups_are_charged_for_their_own_size(lake):
    groups = "SELECT id, phrase, word, count(*) AS n FROM t GROUP BY ALL"
    sql = f"WITH g AS ({groups}) SELECT sum(n) FROM g UNION ALL SELECT max(n) FROM g"
    with lake.serve("--query-memory", "160MiB") as reader:
        plan = reader.plan(sql)
        assert "MaterializedCte" in plan and metric(plan, "spill_count") == 0


def test_like(lake):
    with lake.serve() as reader:
        for test in (
            "word LIKE '_1_'",
            "word NOT LIKE '%_1'",
            "phrase LIKE 'a%text%1_'",
            "phrase LIKE '%er%er%er%'",
            "phrase || word LIKE 'a %1_1'",
        ):
            assert_agrees(lake, reader, f"SELECT count(*), sum(id) FROM t WHERE {test}")
