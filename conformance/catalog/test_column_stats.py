"""column_stats gives bounds in the column's own type, and keeps its five states apart."""

from decimal import Decimal

import pytest

from harness import duck, program
from harness.adbc import rows_of

from . import lakes

# A file's state, and the edit to its price statistics that brings it about. File N holds the ids
# 10N to 10N + 9, and each price is its id plus a half. File 1 has only NULL prices.
STATS = "ducklake_file_column_stats"
DUPLICATE = f"""
    INSERT INTO {STATS} SELECT data_file_id, table_id, column_id, column_size_bytes, value_count,
    null_count, {{}}, contains_nan, extra_stats FROM {STATS}
"""
FILES = [
    ("value", None),
    ("null", None),
    ("missing", f"DELETE FROM {STATS}"),
    ("type_error", f"UPDATE {STATS} SET min_value = 'cheap', max_value = '1.00'"),
    ("conflict", DUPLICATE.format("'900.00', '999.00'")),
    ("value", DUPLICATE.format("min_value, max_value")),
]
TYPED = {
    "tiny": "(range - 15)::TINYINT",
    "big": "9223372036854775807 - range",
    "ratio": "range / 8 - 2",
    "price": "(range * -1.25)::DECIMAL(20, 4)",
    "name": "'é ' || range",
    "day": "DATE '1969-12-20' + range::INTEGER",
    "moment": "TIMESTAMP '2026-01-01 00:00:00.000001' + to_hours(range)",
    "instant": "TIMESTAMPTZ '2026-01-01 00:00:00+02' + to_hours(range)",
    "flag": "range > 12",
    "sparse": "nullif(range % 3, 0)",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("statistics")
    with duck.sqlite_lake(directory, "DATA_INLINING_ROW_LIMIT 0") as con:
        con.execute("CREATE SCHEMA sales; CREATE TABLE sales.items (id INT, price DECIMAL(10, 2))")
        for file, (state, _) in enumerate(FILES):
            price = "NULL" if state == "null" else "range + 0.5"
            ids = f"range({10 * file}, {10 * file + 10})"
            con.execute(f"INSERT INTO sales.items SELECT range, {price} FROM {ids}")
        select = "SELECT " + ", ".join(f'{value} AS "{name}"' for name, value in TYPED.items())
        con.execute(f"CREATE TABLE typed AS {select} FROM range(10)")
        con.execute(f"INSERT INTO typed {select} FROM range(10, 30)")
    for file, (_, statement) in enumerate(FILES):
        if statement:
            lakes.edit(directory, f"{statement} WHERE data_file_id = ? AND column_id = 2", file)
    return directory


@pytest.fixture(scope="module")
def server(directory):
    program.run("import", directory / "lake.sqlite", directory / "catalog")
    with program.serve(directory / "catalog") as running:
        yield running


def test_each_file_has_its_state(sql):
    query = "SELECT * FROM column_stats('sales.items', 'price') ORDER BY data_file_id"
    rows = sql.query(query).to_pylist()
    assert [(row["data_file_id"], row["state"]) for row in rows] == [
        (file, state) for file, (state, _) in enumerate(FILES)
    ]
    assert [(row["min_value"], row["max_value"]) for row in rows] == [
        (Decimal("0.50"), Decimal("9.50")),
        *[(None, None)] * 4,
        (Decimal("50.50"), Decimal("59.50")),
    ]
    assert [row["null_count"] for row in rows[:3]] == [0, 10, None]
    assert [sorted(row["alternatives"] or []) for row in rows] == [
        *[[]] * 3,
        ["1.00", "cheap"],
        ["40.50", "49.50", "900.00", "999.00"],
        [],
    ]


def test_damage_to_one_column_leaves_the_next_alone(sql):
    query = "SELECT state, min_value FROM column_stats('sales.items', 'id') ORDER BY 2"
    assert sql.rows(query) == [("value", 10 * file) for file in range(len(FILES))]


@pytest.mark.parametrize("row_id", [5, 25, 35, 45, 55])
def test_no_state_hides_a_matching_row(sql, row_id):
    assert sql.rows(f"SELECT id FROM sales.items WHERE price = {row_id}.5") == [(row_id,)]


@pytest.mark.parametrize("column", TYPED)
def test_bounds_are_those_of_the_files_rows(directory, sql, column):
    with lakes.duckdb_at(directory) as con:
        expected = con.execute(
            f"""SELECT filename, min("{column}"), max("{column}"), count(*) - count("{column}")
                FROM typed GROUP BY filename"""
        ).fetchall()
    table = sql.query(
        f"SELECT path, min_value, max_value, null_count FROM column_stats('typed', '{column}')"
    )
    assert lakes.bag(rows_of(table)) == lakes.bag(expected)
    own_type = sql.query(f'SELECT "{column}" FROM typed LIMIT 1').schema.types[0]
    assert table.schema.types[1:3] == [own_type, own_type]


def test_only_files_of_the_sessions_snapshot_are_listed(directory, server):
    added = "SELECT begin_snapshot FROM ducklake_data_file WHERE data_file_id = 1"
    [(snapshot,)] = lakes.edit(directory, added)
    with server.session(snapshot) as sql:
        files = sql.rows("SELECT data_file_id FROM column_stats('SALES.Items', 'Price') ORDER BY 1")
    assert files == [(0,), (1,)]


@pytest.mark.parametrize("arguments", ["'sales.absent', 'price'", "'sales.items', 'absent'"])
def test_an_unknown_name_is_named(sql, arguments):
    refusal = sql.refusal(f"SELECT * FROM column_stats({arguments})")
    assert refusal.code in ("NotFound", "InvalidArgument")
    assert "absent" in refusal.message
