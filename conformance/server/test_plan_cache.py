"""A kept plan serves a statement with any values, and never outlives what it was made from."""

import pytest

from harness import program
from harness.observe import eventually, metric
from harness.served_lake import Lake

HITS = "lakeflight_plan_cache_hits_total"
SETUP = [
    "CREATE TABLE t (id INTEGER, big BIGINT, small TINYINT, word VARCHAR, day DATE, key UUID)",
    """INSERT INTO t SELECT n, n * 3000000000, n, 'w' || n, DATE '2025-01-01' + n::INTEGER,
        ('00000000-0000-0000-0000-00000000000' || 'abcdef'[n + 1])::UUID FROM range(6) r(n)""",
    "CREATE TABLE u AS SELECT 1 AS id",
    "CREATE TABLE many AS SELECT n % 9 AS id FROM range(9000) r(n)",
    "CREATE TABLE three (id BIGINT)",
    *(f"INSERT INTO three SELECT {n} FROM range(20)" for n in (1, 2, 3)),
]
UUID = "'00000000-0000-0000-0000-00000000000{}'"
# With whether one plan serves all of the values.
STATEMENTS = [
    (
        "SELECT word FROM t WHERE big = {} ORDER BY 1 LIMIT 9",
        [3000000000, 6000000000, 9000000000],
        True,
    ),
    ("SELECT id FROM t WHERE word = {}", ["'w1'", "'w2'", "'it''s'", "'W3'", "'w4'"], True),
    ("SELECT id FROM t WHERE big IN ({0}, 0) AND big IN (0, {0}, 7)", [1, 2, 0], True),
    ("SELECT id FROM t WHERE big = {} AND big = 0", [1, 2, 0], True),
    ("SELECT id FROM t WHERE big BETWEEN {0} AND 9 OR word = 'w2'", [1, 2, 0, 11], True),
    ("SELECT (SELECT max(id) FROM t WHERE id < {}) AS most", [5, 3, 9, 0], False),
    ("SELECT (SELECT max(id) FROM t WHERE big < {}) AS most", [5, 6, 0], True),
    ("SELECT 1 FROM t WHERE big = {}::FLOAT::BIGINT", [6000000000, 9000000000, 3000000001], False),
    ("SELECT id FROM t WHERE small < {}", [1, 2, 300, 4, 3000000000], False),
    ("SELECT id FROM t WHERE day > {}", ["'2025-01-02'", "'2025-01-04'", "'2025-1-1'"], False),
    ("SELECT id FROM t WHERE key = {}", [UUID.format(own) for own in "abCd"], False),
    ("SELECT id, word FROM t ORDER BY {} DESC LIMIT 2", [1, 2, 1], False),
    ("SELECT id FROM t ORDER BY 1 LIMIT {}", [1, 2, 3], False),
    ("SELECT big > {} AS above FROM t", [1, 4000000000, 0], False),
    ("SELECT id FROM t WHERE big > -{}", [0, 1, 0, 2], False),
    ("SELECT id FROM t WHERE big > {0} - 4 AND big <= {0} * 2", [5, 6, 0, 3], True),
    ("SELECT id FROM t WHERE big = 3000000000 * ({} + 1)", [0, 1, 4, 2], True),
    ("SELECT id FROM t WHERE big = 3000000000 * ({} % 2)", [0, 1, 4, 3], False),
    ("SELECT id FROM t WHERE word LIKE {}", ["'w1'", "'w%'", "'%2'"], False),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("kept"))
    lake.run(*SETUP)
    with program.serve(lake.directory / "lake.sqlite", "--poll", "100ms") as server:
        yield lake, server


@pytest.mark.parametrize("dialect", ["datafusion", "duckdb"])
@pytest.mark.parametrize(("template", "values", "is_shared"), STATEMENTS)
def test_each_value_gives_its_own_rows(served, template, values, is_shared, dialect):
    lake, server = served
    with server.session() as sql:
        sql.query(f"SET dialect = '{dialect}'")
        before = metric(server.metrics_url, HITS)
        for at, value in enumerate(values):
            text = f"/* {at} */ {template.format(value)}"
            assert sorted(sql.rows(text)) == sorted(lake.con.execute(text).fetchall()), text
        assert not is_shared or metric(server.metrics_url, HITS) >= before + len(values) - 2


