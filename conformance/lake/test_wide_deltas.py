"""With `parquet_version = 2`, DuckDB packs a 32-bit column's deltas as 64-bit ones.

The format does not allow that, but DuckDB reads such files, and so must we.
"""

import pyarrow.parquet as pq
import pytest

from harness.served_lake import NO_INLINING, Lake

ROWS, GROUP_ROWS = 2100, 2048  # DuckDB packs 2,048 deltas to a block
SWINGING = "(CASE id % 2 WHEN 0 THEN -2147483648 + id ELSE 2147483647 - id END)::INTEGER"
LARGE = "(4294967295 - id)::UINTEGER"
DATES = (
    "CASE id WHEN 5 THEN DATE 'infinity' WHEN 6 THEN DATE '-infinity'"
    " ELSE DATE '2000-01-01' + id::INTEGER END"
)
VALUES = {
    "swinging": SWINGING,
    "one_fall": "(CASE WHEN id < 2070 THEN 2147483647 - id ELSE -2147483648 + id END)::INTEGER",
    "unsigned": LARGE,
    "unsigned_swinging": f"CASE id % 2 WHEN 0 THEN id::UINTEGER ELSE {LARGE} END",
    "with_nulls": f"CASE WHEN id % 3 > 0 THEN {SWINGING} END",
    "dates": DATES,
    "struct": f"{{note: id::VARCHAR, n: {SWINGING}, few: id::INTEGER % 2, day: {DATES}}}",
    "list": f"CASE id % 5 WHEN 0 THEN NULL WHEN 1 THEN [] ELSE [{LARGE}, NULL, id::UINTEGER] END",
    "map": f"MAP {{{SWINGING}: {LARGE}}}",
    # These are stored in 32 bits too, but cannot lie far enough apart.
    "decimals": "((999999999 - id) * (id % 2 * 2 - 1) * 0.01)::DECIMAL(9, 2)",
    "small": "{signed: (32767 - id * 31)::SMALLINT, unsigned: (65535 - id * 31)::USMALLINT}",
}
# By row group: dictionaries and deltas in turn, and not in step with each other.
MIXED = f"""
    SELECT id,
           CASE id // {GROUP_ROWS} WHEN 1 THEN -7 WHEN 3 THEN NULL ELSE {SWINGING} END AS n,
           CASE id // {GROUP_ROWS} WHEN 0 THEN 4000000000::UINTEGER ELSE {LARGE} END AS u
    FROM range({5 * GROUP_ROWS}) r(id)
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("deltas"), NO_INLINING)
    lake.run("CALL lake.set_option('parquet_version', 2)")
    for name, value in VALUES.items():
        lake.run(f"CREATE TABLE t_{name} AS SELECT id, {value} AS v FROM range({ROWS}) r(id)")
    lake.run(
        f"CREATE TABLE widened AS SELECT {SWINGING} AS n, {LARGE} AS u, {DATES} AS day"
        " FROM range(100) r(id)",
        "ALTER TABLE widened ALTER n TYPE BIGINT",
        "ALTER TABLE widened ALTER u TYPE UBIGINT",
        "ALTER TABLE widened ALTER day TYPE TIMESTAMP",
        f"CALL lake.set_option('parquet_row_group_size', {GROUP_ROWS})",
        f"CREATE TABLE mixed AS {MIXED}",
        "DELETE FROM mixed WHERE id % 1000 = 1",
    )
    with lake.serve() as reader:
        yield lake, reader


def encodings(file, column):
    """One for each row group."""
    footer = pq.read_metadata(file)
    groups = map(footer.row_group, range(footer.num_row_groups))
    return [group.column(column).encodings[0] for group in groups]


@pytest.mark.parametrize("name", VALUES)
def test_values_equal_duckdbs(served, name):
    lake, reader = served
    assert "DELTA" in encodings(lake.files(f"t_{name}")[0], 1)[0]
    reader.check(f"SELECT * FROM t_{name}", lake.answer(f"FROM t_{name}"))


def test_a_column_whose_type_was_widened_since(served):
    lake, reader = served
    reader.check("SELECT * FROM widened", lake.answer("FROM widened"))


@pytest.mark.parametrize(
    "condition",
    ["true", "n = -7", "n < -2147480000", "n IS NULL", "u = 4000000000", "u > 4294963000"]
    + [f"id >= {4 * GROUP_ROWS}"],
)
def test_row_groups_with_other_encodings_and_deletes(served, condition):
    lake, reader = served
    (file,) = lake.files("mixed")
    assert encodings(file, 1)[:2] == ["DELTA_BINARY_PACKED", "RLE_DICTIONARY"]
    assert encodings(file, 2)[:2] == ["RLE_DICTIONARY", "DELTA_BINARY_PACKED"]
    sql = f"SELECT * FROM mixed WHERE {condition}"
    expected = lake.answer(sql)
    assert expected.rows
    reader.check(sql, expected)


def test_deltas_that_wrap_as_the_format_asks(tmp_path):
    """Summed in 64 bits, these give other numbers."""
    lake, file = Lake(tmp_path), tmp_path / "wrapped.parquet"
    query = f"SELECT {SWINGING} AS n, {LARGE} AS u FROM range({ROWS}) r(id)"
    rows = lake.con.sql(query).to_arrow_table()
    pq.write_table(rows, file, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
    lake.run(
        "CREATE TABLE t (n INTEGER, u UINTEGER)",
        f"CALL ducklake_add_data_files('lake', 't', '{file}')",
    )
    with lake.serve() as reader:
        reader.check("SELECT * FROM t", lake.answer(query))
