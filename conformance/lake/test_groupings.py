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


def test_shared_groups_are_held_in_buffers_of_their_own_size(lake):
    """The pool charges for a batch's buffers, which `output_bytes` adds up too."""
    groups = "SELECT id, phrase, word, count(*) AS n FROM t GROUP BY ALL"
    sql = f"WITH g AS ({groups}) SELECT n, phrase FROM g UNION ALL SELECT n, word FROM g"
    with lake.serve() as reader:
        plan = reader.plan(sql)
    assert "MaterializedCte" in plan
    (union,) = (step for step in plan.splitlines() if "UnionExec" in step)
    # A row has a number of 8 bytes, a view of 16, and at most 25 of text.
    assert 8 + 16 <= metric(union, "output_bytes") / metric(union, "output_rows") <= 8 + 16 + 25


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
