"""Times in files that other programs wrote, and `ducklake_add_data_files` registered."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.served_lake import Lake

MICROS = pa.timestamp("us")
INT96 = {"use_deprecated_int96_timestamps": True}

# Nanoseconds since 1970 reach neither the first nor the last of these.
FAR = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(9999, 12, 31)]
PAIRS = [(time, time) for time in FAR]
NESTINGS = {
    "flat": ("TIMESTAMP", pa.array([*FAR, None], MICROS)),
    "struct": (
        "STRUCT(note VARCHAR, made TIMESTAMP)",
        pa.array([*({"note": "n", "made": time} for time in [*FAR, None]), None]),
    ),
    "list": ("TIMESTAMP[]", pa.array([[*FAR, None], [], None])),
    "map": ("MAP(TIMESTAMP, TIMESTAMP)", pa.array([PAIRS, None], pa.map_(MICROS, MICROS))),
    "deep": ("STRUCT(times TIMESTAMP[])[]", pa.array([[{"times": FAR}, None]])),
}

# The column's type, the file's unit, how many of those make one of the column's, and options.
FINER = {
    "us_in_s": ("TIMESTAMP_S", "us", 10**6, {}),
    "ms_in_s": ("TIMESTAMP_S", "ms", 1000, {}),
    "us_in_ms": ("TIMESTAMP_MS", "us", 1000, {}),
    "ns_in_us": ("TIMESTAMP", "ns", 1000, {}),
    "int96_in_s": ("TIMESTAMP_S", "us", 10**6, INT96),
    "int96_in_ns": ("TIMESTAMP_NS", "ns", 1000, INT96),
}


def register(lake, table, kind, arrays, **options):
    """Makes a table with the one column `v`, and a file for each array."""
    directory = lake.directory / table
    directory.mkdir()
    for number, array in enumerate(arrays):
        pq.write_table(pa.table({"v": array}), directory / f"{number}.parquet", **options)
    lake.run(
        f"CREATE TABLE {table} (v {kind})",
        f"CALL ducklake_add_data_files('lake', '{table}', '{directory}/*.parquet')",
    )


def around_halves(step):
    sizes = [1, step // 2 - 1, step // 2, step - 1, step * 5 // 2, step * 5]
    return [sign * size for size in sizes for sign in (1, -1)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("times"))
    for name, (kind, array) in NESTINGS.items():
        register(lake, f"int96_{name}", kind, [array], **INT96)
    for name, (kind, unit, step, options) in FINER.items():
        # A file for each value, so that each value is a bound.
        arrays = [pa.array([ticks], pa.timestamp(unit)) for ticks in around_halves(step)]
        register(lake, name, kind, arrays, **options)
    nested = pa.array([[{"made": ticks} for ticks in around_halves(1000)]])
    nested = nested.cast(pa.list_(pa.struct({"made": MICROS})))
    register(lake, "nested_ms", "STRUCT(made TIMESTAMP_MS)[]", [nested])
    with lake.serve() as reader:
        yield lake, reader


@pytest.mark.parametrize("name", NESTINGS)
def test_int96_keeps_its_whole_range_at_any_depth(served, name):
    lake, reader = served
    sql = f"SELECT * FROM int96_{name}"
    expected = lake.answer(sql)
    assert "9999-12-31" in str(expected.rows)
    reader.check(sql, expected)


@pytest.mark.parametrize("table", [*FINER, "nested_ms"])
def test_finer_times_are_rounded_as_duckdb_rounds_them(served, table):
    lake, reader = served
    reader.check(f"SELECT * FROM {table}", lake.answer(f"FROM {table}"))


@pytest.mark.parametrize("table", FINER)
def test_a_files_bounds_admit_its_rounded_times(served, table):
    lake, reader = served
    whole = lake.answer(f"FROM {table}")
    for (time,) in whole.rows:
        sql = f"SELECT * FROM {{}} WHERE v = '{time}'"
        reader.check(sql.format(table), whole.select(sql.format("t")))
