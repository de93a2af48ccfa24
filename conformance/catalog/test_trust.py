"""SQL reaches the lake and nothing else, and no statement takes the server down."""

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import program
from harness.adbc import refusal_of

from . import client

SECRET = "swordfish"
REFUSED = {"InvalidArgument", "NotFound", "PermissionDenied", "FailedPrecondition"}
TOO_MUCH = {"InvalidArgument", "ResourceExhausted"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The server's working directory, with files that are no part of the lake."""
    directory = tmp_path_factory.mktemp("home")
    (directory / "private.csv").write_text(f"word\n{SECRET}\n")
    pq.write_table(pa.table({"word": [SECRET]}), directory / "private.parquet")
    return directory


@pytest.fixture(scope="module")
def server(catalog, home):
    with program.serve(catalog, cwd=home) as running:
        yield running


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM '{}/private.csv'",
        'SELECT * FROM "{}/private.parquet"',
        "SELECT * FROM 'file://{}/private.parquet'",
        "SELECT * FROM private.parquet",
        "DESCRIBE '{}/private.parquet'",
        "SELECT * FROM read_csv('{}/private.csv')",
        "SELECT * FROM read_parquet('{}/private.parquet')",
        "SELECT * FROM parquet_metadata('{}/private.parquet')",
        "SELECT * FROM column_stats('{}/private.parquet', 'word')",
        "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{}/private.parquet'",
        "ATTACH '{}/other.db' AS other",
        "COPY (SELECT 1) TO '{}/out.parquet'",
        "COPY sales.items TO 'out.csv' STORED AS CSV",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{}/out.parquet'",
        "SELECT 1; COPY (SELECT 1) TO '{}/out.parquet'",
        "SET datafusion.runtime.temp_directory = '{}/spill'",
        "SET datafusion.runtime.memory_limit = '100G'",
        "SET datafusion.sql_parser.recursion_limit = 1000000",
        "EXPLAIN ANALYZE SET datafusion.execution.batch_size = 1",
        "RESET datafusion.execution.batch_size",
        "SHOW datafusion.execution.batch_size",
        "SHOW ALL",
        "SELECT * FROM information_schema.df_settings",
    ],
)
def test_files_and_settings_are_out_of_reach(home, sql, statement):
    before = client.tree(home)
    refusal = sql.refusal(statement.format(home))
    assert refusal.code in REFUSED
    assert SECRET not in refusal.message
    assert client.tree(home) == before


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO sales.items (id) VALUES (1)",
        "EXPLAIN ANALYZE INSERT INTO sales.items (id) VALUES (1)",
        "UPDATE sales.items SET price = 0",
        "DELETE FROM ducklake_snapshot",
        "DROP TABLE sales.items",
        "CREATE TABLE t AS SELECT 1",
        "SELECT 1 AS n INTO t",
        "CREATE VIEW v AS SELECT 1",
        "CREATE SCHEMA s",
    ],
)
def test_a_write_is_denied(sql, statement):
    refusal = sql.refusal(statement)
    assert refusal.code == "PermissionDenied"
    assert "read-only" in refusal.message


def nest(before, core, after, start="SELECT ", end=""):
    return lambda depth: start + before * depth + core + after * depth + end


def common_tables(depth):
    links = "".join(f", t{n + 1} AS (SELECT * FROM t{n})" for n in range(depth))
    return f"WITH t0 AS (SELECT 1 AS x){links} SELECT * FROM t{depth}"


def subqueries_of_common_tables(depth):
    links = "".join(f", t{n + 1} AS (SELECT (SELECT x FROM t{n}) x)" for n in range(depth))
    return f"WITH t0 AS (SELECT 1 AS x){links} SELECT * FROM t{depth}"


def joins(depth):
    links = "".join(f" JOIN t t{n} ON t{n}.x = t.x" for n in range(depth))
    return f"WITH t AS (SELECT 1 AS x) SELECT t.x FROM t{links}"


# Each of these selects 1, at any depth. The first kind nests in the text; the second is flat
# there, escapes a parser's recursion limit, and still makes a deep tree.
SHAPES = {
    "parentheses": nest("(", "1", ")"),
    "signs": nest("- - ", "1", ""),
    "negations": nest("NOT ", "true OR true", "", "SELECT 1 WHERE "),
    "calls": nest("abs(", "1", ")"),
    "casts": nest("CAST(", "1", " AS INT)"),
    "cases": nest("CASE WHEN true THEN ", "1", " END"),
    "arrays": nest("[", "1", "]", "SELECT cardinality(", ")"),
    "scalar subqueries": nest("(SELECT ", "1", ")"),
    "derived tables": nest("SELECT * FROM (", "SELECT 1 AS x", ") t", ""),
    "nested withs": nest("WITH t AS (", "SELECT 1 AS x", ") SELECT * FROM t", ""),
    "array types": nest("", "INT", "[]", "SELECT 1 WHERE CAST(NULL AS ", ") IS NULL"),
    "sums": nest("", "1", " + 0"),
    "concatenations": nest("", "'a'", " || ''", "SELECT length(", ")"),
    "disjunctions": nest("", "x = 1", " OR x = 2", "SELECT x FROM (SELECT 1 AS x) t WHERE "),
    "postfix casts": nest("", "1", "::INT"),
    "truth tests": nest("", "true", " IS TRUE", "SELECT 1 WHERE "),
    "unions": nest("", "1", " UNION SELECT 1"),
    "intersections": nest("", "1", " INTERSECT SELECT 1"),
    "common tables": common_tables,
    "subqueries of common tables": subqueries_of_common_tables,
    "joins": joins,
}
# As deep as the longest shape can go within the limit on size.
DEEP = 20_000


