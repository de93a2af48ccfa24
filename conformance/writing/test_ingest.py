"""ADBC's bulk ingest: its modes, Arrow's types, large batches, and uploads that do not finish."""

import datetime as dt
from decimal import Decimal
from threading import Event

import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions

from harness.adbc import FAILURES, Session
from harness.observe import eventually

from .loading import (
    agreed,
    failing,
    ingest,
    new_name,
    noise,
    numbers,
    one_snapshot,
    stream,
    table_names,
    unchanged,
)
from .targets import writable

MOMENT = dt.datetime(2026, 1, 31, 12, 34, 56)
ZONED = MOMENT.replace(tzinfo=dt.UTC)
POINT = pa.struct([("x", pa.uint8()), ("tag", pa.string_view())])
# A value, the Arrow type that it is sent in, and the type of the column that this makes.
TYPES = {
    "text_view": ("longer than twelve bytes, 湖", pa.string_view(), "VARCHAR"),
    "large_text": ("it's", pa.large_string(), "VARCHAR"),
    "blob_view": (b"\x00\xff" * 9, pa.binary_view(), "BLOB"),
    "large_blob": (b"", pa.large_binary(), "BLOB"),
    "fixed_blob": (b"abc", pa.binary(3), "BLOB"),
    "coded": ("red", pa.dictionary(pa.int8(), pa.string()), "VARCHAR"),
    "coded_number": (7, pa.dictionary(pa.int32(), pa.int64()), "BIGINT"),
    "u8": (255, pa.uint8(), "UTINYINT"),
    "u16": (65535, pa.uint16(), "USMALLINT"),
    "u32": (2**32 - 1, pa.uint32(), "UINTEGER"),
    "u64": (2**64 - 1, pa.uint64(), "UBIGINT"),
    "i8": (-128, pa.int8(), "TINYINT"),
    "f32": (1.5, pa.float32(), "FLOAT"),
    "flag": (True, pa.bool_(), "BOOLEAN"),
    "money": (Decimal("-1.50"), pa.decimal128(38, 2), "DECIMAL(38,2)"),
    "small_money": (Decimal("1.5"), pa.decimal32(4, 1), "DECIMAL(4,1)"),
    "seconds": (MOMENT, pa.timestamp("s"), "TIMESTAMP_S"),
    "millis": (MOMENT, pa.timestamp("ms"), "TIMESTAMP_MS"),
    "nanos": (MOMENT, pa.timestamp("ns"), "TIMESTAMP_NS"),
    "zoned": (ZONED, pa.timestamp("s", "Asia/Tokyo"), "TIMESTAMP WITH TIME ZONE"),
    "day": (MOMENT.date(), pa.date64(), "DATE"),
    "clock": (MOMENT.time(), pa.time32("s"), "TIME"),
    "items": ([1, None], pa.large_list(pa.int32()), "INTEGER[]"),
    "pair": ([1.0, 2.0], pa.list_(pa.float64(), 2), "DOUBLE[]"),
    "points": (
        [{"x": 200, "tag": "a'b"}, None],
        pa.list_(POINT),
        "STRUCT(x UTINYINT, tag VARCHAR)[]",
    ),
    "nothing": (None, pa.null(), "INTEGER"),
}


@pytest.fixture(scope="module")
def owned(tmp_path_factory):
    """For what does not depend on the target."""
    with writable("owned", tmp_path_factory.mktemp("ingest"), "--max-batch-size", "24MiB") as made:
        yield made


@pytest.mark.parametrize("size", [3, 300], ids=["inlined", "files"])
def test_each_mode_makes_one_snapshot(lake, size):
    first, second, third = new_name(), new_name(), new_name()
    for table, mode, start, kept in [
        (first, "create", 0, 0),
        (first, "append", 1, 0),
        (first, "create_append", 2, 0),
        (first, "replace", 3, 3),
        (second, "create_append", 0, 0),
        (third, "replace", 0, 0),
    ]:
        with one_snapshot(lake):
            assert ingest(lake.sql, table, numbers(start * size, (start + 1) * size), mode) == size
        assert lake.sql.values(f"FROM {table}") == list(range(kept * size, (start + 1) * size))
    with unchanged(lake), failing("AlreadyExists", naming=first):
        ingest(lake.sql, first, numbers(0, size), "create")
    with unchanged(lake), failing("NotFound", naming="absent"):
        ingest(lake.sql, "absent", numbers(0, size), "append")
    totals = agreed(lake, f"SELECT count(*), min(n), max(n) FROM {first}")
    assert totals == [(size, 3 * size, 4 * size - 1)]


@pytest.mark.parametrize("copies", [1, 20], ids=["inlined", "files"])
def test_arrow_types_arrive_whole(lake, copies):
    table = new_name()
    sent = {name: pa.array([own, None] * copies, kind) for name, (own, kind, _) in TYPES.items()}
    sent["counts"] = pa.array([[("k", 1)], None] * copies, pa.map_(pa.string(), pa.int8()))
    ingest(lake.sql, table, pa.table(sent))
    ingest(lake.sql, table, pa.table(sent), "append")
    query = f"SELECT * EXCLUDE (counts), counts['k'] FROM {table} ORDER BY u8 NULLS LAST"
    full = (*(own for own, _, _ in TYPES.values()), 1)
    assert agreed(lake, query) == [full] * 2 * copies + [(None,) * len(full)] * 2 * copies
    with lake.duckdb() as con:
        made = [row[1] for row in con.execute(f"DESCRIBE {table}").fetchall()]
    assert made == [*(kind for _, _, kind in TYPES.values()), "MAP(VARCHAR, TINYINT)"]


