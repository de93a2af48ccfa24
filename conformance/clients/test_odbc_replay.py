"""Replays of the calls that the Arrow ODBC driver makes. The driver itself is not run."""

import pyarrow as pa

from harness import ipc
from harness.messages import pb


def test_replay_of_sql_get_info(client):
    info = dict(client.rows(pb.CommandGetSqlInfo()))
    assert [id_ for id_ in (0, 1, 3, *range(500, 577)) if info.get(id_) is None] == []
    assert info[531], "the driver hides catalogs if they have no term"


def test_replay_of_sql_get_type_info(client):
    codes = set(client.run(pb.CommandGetXdbcTypeInfo())["data_type"].to_pylist())
    # BIGINT, DECIMAL, INTEGER, DOUBLE, VARCHAR, DATE and TIMESTAMP.
    assert {-5, 3, 4, 8, 12, 91, 93} <= codes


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