def test_arithmetic_in_a_kept_plan_still_fails_on_overflow(served):
    with served[1].session() as sql:
        query = "SELECT count(*) FROM t WHERE big < {} * 3000000000000000000".format
        assert [sql.rows(query(own)) for own in (1, 2, 0)] == [[(6,)], [(6,)], [(0,)]]
        assert "overflow" in sql.refusal(query(4)).message.lower()
        assert sql.rows(query(3)) == [(6,)]


@pytest.mark.parametrize("source", ["many LEFT JOIN three", "three RIGHT JOIN many"])
def test_a_value_narrows_both_sides_of_an_outer_join(served, source):
    with served[1].session() as sql:
        for value, count, skipped in (1, 20000, 2), (2, 20000, 2), (3, 20000, 2), (4, 1000, 3):
            text = f"SELECT count(*) FROM {source} ON many.id = three.id WHERE many.id = {value}"
            assert sql.rows(text) == [(count,)]
            cost = f"SELECT files_skipped FROM ducklake.queries WHERE sql = '{text}'"
            assert sql.rows(cost) == [(skipped,)]


def test_parameters_share_a_plan(served):
    server = served[1]
    before = metric(server.metrics_url, HITS)
    with server.connect(autocommit=True) as connection, connection.cursor() as cursor:
        for word, rows in [("w1", [(1,)]), ("w2", [(2,)]), (None, []), ("w4", [(4,)])]:
            cursor.execute("SELECT id FROM t WHERE word = ?", (word,))
            assert cursor.fetchall() == rows
    assert metric(server.metrics_url, HITS) == before + 1


@pytest.mark.parametrize(
    "value",
    [
        "now()",
        "current_timestamp",
        "random()",
        "(SELECT min(n) FROM range(epoch_us(now()), epoch_us(now()) + 9) r(n))",
    ],
)
def test_no_result_is_kept(served, value):
    with served[1].session() as sql:
        assert len({tuple(sql.rows(f"SELECT {value}")) for _ in range(3)}) == 3


@pytest.mark.parametrize(
    ("query", "change"),
    [
        ("SELECT count(*) FROM u", "INSERT INTO u (id) VALUES (2)"),
        ("SELECT * FROM u", "ALTER TABLE u ADD COLUMN more INTEGER DEFAULT 5"),
        ("SELECT * FROM v", "CREATE OR REPLACE VIEW v AS SELECT 2 AS n"),
        ("SELECT m(1)", "CREATE OR REPLACE MACRO m(x) AS x + 2"),
    ],
)
def test_a_commit_shows(served, query, change):
    lake, server = served
    with server.session() as sql:
        for statement in (
            "CREATE OR REPLACE VIEW v AS SELECT 1 AS n; CREATE OR REPLACE MACRO m(x) AS x",
            change,
        ):
            snapshot = lake.run(statement)
            eventually(
                lambda own=snapshot: sql.rows("SELECT current_snapshot()") == [(own,)], "the commit"
            )
            for _ in range(2):
                assert sorted(sql.rows(query)) == sorted(lake.con.execute(query).fetchall())
                assert sql.rows("SELECT max(snapshot_id) FROM ducklake.snapshots") == [(snapshot,)]


def test_a_sessions_settings_are_its_own(served):
    with served[1].session() as sql:
        answers = []
        for setting in "dialect = 'datafusion'", "dialect = 'duckdb'", "snapshot = 1":
            sql.query(f"SET {setting}")
            answers += sql.rows("SELECT 7 / 2, count(*) FROM t")
        assert answers == [(3, 6), (3.5, 6), (3.5, 0)]


@pytest.mark.parametrize(
    "source",
    [
        "ducklake_table t JOIN ducklake_column c USING (table_id)",
        "ducklake_table t LEFT JOIN ducklake_column c USING (table_id)",
        "ducklake.tables t JOIN ducklake_column c USING (table_id)",
        "ducklake.columns c JOIN ducklake.tables t USING (table_id)",
    ],
)
def test_a_tables_name_narrows_the_other_side_of_a_join(served, source):
    lake, server = served
    query = f"SELECT count(column_name) FROM {source} WHERE t.table_name = 't'"
    with server.session() as sql:
        assert sql.rows(query) == [(6,)]
        assert f"table=ducklake_column, keys=4602{lake.table_id('t'):016x}.." in sql.plan(query)
