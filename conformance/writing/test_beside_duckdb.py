"""Orders of writes after which DuckDB would misread a lake, had Lakeflight not taken care."""

import pyarrow.parquet as pq
import pytest

from .loading import agreed, deletions, failing, new_name, numbers
from .targets import patiently

SOURCES = ["sqlite", "postgres"]


@pytest.mark.parametrize(
    "deletes",
    [
        ["n = 0", "n BETWEEN 1 AND 20", "n BETWEEN 21 AND 40"],
        ["n BETWEEN 1 AND 20", "n = 0", "BEGIN", "n = 99", "n BETWEEN 21 AND 40", "COMMIT"],
        ["n = 0", "n BETWEEN 1 AND 40", "CALL lake.rewrite_data_files(delete_threshold => 0.1)"],
    ],
    ids=["inlined_first", "in_a_transaction", "then_a_rewrite"],
)
def test_its_flush_brings_no_row_back_at_an_earlier_snapshot(shared, deletes):
    lake, table, counts = shared("sqlite"), new_name(), {}
    lake.execute(f"CREATE TABLE {table} AS SELECT range AS n FROM range(100)")
    for step in deletes:
        lake.execute(f"DELETE FROM {table} WHERE {step}" if step.startswith("n") else step)
        counts[lake.head()] = lake.value(f"SELECT count(n) FROM {table}")
    assert counts[lake.head()] == 59 - ("n = 99" in deletes)
    with lake.duckdb() as con:
        flush = f"CALL ducklake_flush_inlined_data('lake', table_name => '{table}')"
        patiently(lambda: con.execute(flush).fetchall())
    for at, count in counts.items():
        sql = f"SELECT count(*), count(n) FROM {table} AT (VERSION => {at})"
        assert agreed(lake, sql) == [(count, count)]


def test_a_column_that_postgresql_reserves_leaves_no_old_inlined_table(shared):
    lake, table = shared("sqlite"), new_name()
    lake.execute(
        f"CREATE TABLE {table} (a INTEGER, b INTEGER)", f"INSERT INTO {table} VALUES (1, 2)"
    )
    add = f"ALTER TABLE {table} ADD COLUMN xmin INTEGER"
    with failing("FailedPrecondition", naming="flush_inlined_data"):
        lake.execute(add)
    lake.execute("CALL lake.flush_inlined_data()", add, f"ALTER TABLE {table} DROP COLUMN b")
    with lake.duckdb() as con:
        patiently(lambda: con.execute(f"INSERT INTO {table} VALUES (3, 4)"))
    lake.execute(f"UPDATE {table} SET a = a WHERE false")
    assert agreed(lake, f"FROM {table} ORDER BY a") == [(1, None), (3, 4)]


def test_a_widened_float_keeps_no_bounds_of_its_old_type(shared):
    lake, table = shared("sqlite"), new_name()
    lake.execute(f"CREATE TABLE {table} AS SELECT 0.1::FLOAT AS f FROM range(20)")
    lake.execute(f"ALTER TABLE {table} ALTER f TYPE DOUBLE")
    assert lake.value(f"SELECT count(*) FROM {table} WHERE f > 0.1::DOUBLE") == 20
    stats = "ducklake.ducklake_file_column_stats JOIN ducklake.tables USING (table_id)"
    assert lake.value(f"SELECT max_value FROM {stats} WHERE table_name = '{table}'") is None


def test_a_key_of_buckets_keeps_its_hash(shared):
    lake, table = shared("sqlite"), new_name()
    lake.execute(
        f"CREATE TABLE {table} (a UINTEGER, b INTEGER)",
        f"ALTER TABLE {table} SET PARTITIONED BY (bucket(2, a), bucket(2, b))",
        f"INSERT INTO {table} SELECT range, range FROM range(20)",
        f"ALTER TABLE {table} ALTER b TYPE BIGINT",
    )
    with failing("FailedPrecondition", naming="buckets"):
        lake.execute(f"ALTER TABLE {table} ALTER a TYPE BIGINT")
    assert agreed(lake, f"FROM {table} WHERE a = 7 AND b = 7") == [(7, 7)]