def assert_alive(server):
    assert server.rows("SELECT count(*) FROM new_name") == [(40,)]


@pytest.mark.parametrize("shape", SHAPES)
def test_deep_sql_is_refused_and_shallow_sql_is_answered(server, sql, shape):
    assert sql.rows(SHAPES[shape](4)) == [(1,)]
    statement = SHAPES[shape](DEEP)
    assert len(statement) < 2**20
    assert sql.refusal(statement).code in TOO_MUCH
    assert_alive(server)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_depth_in_between_overflows_the_stack(server, sql, shape):
    for depth in 11, 40, 200, 1000, 5000:
        try:
            assert sql.rows(SHAPES[shape](depth)) == [(1,)]
        except flight_sql.Error as error:
            assert refusal_of(error).code in TOO_MUCH
    assert_alive(server)


@pytest.mark.parametrize(
    "before, core, after",
    [
        ("(", "", ""),
        ("EXPLAIN ", "SELECT 1", ""),
        ("", "SELECT * FROM ", "("),
        ("", "SELECT x", "[1]"),
        ("", "SELECT (x)", ".x"),
        ("", "SELECT 1", " AT TIME ZONE 'UTC'"),
        ("", "SELECT ", "INTERVAL "),
        ("", "SELECT ", "{a: "),
        ("", "SELECT NULL::", "STRUCT(a "),
        ("", "SELECT NULL::", "ARRAY< "),
        ("", "SELECT 1 ", "/* "),
        ("", "SET snapshot = 1", " + 0"),
    ],
)
def test_deep_nonsense_is_refused(server, sql, before, core, after):
    assert sql.refusal(nest(before, core, after, "")(DEEP)).code in TOO_MUCH
    assert_alive(server)


@pytest.mark.parametrize("statement", ["SELECT '{}'", "SELECT 1 /* {} */", "SELECT 1 AS {}"])
def test_oversized_sql_is_refused_briefly_and_the_flag_is_named(server, sql, statement):
    refusal = sql.refusal(statement.format("x" * 2**20))
    assert refusal.code == "ResourceExhausted"
    assert "--max-sql-size" in refusal.message and len(refusal.message) < 1000
    assert_alive(server)


def repeated(text, times):
    return ", ".join([text] * times)


LONG_OUTPUT = f"SELECT 1 IN ({repeated('max(x)', 20_000)}) AS {{}} FROM (SELECT 1 AS x) t "
LONG_NAME = "t" * 100_000
MULTIPLYING = {
    "having": LONG_OUTPUT.format("y") + f"HAVING true IN ({repeated('y', 20_000)})",
    "having a column": LONG_OUTPUT.format("x") + f"HAVING true IN ({repeated('x', 20_000)})",
    "qualify": LONG_OUTPUT.format("y") + f"QUALIFY true IN ({repeated('y', 20_000)})",
    "group by name": LONG_OUTPUT.format("y") + f"GROUP BY {repeated('y', 20_000)}",
    "group by position": LONG_OUTPUT.format("y") + f"GROUP BY {repeated('1', 20_000)}",
    "aliases": "SELECT 1 AS a0, " + ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in range(40)),
    "stars": "SELECT *, * FROM (" * 40 + "SELECT 1" + ")" * 40,
}


@pytest.mark.parametrize("shape", MULTIPLYING)
def test_sql_that_multiplies_as_it_is_planned_is_refused(server, sql, shape):
    assert "the SQL is too large" in sql.refusal(MULTIPLYING[shape]).message
    assert_alive(server)


def test_a_long_alias_is_not_copied_for_each_bare_name(sql):
    joined = f"(SELECT 1 AS x) {LONG_NAME} JOIN (SELECT 1 AS x) b USING (x)"
    assert sql.rows(f"SELECT 1 FROM {joined} WHERE 1 IN ({repeated('x', 20_000)})") == [(1,)]


def test_long_sql_that_is_not_deep_is_answered(sql):
    values = ", ".join(map(str, range(30, 3000)))
    assert sql.rows(f"SELECT count(*) FROM new_name WHERE n IN ({values})") == [(10,)]
    assert sql.rows(f"SELECT length('{'(' * 500_000}') /* {'(' * 1000} */") == [(500_000,)]
