"""Random stacks of groupings, joins and sorts give DuckDB's rows.

DataFusion derives keys and orders from each step, and drops work that they make needless. A false
one shows only some steps later. STACKS sets how many statements there are, and STACKS_SEED which.
"""

import os
import random

import duckdb

from harness import program
from harness.adbc import FAILURES

STACKS = int(os.environ.get("STACKS", "150"))
SEED = int(os.environ.get("STACKS_SEED", "1"))

TABLES = [
    "SELECT * FROM (VALUES (1, 2), (1, 1), (2, NULL), (NULL, 2), (NULL, 1), (1, 2)) t(a, b)",
    "SELECT * FROM (VALUES (2, 1), (3, 3), (1, 1), (NULL, NULL), (2, 2)) t(a, b)",
]
# Each makes the columns a and b from {x} and {y}, which have the same two.
STEPS = [
    "SELECT a, count(*) AS b FROM {x} GROUP BY a",
    "SELECT a, max(b) AS b FROM {x} GROUP BY a",
    "SELECT a, count(DISTINCT b) AS b FROM {x} GROUP BY a",
    "SELECT a, a AS b FROM {x} GROUP BY a",
    "SELECT a, b FROM {x} GROUP BY a, b",
    "SELECT a, count(*) AS b FROM {x} GROUP BY a, x.b",
    "SELECT a, count(*) AS b FROM {x} GROUP BY ROLLUP (a)",
    "SELECT min(a) AS a, count(b) AS b FROM {x}",
    "SELECT DISTINCT a, b FROM {x}",
    "SELECT a, 1 AS b FROM (SELECT DISTINCT a FROM {x})",
    "SELECT DISTINCT ON (a) a, b FROM {x} ORDER BY a, b",
    "SELECT b AS a, a AS b FROM {x}",
    "SELECT a % 2 AS a, b FROM {x}",
    "SELECT a, b FROM {x} WHERE a = 1 OR b IS NULL",
    "SELECT a, b FROM {x} ORDER BY a NULLS LAST, b DESC NULLS LAST LIMIT 4",
    "SELECT a, unnest([2, 1]) AS b FROM {x}",
    "SELECT row_number() OVER (ORDER BY a, b) AS a, b FROM {x}",
    "SELECT a, count(*) OVER (PARTITION BY b) AS b FROM {x}",
    "SELECT x.a, y.b FROM {x} CROSS JOIN {y}",
    "SELECT x.a, y.b FROM {x} JOIN {y} ON x.b = y.a",
    "SELECT x.a, y.b FROM {x} LEFT JOIN {y} ON x.a = y.a",
    "SELECT x.a, x.b FROM {x} LEFT JOIN {y} ON x.a = y.a",
    "SELECT y.a, x.b FROM {x} LEFT JOIN {y} ON x.b = y.b",
    "SELECT x.a, x.b FROM {x} FULL JOIN {y} ON x.a = y.b",
    "SELECT a, b FROM {x} WHERE a IN (SELECT b FROM {y})",
    "SELECT a, b FROM {x} UNION ALL SELECT a, b FROM {y}",
    "SELECT a, b FROM {x} UNION SELECT b, a FROM {y}",
]


def stack(rng, depth):
    if depth == 0:
        return rng.choice(TABLES)
    x, y = stack(rng, depth - 1), stack(rng, rng.randrange(min(depth, 2)))
    return rng.choice(STEPS).format(x=f"({x}) x", y=f"({y}) y")


def test_stacked_steps_give_the_rows_of_duckdb(catalog):
    """DataFusion now and then drops a sort that it needs, and refuses its own plan."""
    rng, refused = random.Random(SEED), []
    with duckdb.connect() as theirs, program.serve(catalog) as server, server.session() as ours:
        for _ in range(STACKS):
            sql = f"SELECT a, b FROM ({stack(rng, rng.randint(2, 5))}) ORDER BY a, b"
            try:
                rows = ours.rows(sql)
            except FAILURES as error:
                assert "Plan: [" in str(error), sql
                refused.append(sql)
            else:
                assert rows == theirs.execute(sql).fetchall(), sql
    assert len(refused) <= STACKS // 2000, refused
