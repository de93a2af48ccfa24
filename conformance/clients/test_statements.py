"""Running a statement: results, errors, cancelling, and the calls around it."""

import secrets
from itertools import islice

import grpc
import pyarrow as pa
import pytest

from harness import ipc, seed
from harness.messages import descriptor, pb, type_url
from harness.observe import eventually
from harness.protocol import refused

WRITES = [
    "INSERT INTO a1b VALUES (2)",
    "UPDATE a1b SET with_digit = 2",
    "DELETE FROM a1b",
    "CREATE TABLE fresh AS SELECT 1",
    "CREATE VIEW fresh AS SELECT 1",
    "CREATE SCHEMA fresh",
    "ALTER TABLE a1b ADD COLUMN more INTEGER",
    "DROP TABLE a1b",
    "SELECT 1 AS a INTO fresh",
    "EXPLAIN ANALYZE INSERT INTO a1b VALUES (2)",
]


def marked(sql):
    """Makes the text unique, to find it again in `ducklake.queries`."""
    return f"{sql} WHERE a.n <> {10**9 + secrets.randbelow(10**15)}"


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        ("NULL", pa.utf8()),
        ("count(*) OVER ()", pa.int64()),
        ("row_number() OVER ()", pa.int64()),
        ("CAST(id AS VARCHAR)", pa.utf8()),
        ("substr(customer, 1, 1)", pa.utf8()),
        ("make_array(customer)", pa.list_(pa.utf8())),
        ("arrow_cast(customer, 'Dictionary(Int32, Utf8)')", pa.utf8()),
        ("arrow_cast(customer, 'LargeUtf8')", pa.utf8()),
        ("arrow_cast(customer, 'BinaryView')", pa.binary()),
        ("arrow_cast(id, 'UInt8')", pa.int16()),
        ("arrow_cast(id, 'Float16')", pa.float32()),
    ],
)
def test_computed_columns_have_plain_nullable_types(client, expression, kind):
    result = client.run(f"SELECT {expression} AS a FROM orders WHERE id < 3")
    assert (result.schema, result.num_rows) == (pa.schema({"a": kind}), 3)


def test_an_empty_result_has_its_schema(client):
    result = client.run("SELECT id, customer FROM orders WHERE id < 0")
    assert (result.num_rows, result.schema.types) == (0, [pa.int64(), pa.utf8()])


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT * FROM skewed ORDER BY id", 4000),
        ("SELECT make_array(payload) FROM skewed ORDER BY id DESC", 4000),
        ("SELECT n, repeat('x', 1000) FROM numbers WHERE n < 20000", 20000),
    ],
)
def test_messages_stay_under_the_default_grpc_limit(client, sql, rows):
    messages = list(client.get(client.info(sql)))
    assert max(message.ByteSize() for message in messages) < 4 * 2**20
    assert ipc.decode(messages).num_rows == rows


@pytest.mark.parametrize(
    ("sql", "code", "naming"),
    [
        ("SELEC 1", "INVALID_ARGUMENT", "SELEC"),
        ("SELECT CAST(customer AS INTEGER) FROM orders", "INVALID_ARGUMENT", ""),
        ("SELECT * FROM nowhere", "NOT_FOUND", "nowhere"),
        ("SELECT * FROM nowhere.orders", "NOT_FOUND", "nowhere"),
        ("SELECT id + 9223372036854775807 FROM orders", "OUT_OF_RANGE", ""),
        ("SELECT * FROM orders AT (VERSION => 99999)", "OUT_OF_RANGE", "99999"),
        # The message travels in a header, which peers cap.
        pytest.param(f"SELECT * FROM {'湖' * 30_000}", "NOT_FOUND", "湖", id="long message"),
    ],
)
def test_an_error_has_its_code_and_the_session_goes_on(client, sql, code, naming):
    with refused(code, naming=naming):
        client.run(sql)
    assert client.value("SELECT 1") == 1


@pytest.mark.parametrize("sql", WRITES)
def test_a_write_is_refused_on_every_path(client, sql):
    def prepared(sql):
        client.update(pb.CommandPreparedStatementUpdate(handle=client.prepare(sql).handle))

    for path in (client.info, client.update, prepared):
        with refused("PERMISSION_DENIED", naming="read-only"):
            path(sql)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (b"\xff\xff\xff", "INVALID_ARGUMENT"),
        (
            pb.Any(type_url=type_url("CommandStatementQuery"), value=b"\x0a\x09short"),
            "INVALID_ARGUMENT",
        ),
        (pb.CommandPreparedStatementQuery(handle=b"never made"), "NOT_FOUND"),
        (pb.CommandStatementSubstraitPlan(), "UNIMPLEMENTED"),
    ],
    ids=["noise", "cut short", "unknown handle", "Substrait"],
)
def test_a_command_that_cannot_be_run_is_refused(client, command, code):
    with refused(code):
        client.info(command.SerializeToString() if isinstance(command, pb.Any) else command)


@pytest.mark.parametrize("command", ["SELECT * FROM kinds", seed.SLOW, pb.CommandGetTables()])
def test_get_schema_agrees_with_get_flight_info(client, command):
    reply = client.unary("GetSchema", descriptor(command), pb.SchemaResult)
    assert ipc.schema(reply.schema) == ipc.schema(client.info(command).schema)


def test_polling_ends_with_a_result_that_can_be_read(client):
    request = descriptor("SELECT count(*) FROM orders")
    poll = client.unary("PollFlightInfo", request, pb.PollInfo)
    while poll.HasField("flight_descriptor"):
        poll = client.unary("PollFlightInfo", poll.flight_descriptor, pb.PollInfo)
    assert ipc.rows(client.fetch(poll.info)) == [(seed.ORDERS,)]


def test_list_actions_names_exactly_the_actions_that_exist(target, client):
    listed = {action.type for action in client.stream("ListActions", [pb.Empty()], pb.ActionType)}
    needed = {
        *("CreatePreparedStatement", "ClosePreparedStatement", "CancelFlightInfo"),
        *("BeginTransaction", "EndTransaction"),
        *("SetSessionOptions", "GetSessionOptions", "CloseSession"),
    }
    optional = {"BeginSavepoint", "EndSavepoint", "CreatePreparedSubstraitPlan", "CancelQuery"}

    def exists(name):
        with target.client() as fresh:
            try:
                fresh.action(name)
            except grpc.RpcError as error:
                return error.code() != grpc.StatusCode.UNIMPLEMENTED
        return True

    assert needed <= listed
    assert listed == set(filter(exists, listed | optional | {"RenewFlightEndpoint", "NoSuch"}))


@pytest.mark.parametrize(
    "slow", [seed.SLOW, "SELECT a.n AS x FROM numbers a JOIN numbers b ON a.n + b.n < 0"]
)
def test_cancel_flight_info_ends_a_running_stream(client, slow):
    sql = marked(slow)
    info = client.info(sql)
    call = client.get(info)
    eventually(lambda: client.states(sql) == ["running"], "the query to start")
    # Cancelled, or cancelling.
    assert client.cancel(info) in (1, 2)
    with refused("CANCELLED"):
        list(call)
    eventually(lambda: client.states(sql) == ["cancelled"], "the query to stop")


def test_dropping_the_call_stops_the_query(client):
    sql = marked(seed.ENDLESS)
    call = client.get(client.info(sql))
    assert ipc.decode(islice(call, 2)).column_names == ["x", "y"]
    assert client.states(sql) == ["running"]
    call.cancel()
    eventually(lambda: client.states(sql) == ["cancelled"], "the query to stop")
