"""The real ADBC driver with its default settings, and pandas and Polars on top of it."""

import datetime as dt
import warnings
from decimal import Decimal

import adbc_driver_manager as adbc
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from harness import seed

COUNT = "SELECT count(*) FROM orders"

WIRE = {
    "flag": (pa.bool_(), True),
    "i8": (pa.int8(), -128),
    "i16": (pa.int16(), -32768),
    "i32": (pa.int32(), -(2**31)),
    "i64": (pa.int64(), 2**53 + 1),
    "u8": (pa.int16(), 200),
    "u16": (pa.int32(), 2**16 - 1),
    "u32": (pa.int64(), 2**32 - 1),
    "u64": (pa.decimal128(20, 0), Decimal(2**64 - 1)),
    "f32": (pa.float32(), 1.5),
    "f64": (pa.float64(), -0.25),
    "money": (pa.decimal128(9, 2), Decimal("1234567.89")),
    "words": (pa.utf8(), "naïve 湖"),
    "raw": (pa.binary(), b"\x00\xff"),
    "uid": (pa.utf8(), "550e8400-e29b-41d4-a716-446655440000"),
    "doc": (pa.utf8(), "[1,2]"),
    "born": (pa.date32(), dt.date(2026, 1, 31)),
    "clock": (pa.time64("us"), dt.time(12, 34, 56, 789000)),
    "moment": (pa.timestamp("us"), dt.datetime(2026, 1, 31, 12, 34, 56, 7)),
    "zoned": (pa.timestamp("us", "UTC"), dt.datetime(2026, 1, 31, 10, tzinfo=dt.UTC)),
    "span": (pa.month_day_nano_interval(), pa.MonthDayNano([1, 2, 3 * 10**9])),
    "tags": (pa.list_(pa.utf8()), ["a", None]),
    "spot": (pa.struct({"x": pa.int32(), "label": pa.utf8()}), {"x": 1, "label": "here"}),
    "counts": (pa.map_(pa.utf8(), pa.int32()), [("k", 1)]),
}


def rows(cursor, sql, parameters=None):
    cursor.execute(sql, parameters)
    return cursor.fetchall()


def test_the_default_connection_has_transactions_and_gives_no_warning(target):
    with warnings.catch_warnings():
        warnings.simplefilter("error", Warning)
        warnings.simplefilter("ignore", ResourceWarning)
        with target.connect() as connection, connection.cursor() as cursor:
            # The cursor keeps its handle, which was made in the transaction before.
            for end in (connection.commit, connection.rollback, connection.commit):
                assert rows(cursor, COUNT) == [(seed.ORDERS,)]
                end()


@pytest.mark.parametrize("column", seed.KINDS)
def test_each_type_arrives_plain_and_unchanged(cursor, column):
    kind, value = WIRE[column]
    cursor.execute(f"SELECT {column} FROM kinds ORDER BY id")
    result = cursor.fetch_arrow_table().column(0)
    assert (result.type, result.to_pylist()) == (kind, [value, None])


def test_get_info_names_the_server(connection):
    info = connection.adbc_get_info()
    assert info["vendor_name"].lower() == "lakeflight"
    assert info["vendor_version"]


def test_get_objects_reaches_down_to_columns(connection):
    (catalog,) = connection.adbc_get_objects(depth="all").read_all().to_pylist()
    schemas = {s["db_schema_name"]: s["db_schema_tables"] for s in catalog["catalog_db_schemas"]}
    tables = {table["table_name"]: table for table in schemas["main"]}
    columns = tables["orders"]["table_columns"]
    assert catalog["catalog_name"] == "lake"
    assert set(schemas) == {"main", "sales", "ducklake", "information_schema"}
    assert [tables[name]["table_type"] for name in ("orders", "late_orders")] == ["TABLE", "VIEW"]
    assert [column["column_name"] for column in columns] == ["id", "customer", "amount", "placed"]
    assert all(column["xdbc_type_name"] for column in columns)


