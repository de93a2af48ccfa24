"""Session options, their SQL forms, transactions, and what carries over to another replica."""

import pytest

from harness import ipc, seed
from harness.messages import pack, pb, unpack
from harness.protocol import Client, refused

COUNT = "SELECT count(*) FROM orders"
INVALID_NAME, INVALID_VALUE = 1, 2


@pytest.fixture
def replica(target, client):
    """The second replica, reached with the token that the first one minted."""
    with Client(target.second_url, token=client.token, ca=target.ca) as replica:
        yield replica


@pytest.mark.parametrize("snapshot", [seed.EARLY, str(seed.EARLY)])
@pytest.mark.parametrize("nothing", [None, ""])
def test_the_snapshot_option_holds_until_it_is_erased(client, snapshot, nothing):
    assert client.set_options(snapshot=snapshot) == {}
    assert str(client.options()["snapshot"]) == str(seed.EARLY)
    assert client.value(COUNT) == seed.EARLY_ORDERS
    assert client.run(pb.CommandGetTables(schema="main"))["table_name"].to_pylist() == ["orders"]
    assert client.set_options(snapshot=nothing) == {}
    assert client.value(COUNT) == seed.ORDERS


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("colour", "blue", INVALID_NAME),
        ("catalog", "other", INVALID_VALUE),
        ("schema", "nowhere", INVALID_VALUE),
        ("snapshot", "soon", INVALID_VALUE),
        ("snapshot", 99999, INVALID_VALUE),
    ],
)
def test_a_bad_option_is_reported_and_changes_nothing(client, name, value, code):
    before = client.options()
    assert client.set_options(**{name: value}) == {name: code}
    assert client.options() == before


@pytest.mark.parametrize("path", ["run", "update", "info"])
@pytest.mark.parametrize(
    ("statements", "count"),
    [
        ([f"SET snapshot = {seed.EARLY}"], seed.EARLY_ORDERS),
        ([f"SET snapshot = {seed.EARLY}", "RESET snapshot"], seed.ORDERS),
        (["USE sales"], 1),
        (["SET schema = 'sales'"], 1),
        (["BEGIN", "COMMIT", "BEGIN", "USE sales", "USE main", "ROLLBACK"], seed.ORDERS),
    ],
    ids=str,
)
def test_a_setting_takes_effect_on_either_path_even_if_never_fetched(
    client, path, statements, count
):
    for sql in statements:
        getattr(client, path)(sql)
    assert client.value(COUNT) == count


@pytest.mark.parametrize(
    "sql", ["USE sales", "SET snapshot = ?", "RESET ALL", "BEGIN", "COMMIT", "ROLLBACK"]
)
def test_a_statement_without_rows_is_an_update_whose_schema_has_no_fields(reader, sql):
    prepared = reader.prepare(sql)
    assert prepared.is_update
    assert prepared.dataset_schema, "the ODBC driver crashes if there is no schema"
    assert ipc.schema(prepared.dataset_schema).names == []


def test_a_query_whose_columns_await_its_values_is_no_update_and_has_a_schema(reader):
    prepared = reader.prepare("SELECT * FROM generate_series(1, ?)")
    assert (prepared.HasField("is_update"), prepared.is_update) == (True, False)
    assert prepared.dataset_schema, "the ODBC driver crashes if there is no schema"


def test_preparing_a_setting_does_not_apply_it(client):
    prepared = client.prepare("USE sales")
    assert client.options()["schema"] == "main"
    client.update(pb.CommandPreparedStatementUpdate(handle=prepared.handle))
    assert client.options()["schema"] == "sales"


def test_closing_the_session_forgets_its_statements(client):
    handle = client.prepare(COUNT).handle
    assert pb.CloseSessionResult.FromString(client.action("CloseSession")).status == 1
    with refused("NOT_FOUND", "UNAUTHENTICATED"):
        client.execute(handle)


@pytest.mark.parametrize("end", [1, 2], ids=["commit", "rollback"])
def test_a_transaction_reads_and_cannot_write(client, end):
    reply = client.action("BeginTransaction", pack(pb.ActionBeginTransactionRequest()))
    id_ = unpack(reply, pb.ActionBeginTransactionResult).transaction_id
    assert id_
    assert client.value(pb.CommandStatementQuery(query=COUNT, transaction_id=id_)) == seed.ORDERS
    with refused("PERMISSION_DENIED", naming="read-only"):
        client.update(pb.CommandStatementUpdate(query="DELETE FROM orders", transaction_id=id_))
    request = pb.ActionEndTransactionRequest(transaction_id=id_, action=end)
    client.action("EndTransaction", pack(request))
    assert client.value(COUNT) == seed.ORDERS


def test_a_token_works_on_another_replica(replica):
    assert replica.value(COUNT) == seed.ORDERS


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, seed.ORDERS), ({"snapshot": seed.EARLY}, seed.EARLY_ORDERS), ({"schema": "sales"}, 1)],
    ids=str,
)
def test_a_ticket_takes_its_snapshot_and_schema_to_another_replica(client, replica, options, count):
    assert client.set_options(**options) == {}
    info = client.info(COUNT)
    assert client.set_options(snapshot=None, schema="main") == {}
    assert ipc.rows(replica.fetch(info)) == ipc.rows(client.fetch(info)) == [(count,)]
