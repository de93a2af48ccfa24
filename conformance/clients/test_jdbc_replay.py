"""Replays of the calls that the Arrow JDBC driver makes. The driver itself is not run."""

import datetime as dt

import pyarrow as pa
import pytest

from harness import ipc, seed
from harness.messages import pb
from harness.protocol import refused

# The driver fails on anything else, or returns wrong values without a word.
READABLE = (
    *(pa.types.is_boolean, pa.types.is_signed_integer, pa.types.is_float32, pa.types.is_float64),
    *(pa.types.is_decimal128, pa.types.is_string, pa.types.is_binary, pa.types.is_temporal),
    *(pa.types.is_list, pa.types.is_struct, pa.types.is_map),
)
EPOCH = dt.datetime(1970, 1, 1)
# The default of --max-prepared.
MAX_PREPARED = 1000


@pytest.fixture
def jdbc(client):
    """Connects with the `catalog` property, sends cookies back, and closes the session."""
    assert client.set_options(catalog="lake") == {}
    client.info(pb.CommandGetSqlInfo())
    client.headers["cookie"] = client.cookie
    yield client
    client.action("CloseSession")


def vector(value, kind):
    """What a setter leaves in a vector of the type that the server advertised."""
    if isinstance(value, dt.datetime):
        assert pa.types.is_timestamp(kind), f"the driver refuses a timestamp for {kind}"
        # Milliseconds, whatever the vector's unit.
        return pa.array([(value - EPOCH) // dt.timedelta(milliseconds=1)], kind)
    if isinstance(value, dt.time):
        assert pa.types.is_time(kind), f"the driver refuses a time for {kind}"
        since_midnight = dt.datetime.combine(EPOCH, value) - EPOCH
        return pa.array([since_midnight // dt.timedelta(milliseconds=1)], kind)
    if isinstance(value, int | float):
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        assert is_number, f"the driver refuses a number for {kind}"
        # Narrowed as by a cast in Java.
        return pa.array([value]).cast(kind, safe=False)
    return pa.array([value], kind)


def execute(jdbc, sql, *values):
    """Statement.execute: everything is prepared, and no result schema means an update."""
    prepared = jdbc.prepare(sql)
    handle = prepared.handle
    if values:
        schema = ipc.schema(prepared.parameter_schema)
        vectors = [vector(*pair) for pair in zip(values, schema.types, strict=True)]
        handle = jdbc.bind(handle, pa.record_batch(vectors, schema))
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


@pytest.mark.parametrize(
    ("test", "value", "count"),
    [
        # The moment is 7 microseconds past this second.
        ("moment < ?", dt.datetime(2026, 1, 31, 12, 34, 56), 0),
        ("moment = ?", dt.datetime(2026, 1, 31, 12, 34, 56), 0),
        ("moment < ?", dt.datetime(2026, 1, 31, 12, 34, 56, 1000), 1),
        ("moment < ?", dt.datetime(9999, 12, 31), 1),
        ("zoned = ?", dt.datetime(2026, 1, 31, 10), 1),
        ("born = CAST(CAST(? AS TIMESTAMP) AS DATE)", dt.datetime(2026, 1, 31, 5), 1),
        ("clock = ?", dt.time(12, 34, 56, 789000), 1),
        ("clock < ?", dt.time(12, 34, 56, 790000), 1),
    ],
    ids=str,
)
def test_replay_of_set_timestamp_and_set_time(reader, test, value, count):
    assert execute(reader, f"SELECT count(*) FROM kinds WHERE {test}", value) == [(count,)]


def test_replay_of_set_timestamp_for_time_travel(reader):
    sql = "SELECT count(*) FROM orders AT (TIMESTAMP => ?)"
    assert execute(reader, sql, dt.datetime(2200, 1, 1)) == [(seed.ORDERS,)]


@pytest.mark.parametrize(
    ("test", "value", "count"),
    [("id = ?", 2**32 + 1, 0), ("id < ?", 2**32, 2), ("i8 = ?", 128, 0), ("i16 = ?", 2**15, 0)],
)
def test_replay_of_set_long_with_a_value_that_the_column_cannot_hold(reader, test, value, count):
    assert execute(reader, f"SELECT count(*) FROM kinds WHERE {test}", value) == [(count,)]


def test_replay_of_set_long_with_a_value_that_a_cast_refuses(reader):
    with refused("INVALID_ARGUMENT", "OUT_OF_RANGE"):
        execute(reader, "SELECT CAST(? AS INTEGER)", 2**32 + 1)


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("sum(CASE WHEN id = 1 THEN ? ELSE ? END)", [10, 3], 13),
        ("sum(CASE WHEN id = 1 THEN ? ELSE 0 END)", [10], 10),
        ("max(CASE id WHEN ? THEN id END)", [1], 1),
        ("max(coalesce(i32, ?))", [7], 7),
        ("max(coalesce(f64, ?))", [1.5], 1.5),
        ("max(id * CAST(? AS DOUBLE))", [1.5], 3),
    ],
    ids=str,
)
def test_replay_of_setting_numbers_outside_a_comparison(reader, expression, values, expected):
    assert execute(reader, f"SELECT {expression} FROM kinds", *values) == [(expected,)]


def test_replay_of_a_reused_statement_which_never_closes_its_earlier_queries(jdbc):
    kept = jdbc.prepare("SELECT count(*) FROM orders").handle
    for number in range(MAX_PREPARED + 1):
        # Only the count of handles matters, so most are of a statement that needs no plan.
        jdbc.prepare("COMMIT")
        if number % (MAX_PREPARED // 2) == 0:
            assert ipc.rows(jdbc.execute(kept)) == [(seed.ORDERS,)]
    assert execute(jdbc, "SELECT 1") == [(1,)]


def test_replay_of_a_schema_property_in_the_url(jdbc):
    jdbc.headers["schema"] = "sales"
    assert execute(jdbc, "SELECT * FROM orders") == [(7,)]


def test_replay_of_a_script_with_a_setting(jdbc):
    assert execute(jdbc, f"SET snapshot = {seed.EARLY}") in (0, -1)
    assert execute(jdbc, "SELECT count(*) FROM orders") == [(seed.EARLY_ORDERS,)]


def test_replay_of_a_driver_before_19_which_sends_a_setting_as_a_query(jdbc):
    jdbc.execute(jdbc.prepare("USE sales").handle)
    assert execute(jdbc, "SELECT * FROM orders") == [(7,)]
