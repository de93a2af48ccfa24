"""What the `key=value` directories of a registered file put in its rows, and let a filter skip."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.adbc import FAILURES
from harness.duck import quote
from harness.served_lake import Lake, metric

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
NULLS = ["NULL", "null", "__HIVE_DEFAULT_PARTITION__", ""]
NOON = "2024-02-29T12:00:00"
# Spellings that programs write.
COMMON = {
    "BOOLEAN": ["True", "FALSE", "t", "0", *NULLS],
    "INTEGER": ["1.0", "007", "-3", "+5", "2.5", "-2.5", "1e3", *NULLS],
    "UBIGINT": ["1.0", "18446744073709551615"],
    "DECIMAL(6, 2)": ["1", "1.005", "-1.005", "1E+2"],
    "DOUBLE": ["1", "1.0E10", "NaN", "-Infinity"],
    "DATE": ["2024-2-9", "2024-02-28%2000%3A00%3A00", "2024-02-29T23:00:00-05", *NULLS],
    "TIME": ["12%3A30", "12:00:00+02"],
    "TIMESTAMP": ["2024-02-29", f"{NOON}+02:00", f"{NOON}.5Z", "2024-02-29%2013%3A00%3A00%2B0530"],
    "TIMESTAMP_S": [f"{NOON}.5", "1969-12-31T23:59:58.5", f"{NOON}+02"],
    "TIMESTAMP_MS": [f"{NOON}.0005", f"{NOON}+02"],
    "TIMESTAMP_NS": [f"{NOON}.123456789", f"{NOON}+02"],
    "TIMESTAMPTZ": [NOON, f"{NOON}+02:00", f"{NOON}-0530"],
    "UUID": [UUID.upper(), UUID.replace("-", ""), f"%7B{UUID}%7D"],
    "VARCHAR": ["a+b", "a%20b", "a%2Fb%3Dc", "%C3%A4", "100%", "%zz", "%2541", "%4EULL", *NULLS],
    "BLOB": ["a%5Cx00b", ""],
}
# Spellings that only DuckDB's casts are likely to know.
RARE = {
    "BOOLEAN": ["yes", "N"],
    "BIGINT": ["0x1F", "0b101", "1_000", "%205%20", ".5"],
    "DATE": ["2024%2F02%2F29", "epoch", "inf", "-0044-03-15"],
    "TIMESTAMPTZ": ["2024-02-29%2012:00:00%20Europe%2FParis"],
    "INTERVAL": ["90%20minutes", "1%20week"],
}

ID = {"id": [1]}
ENTRIES = pa.array([[("x", {"a": 1})]], pa.map_(pa.string(), pa.struct({"a": pa.int64()})))
# The table's columns, the file's directory, and its contents.
LAYOUTS = {
    "first_key_wins": ("id BIGINT, k INTEGER", "k=1/k=2", ID),
    "keys_keep_their_case": ("id BIGINT, k VARCHAR", "K=first/k=own/K=last", ID),
    "keys_are_not_decoded": ('id BIGINT, "a b" VARCHAR', "a%20b=first/a b=own/a%20b=last", ID),
    "odd_segments_are_no_keys": ("id BIGINT, k VARCHAR", "k=a=b/k=a?b/k=own/k=c=d", ID),
    "path_overrides_file": ("id BIGINT, k BIGINT", "k=1", ID | {"k": [9]}),
    "field_not_in_file": ("s STRUCT(a BIGINT, k INTEGER)", "k=4.0", {"s": [{"a": 1}, None]}),
    "field_also_in_file": ("k INTEGER, s STRUCT(k BIGINT)", "k=4", {"s": [{"k": 9}, None]}),
    "field_in_list": ("l STRUCT(a BIGINT, k INTEGER)[]", "k=4", {"l": [[{"a": 1}, None], []]}),
    "field_in_map": ("m MAP(VARCHAR, STRUCT(a BIGINT, k INTEGER))", "k=4", {"m": ENTRIES}),
    "value_of_map": (
        "m MAP(VARCHAR, BIGINT)",
        "value=4",
        {"m": pa.array([[("x", 1)]], pa.map_(pa.string(), pa.int64()))},
    ),
}

# The type at registration, today's type, and the text.
WIDENED = [
    ("DATE", "TIMESTAMP", NOON),
    ("TIMESTAMP", "TIMESTAMPTZ", f"{NOON}+02"),
    ("DECIMAL(6, 1)", "DECIMAL(9, 3)", "1.25"),
    ("INTEGER", "DOUBLE", "1.5"),
]

# DuckLake stores all of a column's partition values under the last of its keys.
BY_TIME = {
    "month_year": ("month(ts), year(ts)", "month=3/year=2024"),
    "year_month": ("year(ts), month(ts)", "year=2024/month=3"),
    "hour_day_year": ("hour(ts), day(ts), year(ts)", "hour=7/day=5/year=2024"),
    "wrong_year": ("year(ts)", "year=2020"),  # nothing holds the rows to their path
}
BY_BUCKET = {"bucket_last": "k, bucket(4, k)", "bucket_first": "bucket(4, k), k"}


def register(lake, table, columns, files, keys="", **options):
    """Makes a table of `files`, which gives the contents of the one file in each directory."""
    paths = [lake.directory / table / directory / "part.parquet" for directory in files]
    for path, contents in zip(paths, files.values(), strict=True):
        path.parent.mkdir(parents=True)
        pq.write_table(pa.table(contents), path, **options)
    listed = ", ".join(map(quote, paths))
    lake.run(
        f"CREATE TABLE {table} ({columns})",
        *([f"ALTER TABLE {table} SET PARTITIONED BY ({keys})"] if keys else []),
        f"CALL ducklake_add_data_files('lake', '{table}', [{listed}], hive_partitioning => true)",
    )


def table_of(group, kind):
    return f"{group}_{kind.partition('(')[0].lower()}"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("hive"))
    for group, spellings in (("common", COMMON), ("rare", RARE)):
        for kind, texts in spellings.items():
            files = {f"{id}/k={text}": {"id": [id]} for id, text in enumerate(texts)}
            register(lake, table_of(group, kind), f"id BIGINT, k {kind}", files)
    for name, (columns, directory, contents) in LAYOUTS.items():
        register(lake, name, columns, {directory: contents})
    for number, (old, new, text) in enumerate(WIDENED):
        register(lake, f"widened_{number}", f"id BIGINT, k {old}", {f"k={text}": ID})
        lake.run(f"ALTER TABLE widened_{number} ALTER k TYPE {new}")

    # Only a file without statistics is judged by its year.
    march = {"ts": [datetime(2024, 3, 5, 7)]}
    for name, (keys, directory) in BY_TIME.items():
        register(lake, name, "ts TIMESTAMP", {directory: march}, keys, write_statistics=False)
    flags = {f"k={text}": {"id": [id]} for id, text in enumerate(["True", "False", "NULL"])}
    register(lake, "by_flag", "id BIGINT, k BOOLEAN", flags, "k")

    lake.run(
        "CREATE TABLE own (id BIGINT, k INTEGER)",
        "ALTER TABLE own SET PARTITIONED BY (bucket(4, k))",
        "INSERT INTO own SELECT range, 7 FROM range(20)",
    )
    bucket = lake.files("own")[0].parent.name
    files = {f"{id}/k=7/{bucket}": {"id": [id]} for id in range(2)}
    for name, keys in BY_BUCKET.items():
        register(lake, name, "id BIGINT, k INTEGER", files, keys)
    with lake.serve() as reader:
        yield lake, reader


@pytest.mark.parametrize("kind", COMMON)
def test_a_value_is_what_duckdb_casts_it_to(served, kind):
    lake, reader = served
    table = table_of("common", kind)
    whole = lake.answer(f"FROM {table}")
    reader.check(f"SELECT * FROM {table}", whole)
    # A blob's text has escapes that only DuckDB reads.
    for text in {text for _, text in whole.rows if kind != "BLOB" or text is None}:
        literal = text if kind == "BOOLEAN" else quote(text)
        condition = "k IS NULL" if text is None else f"k = {literal}"
        sql = f"SELECT * FROM {{}} WHERE {condition}"
        reader.check(sql.format(table), whole.select(sql.format("t")))


@pytest.mark.parametrize("number", range(len(WIDENED)))
def test_a_value_is_cast_to_the_type_that_its_column_has_now(served, number):
    lake, reader = served
    reader.check(f"SELECT * FROM widened_{number}", lake.answer(f"FROM widened_{number}"))


@pytest.mark.parametrize("kind", RARE)
def test_a_rare_spelling_is_read_as_duckdb_reads_it_or_refused(served, kind):
    lake, reader = served
    for id in range(len(RARE[kind])):
        sql = f"SELECT * FROM {table_of('rare', kind)} WHERE id = {id}"
        try:
            reader.check(sql, lake.answer(sql))
        except FAILURES as error:
            assert "part.parquet" in str(error)


@pytest.mark.parametrize("table", LAYOUTS)
def test_a_key_fills_the_columns_and_fields_that_it_does_in_duckdb(served, table):
    lake, reader = served
    reader.check(f"SELECT * FROM {table}", lake.answer(f"FROM {table}"))


@pytest.mark.parametrize("table", BY_TIME)
def test_a_partition_value_does_not_hide_a_time(served, table):
    lake, reader = served
    for condition in ("ts >= '2024-01-01'", "ts < '2025-01-01'", "ts = '2024-03-05 07:00:00'"):
        sql = f"SELECT * FROM {table} WHERE {condition}"
        expected = lake.answer(sql)
        assert expected.rows
        reader.check(sql, expected)


@pytest.mark.parametrize("table", BY_BUCKET)
def test_a_value_is_not_taken_for_its_bucket(served, table):
    assert served[1].values(f"SELECT id FROM {table} WHERE k = 7") == [0, 1]


# DataFusion judges a bare flag by its bounds alone, so it also opens the file of NULLs.
@pytest.mark.parametrize(
    ("condition", "id", "opened"), [("k", 0, 2), ("NOT k", 1, 2), ("k IS NULL", 2, 1)]
)
def test_a_filter_skips_the_files_of_other_values(served, condition, id, opened):
    sql = f"SELECT id FROM by_flag WHERE {condition}"
    assert served[1].values(sql) == [id]
    assert metric(served[1].plan(sql), "files_opened") == opened
