"""The `schema` header, which is the only way for JDBC and ODBC to name a schema as they connect.

They send it with every call, so it is a default, and what the session sets comes first.
"""

import pytest

from harness import ipc, seed
from harness.protocol import Client, refused

COUNT = "SELECT count(*) FROM orders"


@pytest.mark.parametrize(
    ("header", "schema", "count"),
    [("sales", "sales", 1), ("SALES", "sales", 1), ("", "main", seed.ORDERS)],
)
def test_the_header_gives_the_current_schema(client, header, schema, count):
    client.headers["schema"] = header
    assert client.value(COUNT) == count
    assert ipc.rows(client.execute(client.prepare(COUNT).handle)) == [(count,)]
    assert client.value("SELECT current_schema()") == client.options()["schema"] == schema


def test_an_unknown_schema_is_an_error_and_not_main(client):
    client.headers["schema"] = "nowhere"
    with refused("NOT_FOUND", "INVALID_ARGUMENT", naming="nowhere"):
        client.run(COUNT)


def test_use_comes_before_the_header_until_it_is_reset(client):
    client.headers["schema"] = "sales"
    client.update("USE main")
    assert client.value(COUNT) == seed.ORDERS
    client.update("RESET schema")
    assert client.value(COUNT) == 1


def test_the_session_does_not_keep_the_header(client):
    newest = client.value("SELECT current_snapshot()")
    client.headers["schema"] = "sales"
    client.update(f"SET snapshot = {newest}")
    assert client.value(COUNT) == 1
    del client.headers["schema"]
    assert client.value(COUNT) == seed.ORDERS


def test_a_ticket_takes_the_header_to_another_replica(target, client):
    client.headers["schema"] = "sales"
    info = client.info(COUNT)
    with Client(target.second_url, token=client.token, ca=target.ca) as replica:
        assert ipc.rows(replica.fetch(info)) == [(1,)]
