"""Which commits `table_changes` reports: between two times, and for a file from another table."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from harness.served_lake import Lake

TICK, HOUR = timedelta(microseconds=1), timedelta(hours=1)
COMMITS = [
    "CREATE TABLE t (id INTEGER)",
    "INSERT INTO t VALUES (1), (2)",
    "INSERT INTO t FROM range(10, 30)",
    "DELETE FROM t WHERE id IN (1, 10)",
    "UPDATE t SET id = 3 WHERE id = 2",
]
LAST = len(COMMITS)


def time_of(snapshot):
    return datetime(2024, 3, 1, tzinfo=UTC) + timedelta(days=snapshot)


def dated_lake(directory, order):
    """A lake of COMMITS, in which the snapshots `order` are made on consecutive days."""
    lake = Lake(directory)
    assert lake.run(*COMMITS) == LAST
    for day, snapshot in enumerate(order):
        time = f"{time_of(day):%F %T}+00"
        lake.edit(
            f"UPDATE ducklake_snapshot SET snapshot_time = '{time}' WHERE snapshot_id = {snapshot}"
        )
    return lake


def between(first, last):
    return f"table_changes('t', '{first}', '{last}')"


def duckdbs_between(lake, first, last):
    ends = f"TIMESTAMPTZ '{first}', TIMESTAMPTZ '{last}'"
    return lake.answer(f"FROM ducklake_table_changes('lake', 'main', 't', {ends})")


def assert_daily_windows_tile(reader):
    noons = [time_of(day) + 12 * HOUR for day in range(1, LAST + 1)]
    windows = [between(first, last - TICK) for first, last in pairwise(noons)]
    found = [row for window in windows for row in reader.rows(f"SELECT * FROM {window}")]
    assert sorted(found) == sorted(reader.rows(f"SELECT * FROM table_changes('t', 0, {LAST})"))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = dated_lake(tmp_path_factory.mktemp("windows"), range(LAST + 1))
    with lake.serve() as reader:
        yield lake, reader


WINDOWS = {
    "on two commits": (time_of(3), time_of(4), {3, 4}),
    "just outside them": (time_of(3) - TICK, time_of(4) + TICK, {3, 4}),
    "just inside them": (time_of(2) + TICK, time_of(4) - TICK, {3}),
    "one instant": (time_of(3), time_of(3), {3}),
    "from before the oldest": (time_of(-100), time_of(3), {2, 3}),
    "until after the newest": (time_of(4) + HOUR, time_of(100), {5}),
    "between two commits": (time_of(3) + HOUR, time_of(4) - HOUR, set()),
    "backwards": (time_of(4), time_of(2), set()),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_a_window_has_the_commits_made_within_it(served, name):
    lake, reader = served
    first, last, snapshots = WINDOWS[name]
    expected = duckdbs_between(lake, first, last)
    assert {int(row[0]) for row in expected.rows} == snapshots
    reader.check(f"SELECT * FROM {between(first, last)}", expected)


def test_a_time_and_a_version_can_be_mixed(served):
    snapshots = "SELECT DISTINCT snapshot_id FROM table_changes"
    time = f"TIMESTAMP '{time_of(3) + HOUR:%F %T}'"
    assert served[1].values(f"{snapshots}('t', {time}, 5)") == [4, 5]
    assert served[1].values(f"{snapshots}('t', 2, {time})") == [2, 3]


def test_a_window_after_the_newest_commit_is_empty(served):
    """DuckDB refuses it, though it is what a client asks whenever nothing has happened."""
    answer = served[1].query(f"SELECT * FROM {between(time_of(LAST) + TICK, time_of(100))}")
    assert answer.column_names == ["snapshot_id", "rowid", "change_type", "id"]
    assert answer.num_rows == 0


def test_a_window_that_ends_before_the_oldest_snapshot_is_an_error(served):
    refusal = served[1].refusal(f"SELECT * FROM {between(time_of(-9), time_of(-1))}")
    assert refusal.code == "OutOfRange"


def test_consecutive_windows_report_each_commit_once(served):
    assert_daily_windows_tile(served[1])


def test_windows_report_each_commit_once_when_writers_clocks_disagree(tmp_path):
    with dated_lake(tmp_path, [0, 1, 2, 4, 3, 5]).serve() as reader:
        assert_daily_windows_tile(reader)


def test_a_window_from_an_expired_time_starts_at_the_oldest_snapshot(tmp_path):
    lake = dated_lake(tmp_path, range(LAST + 1))
    lake.run("CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2])")
    expected = duckdbs_between(lake, time_of(1), time_of(LAST))
    assert {int(row[0]) for row in expected.rows} == {3, 4, 5}
    with lake.serve() as reader:
        reader.check(f"SELECT * FROM {between(time_of(1), time_of(LAST))}", expected)


# Each leaves a last file that holds DuckLake's own columns of snapshots or row ids.
ORIGINS = {
    "flushed": [
        "INSERT INTO origin VALUES (1)",
        "INSERT INTO origin VALUES (2), (3)",
        "CALL ducklake_flush_inlined_data('lake')",
    ],
    "merged": [
        "INSERT INTO origin FROM range(20)",
        "INSERT INTO origin FROM range(20, 40)",
        "CALL ducklake_merge_adjacent_files('lake')",
    ],
    "updated": ["INSERT INTO origin FROM range(40)", "UPDATE origin SET id = -id WHERE id >= 20"],
}


@pytest.mark.parametrize("name", ORIGINS)
def test_a_file_from_another_table_is_inserted_when_it_is_registered(tmp_path, name):
    """DuckDB's own change feed fails on such a file, so it cannot judge."""
    lake = Lake(tmp_path)
    lake.run("CREATE TABLE origin (id INTEGER)", *ORIGINS[name])
    file = lake.files("origin")[-1]
    ids = [id for (id,) in lake.con.execute(f"SELECT id FROM '{file}'").fetchall()]
    added = lake.run(
        "CREATE TABLE t AS SELECT range::INTEGER AS id FROM range(100, 150)",
        f"CALL ducklake_add_data_files('lake', 't', '{file}', ignore_extra_columns => true)",
    )
    expected = [(added, 50 + position, "insert", id) for position, id in enumerate(ids)]
    with lake.serve() as reader:
        for first in (0, added):
            changes = f"table_changes('t', {first}, {added})"
            assert reader.rows(f"SELECT * FROM {changes} WHERE id < 100 ORDER BY rowid") == expected