@pytest.mark.parametrize(
    ("schema", "table", "columns"),
    [
        ("main", "a_b", ["with_underscore"]),
        (None, "a1b", ["with_digit"]),
        ("sales", "orders", ["ticket"]),
    ],
)
def test_get_table_schema_finds_the_named_table(connection, schema, table, columns):
    assert connection.adbc_get_table_schema(table, db_schema_filter=schema).names == columns


def test_the_current_schema_can_be_read_and_set(connection, cursor):
    assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == ("lake", "main")
    connection.adbc_current_db_schema = "sales"
    assert connection.adbc_current_db_schema == "sales"
    assert rows(cursor, "SELECT * FROM orders") == [(7,)]


def test_the_current_schema_can_come_from_a_header(target):
    header = {"adbc.flight.sql.rpc.call_header.schema": "sales"}
    with target.connect(conn_kwargs=header) as connection, connection.cursor() as cursor:
        assert rows(cursor, "SELECT * FROM orders") == [(7,)]


def test_a_setting_holds_without_cookies_and_for_one_connection_only(target, cursor):
    cursor.execute(f"SET snapshot = {seed.EARLY}")
    with target.connect() as other, other.cursor() as elsewhere:
        assert rows(elsewhere, COUNT) == [(seed.ORDERS,)]
    assert rows(cursor, COUNT) == [(seed.EARLY_ORDERS,)]


@pytest.mark.parametrize(
    ("where", "values", "count"),
    [
        ("id < ?", (5,), 5),
        ("id < $2 AND customer = $1", ("c3", 100), 10),
        ("amount = ?", (Decimal("2.50"),), 1),
        ("placed = ? AND id < 56", (dt.date(2026, 1, 2),), 2),
        ("customer = ?", (None,), 0),
    ],
)
def test_python_values_bind(cursor, where, values, count):
    assert rows(cursor, f"{COUNT} WHERE {where}", values) == [(count,)]


def test_a_statement_runs_again_with_new_values(cursor):
    assert [rows(cursor, f"{COUNT} WHERE id < ?", (n,)) for n in (3, 8)] == [[(3,)], [(8,)]]


def test_execute_schema_does_not_run_the_query(cursor):
    assert cursor.adbc_execute_schema(seed.SLOW) == pa.schema({"slow": pa.int64()})


def test_a_result_with_skewed_rows_fits_the_drivers_message_limit(cursor):
    sizes = [len(payload) for (payload,) in rows(cursor, "SELECT payload FROM skewed ORDER BY id")]
    assert sizes == [2**20] * seed.LARGE_ROWS + [1] * (4000 - seed.LARGE_ROWS)


@pytest.mark.parametrize(
    "write",
    [
        lambda cursor: cursor.execute("DELETE FROM orders"),
        lambda cursor: cursor.executescript("DROP TABLE orders"),
        lambda cursor: cursor.executemany("INSERT INTO a1b VALUES (?)", [(1,), (2,)]),
        lambda cursor: cursor.adbc_ingest("fresh", pa.table({"a": [1]})),
    ],
    ids=["execute", "executescript", "executemany", "ingest"],
)
def test_a_write_is_refused_and_the_connection_goes_on(cursor, write):
    with pytest.raises(adbc.Error, match="read-only"):
        write(cursor)
    assert rows(cursor, COUNT) == [(seed.ORDERS,)]


def test_pandas_reads_a_query_and_a_table(connection):
    frame = pd.read_sql("SELECT customer, count(*) AS n FROM orders GROUP BY 1", connection)
    assert dict(zip(frame.customer, frame.n, strict=True)) == {f"c{i}": 150 for i in range(10)}
    assert sorted(pd.read_sql_table("orders", connection)["id"]) == list(range(seed.ORDERS))


def test_polars_reads_a_query_with_its_types(connection):
    sql = "SELECT i64, u64, money, words, zoned, tags, spot FROM kinds ORDER BY id"
    frame = pl.read_database(sql, connection)
    assert frame.row(0) == tuple(WIRE[column][1] for column in frame.columns)
    assert frame.row(1) == (None,) * 7