@pytest.mark.parametrize("kind", SOURCES)
def test_a_list_of_json_can_be_read(shared, kind):
    lake, table = shared(kind), new_name()
    lake.execute(
        f"CREATE TABLE {table} (x JSON[])", f"""INSERT INTO {table} VALUES (['{{"a":1}}'])"""
    )
    assert agreed(lake, f"SELECT x[1] ->> 'a' FROM {table}") == [("1",)]


def test_a_long_blob_is_within_the_bounds_of_its_file(shared):
    lake, table, blob = shared("sqlite"), new_name(), "unhex(repeat('FF', 300))"
    lake.execute(f"CREATE TABLE {table} AS SELECT {blob} AS b UNION ALL SELECT 'a'::BLOB")
    assert agreed(lake, f"SELECT count(*) FROM {table} WHERE b = {blob}") == [(1,)]


def test_cleanup_keeps_a_file_that_was_added_again(new_lake):
    lake = new_lake("sqlite")
    lake.data.mkdir(exist_ok=True)
    pq.write_table(numbers(0, 20), file := lake.data / "given.parquet")
    anew = ["CREATE OR REPLACE TABLE t (n BIGINT)", f"CALL lake.add_data_files('t', '{file}')"]
    lake.execute(*anew, *anew, "CALL lake.expire_snapshots(older_than => now())")
    with failing("FailedPrecondition", naming="scheduled for deletion"):
        lake.execute("CREATE TABLE u (n BIGINT)", f"CALL lake.add_data_files('u', '{file}')")
    assert lake.sql.rows("CALL lake.cleanup_old_files(cleanup_all => true)") == []
    assert agreed(lake, "SELECT sum(n)::BIGINT FROM t") == [(190,)]


def test_an_option_that_it_sets_between_two_commits_of_ours_holds_for_the_second(new_lake):
    """An option makes no snapshot, so the head does not show that the lake has changed."""
    lake = new_lake("postgres", "--poll", "1h")
    with lake.duckdb() as con:
        lake.execute("CREATE TABLE t (n INTEGER)", *["INSERT INTO t VALUES (1)"] * 3)
        con.execute("CALL lake.set_option('require_commit_message', true)")
    with failing("FailedPrecondition", naming="require_commit_message"):
        lake.execute("INSERT INTO t VALUES (2)")


@pytest.mark.parametrize(
    ("earlier", "counts"),
    [(["n = 99"], [1, 99]), (["n < 30"], [30, 70]), (["n < 30", "n = 99"], [30, 1, 69])],
)
def test_its_feed_has_the_rest_of_a_file_that_had_deletes(shared, earlier, counts):
    lake, table = shared("sqlite"), new_name()
    lake.execute(f"CREATE TABLE {table} AS FROM range(100) r(n)")
    lake.execute(*(f"DELETE FROM {table} WHERE {own}" for own in [*earlier, "true"]))
    last = lake.head()
    wanted = list(enumerate(counts, last - len(earlier)))
    assert agreed(lake, deletions(table, wanted[0][0], last)) == wanted
    assert agreed(lake, deletions(table, last, last)) == wanted[-1:]
    assert agreed(lake, f"SELECT count(*), count(n) FROM {table}") == [(0, 0)]


def test_a_row_too_wide_for_postgresql_goes_to_a_file(shared):
    lake, table = shared("postgres"), new_name()
    lake.execute(f"CREATE TABLE {table} ({', '.join(f'c{n} VARCHAR' for n in range(500))})")
    for width, files in (240, 0), (500, 1):
        before, values = lake.files(), [f"{n:020}" for n in range(width)]
        names = ", ".join(f"c{n}" for n in range(width))
        lake.execute(f"INSERT INTO {table} ({names}) VALUES {tuple(values)}")
        assert len(lake.files() - before) == files
    assert agreed(lake, f"SELECT count(c0), count(c499) FROM {table}") == [(2, 1)]
