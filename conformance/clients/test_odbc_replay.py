"""Replays of the calls that the Arrow ODBC driver makes. The driver itself is not run."""

import pyarrow as pa
import pytest

from harness import ipc, seed
from harness.messages import pb


def execute(client, sql):
    """SQLPrepare and SQLExecute: always on the query path, whatever `is_update` says."""
    prepared = client.prepare(sql)
    assert prepared.dataset_schema, "the driver crashes if there is no schema"
    result = client.execute(prepared.handle)
    assert result.schema == ipc.schema(prepared.dataset_schema)
    client.release(prepared.handle)
    return ipc.rows(result)


def test_replay_of_sql_get_info(client):
    info = dict(client.rows(pb.CommandGetSqlInfo()))
    assert [id_ for id_ in (0, 1, 3, *range(500, 577)) if info.get(id_) is None] == []
    assert info[531], "the driver hides catalogs if they have no term"


def test_replay_of_sql_get_type_info(client):
    codes = set(client.run(pb.CommandGetXdbcTypeInfo())["data_type"].to_pylist())
    # BIGINT, BINARY, DECIMAL, INTEGER, FLOAT, DOUBLE, VARCHAR, DATE and TIMESTAMP.
    assert {-5, -2, 3, 4, 6, 8, 12, 91, 93} <= codes
    assert 0 not in codes, "to ODBC, 0 means all types"


def test_replay_of_sql_tables_and_sql_columns_with_a_percent_catalog(client):
    assert ("lake", "main") in client.rows(pb.CommandGetDbSchemas(catalog="%", schema="%"))
    tables = pb.CommandGetTables(catalog="%", table="items", table_types=["TABLE", "VIEW"])
    assert client.rows(tables) == [("lake", "sales", "items", "TABLE")]

    columns = pb.CommandGetTables(catalog="%", schema="main", table="kinds", include_schema=True)
    (listed,) = client.rows(columns)
    money = ipc.schema(listed[4]).field("money").metadata
    assert (money[b"ARROW:FLIGHT:SQL:PRECISION"], money[b"ARROW:FLIGHT:SQL:SCALE"]) == (b"9", b"2")


def test_replay_of_sql_exec_direct_with_a_three_part_name(client):
    sql = 'SELECT "customer", "id" FROM "lake"."main"."orders" WHERE "id" = 42'
    assert client.rows(sql) == [("c2", 42)]


def test_replay_of_sql_prepare_then_sql_execute_twice_with_no_binding(client):
    prepared = client.prepare("SELECT customer FROM orders WHERE id = 42")
    assert ipc.schema(prepared.dataset_schema) == pa.schema({"customer": pa.utf8()})
    for _ in range(2):
        assert ipc.rows(client.execute(prepared.handle)) == [("c2",)]
    client.release(prepared.handle)


@pytest.mark.parametrize(
    ("sql", "count"),
    [("USE sales", 1), (f"SET snapshot = {seed.EARLY}", seed.EARLY_ORDERS), ("BEGIN", seed.ORDERS)],
)
def test_replay_of_a_statement_without_rows(client, sql, count):
    assert execute(client, sql) == []
    assert execute(client, "SELECT count(*) FROM orders") == [(count,)]


def test_replay_of_a_report_with_escapes_which_the_driver_sends_as_typed(client):
    sql = """SELECT {fn UCASE("o"."customer")} AS "who", {fn YEAR("o"."placed")} AS "year",
            SUM({fn CONVERT("o"."amount", SQL_DOUBLE)}) AS "total", COUNT("k"."id") AS "matched"
        FROM {oj "lake"."main"."orders" "o" LEFT OUTER JOIN "lake"."main"."kinds" "k"
            ON "o"."id" = "k"."id"}
        WHERE "o"."placed" <= {d '2026-01-12'} AND "o"."id" < 28
            AND "o"."customer" LIKE '_1' {escape '\\'}
        GROUP BY {fn UCASE("o"."customer")}, {fn YEAR("o"."placed")}"""
    assert execute(client, sql) == [("C1", 2026, 15.0, 1)]
