"""Totals that a scan takes, also below a join, equal those that SQLite takes at the end."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from harness import program

MEASURES = (
    "count(*), count(f.end_snapshot), sum(file_size_bytes), min(footer_size), max(mapping_id)"
)
FILES = "ducklake_data_file f"
TABLES = "ducklake_table t"
ON = "ON f.table_id = t.table_id"


def check(lake, sql, query, is_early):
    with closing(sqlite3.connect(lake.directory / "lake.sqlite")) as lite:
        assert Counter(sql.rows(query)) == Counter(lite.execute(query).fetchall())
    assert ("Subtotal" in str(sql.rows(f"EXPLAIN {query}"))) == is_early


@pytest.mark.parametrize("kind", ["", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize("condition", ["", "AND t.table_id > 5", "AND t.table_id < 0"])
@pytest.mark.parametrize("group", ["t.table_name", "f.table_id % 3, t.schema_id", None])
def test_every_kind_of_join(lake, sql, kind, condition, group):
    rows = f"FROM {TABLES} {kind} JOIN {FILES} {ON} {condition}"
    query = f"SELECT {group}, {MEASURES} {rows} GROUP BY {group}"
    check(lake, sql, query if group else f"SELECT {MEASURES} {rows}", is_early=True)


@pytest.mark.parametrize(
    ("query", "is_early"),
    [
        (f"SELECT count(*) FROM {FILES} JOIN ducklake_data_file t {ON}", True),
        (
            f"SELECT max(n) FROM (SELECT count(*) AS n FROM {FILES} JOIN {TABLES} {ON}"
            " GROUP BY table_name) counted",
            True,
        ),
        (
            "SELECT column_type, sum(null_count) FROM ducklake_file_column_stats"
            " JOIN ducklake_column USING (table_id, column_id) GROUP BY 1",
            True,
        ),
        (f"SELECT table_id, {MEASURES} FROM {FILES} WHERE record_count > 20 GROUP BY 1", True),
        (f"SELECT {MEASURES} FROM {FILES} WHERE end_snapshot < 0", True),
        ("SELECT column_id, count(min_value) FROM ducklake_file_column_stats GROUP BY 1", True),
        (
            f"SELECT (SELECT sum(record_count) FROM {FILES}),"
            f" (SELECT sum(footer_size) FROM {FILES})",
            True,
        ),
        (f"SELECT count(*) FROM {FILES}", False),
        (f"SELECT table_id, min(path) FROM {FILES} GROUP BY 1", False),
        (f"SELECT count(DISTINCT record_count), count(*) FROM {FILES} JOIN {TABLES} {ON}", False),
        (f"SELECT sum(record_count), sum(schema_id) FROM {FILES} JOIN {TABLES} {ON}", False),
        (f"SELECT f.path, count(*) FROM {FILES} JOIN {TABLES} {ON} GROUP BY 1", False),
    ],
)
def test_other_shapes(lake, sql, query, is_early):
    check(lake, sql, query, is_early)


def test_only_a_total_that_is_asked_for_can_overflow(lake, tmp_path):
    source = lake.copy_catalog(tmp_path)
    with closing(sqlite3.connect(source)) as lite, lite:
        busiest = "SELECT table_id FROM ducklake_data_file GROUP BY 1 ORDER BY count(*) DESC"
        (table,) = lite.execute(busiest).fetchone()
        update = "UPDATE ducklake_data_file SET record_count = ? WHERE table_id = ?"
        lite.execute(update, [2**63 - 1, table])
    total = f"SELECT sum(record_count) FROM {FILES} JOIN {TABLES} {ON}"
    with program.serve(source) as server, server.session() as sql:
        assert sql.refusal(total).code == "OutOfRange"
        assert sql.rows(f"{total} WHERE t.table_id + t.schema_id * 0 <> {table}")[0][0] > 0
