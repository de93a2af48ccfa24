"""A catalog query's physical plan is kept too, and no run leaves anything in it for the next."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from harness import program
from harness.history_steps import METADATA
from harness.observe import eventually
from harness.served_lake import Lake

TABLES = 6
QUERIES = [
    # A top-k sort keeps the least value that it still takes.
    "SELECT column_id FROM @column WHERE table_id = {0} ORDER BY column_name DESC LIMIT 2",
    # A join keeps its hash table.
    """SELECT table_name, column_name FROM @table t JOIN @column c USING (table_id)
    WHERE t.table_id <= {0} AND c.column_id > {1} ORDER BY 1, 2""",
    # The scan is in the order of its columns only if the two ids are equal.
    "SELECT column_id FROM @column WHERE table_id IN ({0}, {1}) ORDER BY 1",
    # A short scan needs no limit, and a long one does.
    "SELECT count(column_id) FROM (FROM @column WHERE table_id <= {0} LIMIT 4) few",
    "SELECT count(*) FROM @column WHERE table_id = {0}",
    """SELECT column_id, rank() OVER (ORDER BY table_id DESC) FROM @column
    WHERE table_id BETWEEN {0} AND {1} ORDER BY 1, 2""",
    """SELECT table_id FROM @table WHERE table_id > {0}
    UNION ALL SELECT max(column_id) FROM @column WHERE table_id = {1} ORDER BY 1""",
]


def table_of(width):
    return f"CREATE TABLE t{width} ({', '.join(f'c{width}_{at} INT' for at in range(width))})"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("steps"))
    lake.run(*map(table_of, range(1, TABLES + 1)))
    with program.serve(lake.directory / "lake.sqlite", "--poll", "100ms") as server:
        yield lake, server


def expected(lake, text):
    return lake.con.execute(text.replace("@", f"{METADATA}.ducklake_")).fetchall()


@pytest.mark.parametrize("template", QUERIES)
def test_clients_that_share_a_plan_get_their_own_rows(served, template):
    (lake, server), draw = served, Random(0)
    texts = [template.format(*draw.choices(range(TABLES + 2), k=2)) for _ in range(40)]
    wanted = [expected(lake, own) for own in texts]

    def run_all(_):
        with server.session() as sql:
            return [sql.rows(own.replace("@", "ducklake_")) for own in texts]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run_all, range(3))) == [wanted] * 3


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM @snapshot",
        "SELECT count(snapshot_id) FROM (FROM @snapshot LIMIT 1000) few",
        "SELECT snapshot_id FROM @snapshot ORDER BY next_file_id + snapshot_id DESC LIMIT 1",
        "SELECT count(author), count(*) FROM @snapshot JOIN @snapshot_changes USING (snapshot_id)",
    ],
)
def test_a_commit_of_rows_shows(served, query):
    lake, server = served
    with server.session() as sql:
        for _ in range(3):
            snapshot = lake.run("INSERT INTO t1 VALUES (1)")
            eventually(
                lambda own=snapshot: sql.rows("SELECT current_snapshot()") == [(own,)], "the commit"
            )
            assert sql.rows(query.replace("@", "ducklake_")) == expected(lake, query)