def test_each_batch_may_bring_another_dictionary(owned):
    table = new_name()
    parts = [pa.table({"c": pa.array([word] * 20).dictionary_encode()}) for word in "abc"]
    ingest(owned.sql, table, stream(parts[0].schema, parts))
    assert owned.sql.values(f"FROM {table}") == sorted("abc" * 20)


def test_names_are_literal(owned):
    name, column = 'a.b"; DROP TABLE c --', 'Odd "one"'
    owned.execute('CREATE SCHEMA "Other one"')
    place = {"catalog_name": "lake", "db_schema_name": "Other one"}
    ingest(owned.sql, name, numbers(0, 20).rename_columns([column]), **place)
    query = 'SELECT max("Odd ""one""") FROM "Other one"."a.b""; DROP TABLE c --"'
    assert agreed(owned, query) == [(19,)]
    for absent in ("catalog_name", "db_schema_name"):
        with unchanged(owned), failing("NotFound", naming="absent"):
            ingest(owned.sql, "t", numbers(0, 20), **{absent: "absent"})


def test_an_append_goes_by_name_and_fills_in_defaults(owned):
    table = new_name()
    owned.execute(f"CREATE TABLE {table} (a SMALLINT, b VARCHAR DEFAULT 'none', c DOUBLE)")
    ingest(owned.sql, table, pa.table({"C": [1], "a": pa.nulls(1)}), "append")
    assert owned.sql.rows(f"FROM {table}") == [(None, "none", 1.0)]
    with unchanged(owned), failing("AlreadyExists", naming="extra"):
        ingest(owned.sql, table, pa.table({"a": [1], "extra": [2]}), "append")


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("SMALLINT", pa.array([1]), pa.array([40_000])),
        ("UINTEGER", pa.array([1]), pa.array([-1])),
        ("BIGINT NOT NULL", pa.array([1]), pa.array([None], pa.int64())),
        ("DATE", pa.array(["2026-01-01"]), pa.array(["soon"])),
        ("TIMESTAMP", pa.array([1000], pa.timestamp("ns")), pa.array([1], pa.timestamp("ns"))),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_a_bad_value_in_the_last_batch_changes_nothing(owned, column, good, bad):
    table = new_name()
    owned.execute(f"CREATE TABLE {table} (v {column})")
    parts = [pa.table({"v": own}) for own in (pa.repeat(good[0], 200_000), bad)]
    with unchanged(owned), failing("OutOfRange", "InvalidArgument"):
        ingest(owned.sql, table, stream(parts[0].schema, parts), "append")


def test_a_batch_of_no_rows_makes_the_table_and_appends_nothing(owned):
    table, empty = new_name(), pa.record_batch({"n": pa.array([], pa.int64())})
    assert ingest(owned.sql, table, empty) == 0
    with unchanged(owned):
        assert ingest(owned.sql, table, empty, "append") == 0
    assert agreed(owned, f"SELECT count(n) FROM {table}") == [(0,)]


def test_a_batch_may_be_as_large_as_max_batch_size(owned):
    table, rows = new_name(), noise(17)
    # The driver's own limit is 16 MiB.
    settings = {DatabaseOptions.WITH_MAX_MSG_SIZE.value: str(64 << 20)}
    with owned.server.connect(db_kwargs=settings, autocommit=True) as connection:
        own = Session(owned.server, connection)
        # The bound is on a batch, and not on the load.
        assert ingest(own, table, stream(rows.schema, [rows, rows])) == 2 * len(rows)
        with unchanged(owned), failing("OutOfRange", "ResourceExhausted", naming="max-batch-size"):
            ingest(own, table, noise(25), "append")
    assert owned.value(f"SELECT sum(octet_length(b)) FROM {table}") == 34 << 20


@pytest.mark.parametrize("mode", ["create", "append", "replace"])
@pytest.mark.parametrize("is_large", [False, True], ids=["small", "with_files"])
def test_an_upload_whose_source_fails_commits_nothing(owned, mode, is_large):
    table, part = new_name(), noise(1) if is_large else pa.table({"b": [b"x"] * 20})
    if mode != "create":
        ingest(owned.sql, table, part.slice(0, 1))
    # A file appears only once each encoder has a row group.
    for option in ("target_file_size", "parquet_row_group_size_bytes"):
        owned.execute(f"CALL lake.set_option('{option}', '1MB')")
    head, files, has_failed = owned.head(), owned.files(), Event()

    def parts():
        yield part
        if is_large:
            for _ in range(200):
                if owned.files() - files:
                    break
                yield part
            eventually(lambda: owned.files() - files, "a file of the upload")
        has_failed.set()
        raise ValueError("the source has failed")

    with owned.server.session() as session, pytest.raises((*FAILURES, ValueError)):
        ingest(session, table, stream(part.schema, parts()), mode)
    assert has_failed.is_set()
    running = "SELECT count(*) FROM ducklake.queries WHERE state = 'running' AND sql LIKE '-- %'"
    eventually(lambda: owned.value(running) == 0 and owned.files() == files, "the upload's end")
    # Commits go in order, so this one comes after any that the upload made.
    owned.execute(f"CREATE TABLE {new_name()} (n INTEGER)")
    assert owned.head() == head + 1
    assert (table in table_names(owned.sql)) == (mode != "create")
