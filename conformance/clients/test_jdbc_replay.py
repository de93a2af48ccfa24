"""Replays of the calls that the Arrow JDBC driver makes. The driver itself is not run."""

import pyarrow as pa
import pytest

from harness import ipc, seed
from harness.messages import pb

# The driver fails on anything else, or returns wrong values without a word.
READABLE = (
    *(pa.types.is_boolean, pa.types.is_signed_integer, pa.types.is_float32, pa.types.is_float64),
    *(pa.types.is_decimal128, pa.types.is_string, pa.types.is_binary, pa.types.is_temporal),
    *(pa.types.is_list, pa.types.is_struct, pa.types.is_map),
)


@pytest.fixture
def jdbc(client):
    """Connects with the `catalog` property, sends cookies back, and closes the session."""
    assert client.set_options(catalog="lake") == {}
    client.info(pb.CommandGetSqlInfo())
    client.headers["cookie"] = client.cookie
    yield client
    client.action("CloseSession")


def execute(jdbc, sql, *values):
    """Statement.execute: everything is prepared, and no result schema means an update."""
    prepared = jdbc.prepare(sql)
    handle = prepared.handle
    if values:
        # The driver builds its vectors from the server's schema.
        batch = pa.record_batch([[v] for v in values], ipc.schema(prepared.parameter_schema))
        handle = jdbc.bind(handle, batch)
    if prepared.dataset_schema and ipc.schema(prepared.dataset_schema).names:
        result = ipc.rows(jdbc.execute(handle))
    else:
        result = jdbc.update(pb.CommandPreparedStatementUpdate(handle=handle))
    jdbc.release(prepared.handle)
    return result


def readable(kind):
    children = (kind.field(index).type for index in range(kind.num_fields))
    return any(test(kind) for test in READABLE) and all(map(readable, children))


def test_replay_of_opening_the_navigator_tree(jdbc):
    info = dict(jdbc.rows(pb.CommandGetSqlInfo()))
    needed = [0, 1, 3, 504, *range(508, 568), *range(572, 577)]
    assert [id_ for id_ in needed if info.get(id_) is None] == []
    ((catalog,),) = jdbc.rows(pb.CommandGetCatalogs())
    assert (catalog, "sales") in jdbc.rows(pb.CommandGetDbSchemas(catalog=catalog, schema="%"))
    types = [kind for (kind,) in jdbc.rows(pb.CommandGetTableTypes())]
    tables = pb.CommandGetTables(catalog=catalog, schema="sales", table="%", table_types=types)
    assert [row[2] for row in jdbc.rows(tables)] == ["items", "orders"]
    for keys in (pb.CommandGetPrimaryKeys, pb.CommandGetImportedKeys, pb.CommandGetExportedKeys):
        assert jdbc.rows(keys(catalog=catalog, db_schema="sales", table="items")) == []


def test_replay_of_get_columns_which_one_unreadable_type_would_fail(jdbc):
    listed = jdbc.rows(pb.CommandGetTables(schema="%", table="%", include_schema=True))
    columns = [(row[2], field) for row in listed for field in ipc.schema(row[4])]
    assert len(columns) > len(seed.KINDS)
    assert [(table, field) for table, field in columns if not readable(field.type)] == []


def test_replay_of_a_prepared_query(jdbc):
    sql = "SELECT id FROM orders WHERE customer = ? AND id > ? ORDER BY id LIMIT ?"
    assert execute(jdbc, sql, "c3", 100, 2) == [(103,), (113,)]


def test_replay_of_a_script_with_a_setting(jdbc):
    assert execute(jdbc, f"SET snapshot = {seed.EARLY}") in (0, -1)
    assert execute(jdbc, "SELECT count(*) FROM orders") == [(seed.EARLY_ORDERS,)]


def test_replay_of_a_driver_before_19_which_sends_a_setting_as_a_query(jdbc):
    jdbc.execute(jdbc.prepare("USE sales").handle)
    assert execute(jdbc, "SELECT * FROM orders") == [(7,)]
