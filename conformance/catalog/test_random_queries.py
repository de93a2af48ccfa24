"""Random queries give SQLite's rows, with the few rules for plain queries and with all of them."""

import os
import sqlite3
from collections import Counter
from contextlib import closing

from harness.random_sql import Queries

# The last is a query that the few rules leave with a schema that the planner refuses.
SEEDS = [*range(int(os.environ.get("CONFORMANCE_QUERIES", "150"))), 2723]


def test_random_queries(lake, sql):
    with closing(sqlite3.connect(lake.directory / "lake.sqlite")) as lite:
        for seed in SEEDS:
            query = Queries(seed).select().sql
            expected = Counter(lite.execute(query))
            assert Counter(sql.rows(query)) == expected, (seed, query)
            not_plain = f"SELECT * FROM ({query}) plain WHERE (SELECT 1) = 1"
            assert Counter(sql.rows(not_plain)) == expected, (seed, not_plain)
