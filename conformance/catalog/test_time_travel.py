"""AT (VERSION), AT (TIMESTAMP) and SET snapshot reach the past that DuckDB reaches."""

import re
from datetime import timedelta, timezone

import pytest

from harness.adbc import rows_of

from . import lakes
from .lakes import bag

TICK = timedelta(microseconds=1)
VERSIONED = ["schema", "table", "view", "column", "data_file", "delete_file", "tag", "column_tag"]
VERSIONED += ["macro", "partition_info", "sort_info"]


def assert_same(ours, theirs, query):
    table, cursor = ours.query(query), theirs.execute(query)
    assert table.column_names == [column[0] for column in cursor.description]
    assert bag(rows_of(table)) == bag(cursor.fetchall())


def spelled(time):
    return f"'{time.replace(tzinfo=None)}'"


@pytest.fixture(scope="module")
def duckdb(lake):
    with lakes.duckdb_at(lake.directory) as con:
        yield con


def test_set_snapshot(pinned):
    _, ours, theirs = pinned
    assert_same(ours, theirs, "SELECT * FROM sales.items")


@pytest.mark.parametrize("mark", lakes.MARKS)
def test_at_version_and_at_timestamp(lake, sql, duckdb, mark):
    snapshot = lake.marks[mark]
    time = lakes.time_of(snapshot)
    for clause in (
        f"VERSION => {snapshot}",
        f"TIMESTAMP => {spelled(time)}",
        f"TIMESTAMP => '{time.date() + timedelta(days=1)}'",
    ):
        assert_same(sql, duckdb, f"SELECT * FROM sales.items AT ({clause})")


def test_a_time_means_the_last_snapshot_at_or_before_it(lake, sql):
    # Two neighbours, because the source spells odd and even snapshots in different time zones.
    for snapshot in lake.marks["deleted"] - 1, lake.marks["deleted"]:
        count = "SELECT count(*) FROM sales.items"
        [before, after] = [sql.rows(f"{count} AT (VERSION => {snapshot + n})") for n in (-1, 0)]
        assert before != after
        time = lakes.time_of(snapshot)
        pacific = timezone(timedelta(hours=-8))
        for moment, expected in (time - TICK, before), (time, after), (time + TICK, after):
            for text in spelled(moment), f"'{moment.astimezone(pacific).isoformat()}'":
                assert sql.rows(f"{count} AT (TIMESTAMP => {text})") == expected, text
                sql.query(f"SET snapshot = {text}")
                assert sql.rows(count) == expected, text
                sql.query("RESET snapshot")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT i.id FROM sales.items i AT (VERSION => {loaded})",
        "SELECT i.id FROM lake.sales.items AS i AT (VERSION => {loaded})",
        "SELECT id FROM sales.items AT (VERSION => {loaded}) EXCEPT SELECT id FROM sales.items",
        "SELECT a.name, b.title FROM sales.items a AT (VERSION => {loaded}) "
        "JOIN sales.items b AT (VERSION => {altered}) ON a.id = b.id",
        "WITH past AS (SELECT * FROM sales.items AT (VERSION => {loaded})) SELECT name FROM past",
        "SELECT (SELECT count(*) FROM sales.items AT (VERSION => {loaded})) AS n",
        "SELECT id FROM sales.items WHERE id NOT IN "
        "(SELECT id FROM sales.items AT (VERSION => {loaded}))",
        "SELECT * FROM old_name AT (VERSION => {before_rename})",
        "SELECT * FROM scratch.draft AT (VERSION => {before_rename})",
        "SELECT 'sales.items AT (VERSION => 1)' AS text",
    ],
)
def test_a_clause_applies_wherever_it_stands(lake, sql, duckdb, query):
    assert_same(sql, duckdb, query.format(**lake.marks))


def test_an_alias_may_follow_the_clause(lake, sql):
    at = f"AT (VERSION => {lake.marks['loaded']})"
    for alias in "i", "AS i":
        assert sql.rows(f"SELECT count(i.name) FROM sales.items {at} {alias}") == [(100,)]


def test_a_name_is_resolved_at_the_snapshot(lake, sql):
    for table in "old_name", "new_name AT (VERSION => {before_rename})", "scratch.draft":
        assert sql.refusal(f"SELECT * FROM {table.format(**lake.marks)}").code == "NotFound"


def test_set_holds_for_one_session_until_reset_and_at_overrides_it(lake, server, sql):
    count = "SELECT count(*) FROM sales.items"
    now = sql.rows(count)
    with server.session(lake.marks["loaded"]) as past:
        assert past.rows(count) == [(100,)] != now
        assert sql.rows(count) == now
        assert past.rows(f"{count} AT (VERSION => {lake.marks['latest']})") == now
        past.refusal("SET snapshot = 9999")
        assert past.rows(count) == [(100,)]
        past.query("RESET snapshot")
        assert past.rows(count) == now


def test_catalog_tables_ignore_set_and_keep_visible_versions_under_at(lake, pinned):
    snapshot, ours, _ = pinned
    for name in VERSIONED:
        query = f"SELECT begin_snapshot, end_snapshot FROM ducklake_{name}"
        assert bag(ours.rows(query)) == bag(lakes.edit(lake.directory, query)), name
        visible = lakes.edit(lake.directory, f"{query} WHERE {lakes.visible_at(snapshot)}")
        assert bag(ours.rows(f"{query} AT (VERSION => {snapshot})")) == bag(visible), name


@pytest.mark.parametrize("view", ["schemas", "tables", "columns", "files", "partitions"])
def test_at_on_a_view_equals_set(sql, pinned, view):
    snapshot, ours, _ = pinned
    query = f"SELECT * FROM ducklake.{view}"
    assert bag(sql.rows(f"{query} AT (VERSION => {snapshot})")) == bag(ours.rows(query))


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM sales.items AT (VERSION => 9999)",
        "SELECT * FROM sales.items AT (VERSION => {expired})",
        "SELECT * FROM sales.items AT (TIMESTAMP => '1999-01-01')",
        "SELECT * FROM ducklake.files AT (VERSION => 0)",
        "SELECT * FROM ducklake_data_file AT (VERSION => 9999)",
        "SET snapshot = {expired}",
        "SET snapshot = '1999-01-01'",
    ],
)
def test_an_unknown_or_expired_snapshot_is_an_error_that_names_the_range(lake, sql, statement):
    [ends] = lakes.edit(
        lake.directory, "SELECT min(snapshot_id), max(snapshot_id) FROM ducklake_snapshot"
    )
    refusal = sql.refusal(statement.format(**lake.marks))
    assert refusal.code == "OutOfRange"
    assert set(ends) <= set(map(int, re.findall(r"\b\d+\b", refusal.message)))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM sales.items AT (VERSION => 'soon')",
        "SELECT * FROM sales.items AT (VERSION => NULL)",
        "SELECT * FROM sales.items AT (TIMESTAMP => 'last Tuesday')",
        "SELECT * FROM sales.items AT (BRANCH => 4)",
        "SELECT * FROM sales.items AT (VERSION => 4) AT (VERSION => 5)",
        "SELECT * FROM sales.items BEFORE (VERSION => 5)",
    ],
)
def test_a_clause_that_cannot_be_applied_is_never_dropped(sql, query):
    assert sql.refusal(query).code in ("InvalidArgument", "FailedPrecondition")
