"""Maintenance on tables whose history could make it fail, or lose something."""

import os

import pyarrow.parquet as pq
import pytest

from .loading import agreed, deletions, failing, numbers
from .targets import execute, patiently


@pytest.fixture
def lake(new_lake):
    return new_lake("sqlite")


def test_expiry_keeps_the_delete_file_that_tells_what_the_next_one_added(lake):
    lake.execute("CREATE TABLE t AS FROM range(100) r(n)")
    lake.execute("DELETE FROM t WHERE n < 30", "DELETE FROM t WHERE n < 50", "CREATE SCHEMA s")
    forecast = "SELECT snapshot_id FROM ducklake.expiry WHERE file_count > 0"
    scheduled = "SELECT count(*) FROM ducklake.ducklake_files_scheduled_for_deletion"
    assert lake.sql.values(forecast) == [3]
    lake.execute("CALL lake.expire_snapshots(versions => [0, 1, 2])")
    assert (agreed(lake, deletions("t", 3, 3)), lake.value(scheduled)) == ([(3, 20)], 0)
    lake.execute("CALL lake.expire_snapshots(versions => [3])")
    assert lake.value(scheduled) == 1


@pytest.mark.parametrize(("ending", "rows"), [("COMMIT", 20), ("ROLLBACK", 0)])
def test_a_file_that_is_being_added_is_no_orphan(lake, ending, rows):
    lake.execute("CREATE TABLE t (n BIGINT)")
    lake.data.mkdir(exist_ok=True)
    pq.write_table(numbers(0, 20), file := lake.data / "given.parquet")
    os.utime(file, (0, 0))
    lake.execute("BEGIN", f"CALL lake.add_data_files('t', '{file}')")
    with lake.server.session() as other:
        execute(other, "CHECKPOINT")
    lake.execute(ending)
    assert (file.exists(), lake.value("SELECT count(n) FROM t")) == (True, rows)
    lake.execute("CHECKPOINT")
    assert file.exists() == (ending == "COMMIT")


@pytest.mark.parametrize("change", ["RENAME s.a TO z", "DROP s.a"])
def test_a_field_that_a_table_is_sorted_by_stays(lake, change):
    lake.execute("CREATE TABLE t (s STRUCT(a INT, b INT))", "ALTER TABLE t SET SORTED BY (s.a)")
    with failing("FailedPrecondition", naming="RESET SORTED BY"):
        lake.execute(f"ALTER TABLE t {change}")
    lake.execute("ALTER TABLE t RENAME s TO r", "ALTER TABLE t RENAME r.b TO c")


@pytest.mark.parametrize("size", [4, 20], ids=["flush", "merge"])
def test_old_rows_are_sorted_by_the_keys_that_they_have(lake, size):
    lake.execute("CREATE TABLE t (n BIGINT, s STRUCT(a INT))")
    lake.execute(*(f"INSERT INTO t (n) FROM range({at}, {at + size})" for at in (0, size)))
    lake.execute("ALTER TABLE t ADD s.b INT", "ALTER TABLE t ADD x INT")
    before = lake.files()
    lake.execute("ALTER TABLE t SET SORTED BY (s.b, x, n DESC)", "CHECKPOINT")
    (file,) = lake.files() - before
    assert pq.read_table(file)["n"].to_pylist() == list(range(2 * size))[::-1]


def test_a_partition_whose_name_is_too_long_has_no_directory(lake):
    lake.execute("CREATE TABLE t (k VARCHAR)", "ALTER TABLE t SET PARTITIONED BY (k)")
    lake.execute("INSERT INTO t VALUES (repeat('語', 30)), ('short')", "CHECKPOINT")
    assert {own.parent.name for own in lake.files()} == {"t", "k=short"}
    assert agreed(lake, f"SELECT length(k) FROM t WHERE k = '{'語' * 30}'") == [(30,)]


def test_files_merge_whose_commit_dropped_their_partition_key(lake):
    lake.execute("CREATE TABLE t (n INT, k INT)", "ALTER TABLE t SET PARTITIONED BY (k)")
    lake.execute("BEGIN", *["INSERT INTO t SELECT range, 0 FROM range(20)"] * 2)
    lake.execute("ALTER TABLE t RESET PARTITIONED BY", "ALTER TABLE t DROP k", "COMMIT")
    assert [own[2:] for own in lake.sql.rows("CALL lake.merge_adjacent_files()")] == [(2, 1)]
    assert agreed(lake, "SELECT count(n), sum(n)::INT FROM t") == [(40, 380)]


@pytest.mark.parametrize(
    "ending",
    ["DELETE FROM t", "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.1)"],
)
def test_duckdbs_flush_keeps_the_past_of_an_ended_file_with_both_kinds_of_delete(lake, ending):
    lake.execute("CREATE TABLE t AS FROM range(100) r(id)")
    lake.execute("DELETE FROM t WHERE id < 30", "DELETE FROM t WHERE id = 99")
    past = f"SELECT count(id) FROM t AT (VERSION => {lake.head()})"
    lake.execute(ending)
    with lake.duckdb() as con:
        patiently(lambda: con.execute("CALL ducklake_flush_inlined_data('lake')").fetchall())
        assert patiently(lambda: con.execute(past).fetchall()) == [(69,)]
