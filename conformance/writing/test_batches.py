"""The other ways in which drivers send a write: `executemany`, scripts, and JDBC's two paths."""

import pyarrow as pa
import pytest

from harness import ipc
from harness.messages import descriptor, pb
from harness.observe import eventually
from harness.protocol import Client, refused

from .loading import agreed, execute_many, failing, new_name, one_snapshot, stream, unchanged
from .targets import writable


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """Nothing here depends on the target."""
    with writable("owned", tmp_path_factory.mktemp("batches")) as made:
        yield made


@pytest.fixture
def table(lake):
    lake.execute(f"CREATE TABLE {(name := new_name())} (n INTEGER NOT NULL, word VARCHAR)")
    return name


@pytest.fixture
def client(lake):
    with Client(lake.server.url) as own:
        yield own


def rows(start, stop):
    return [(n, None if n % 3 == 0 else f"w{n}") for n in range(start, stop)]


def arrow(start, stop):
    return pa.table(list(map(list, zip(*rows(start, stop), strict=True))), names=["0", "1"])


@pytest.mark.parametrize("size", [1, 5, 2500])
def test_executemany_is_one_snapshot(lake, table, size):
    with one_snapshot(lake):
        assert execute_many(lake.sql, f"INSERT INTO {table} VALUES (?, ?)", rows(0, size)) == size
    assert agreed(lake, f"FROM {table} ORDER BY n") == rows(0, size)


def test_executemany_takes_an_arrow_stream_into_one_file(lake, table):
    parts, files = [arrow(at, at + 30_000) for at in range(0, 120_000, 30_000)], lake.files()
    with one_snapshot(lake):
        sent = stream(parts[0].schema, parts)
        assert execute_many(lake.sql, f"INSERT INTO {table} VALUES (?, ?)", sent) == 120_000
    assert len(lake.files() - files) == 1
    assert agreed(lake, f"SELECT count(DISTINCT n), count(word) FROM {table}") == [
        (120_000, 80_000)
    ]


@pytest.mark.parametrize("values", ["(word, n) VALUES ($2, $1 + 0)", "SELECT ?, ?::VARCHAR"])
def test_executemany_computes_its_values(lake, table, values):
    with one_snapshot(lake):
        assert execute_many(lake.sql, f"INSERT INTO {table} {values}", rows(0, 15)) == 15
    assert lake.sql.rows(f"FROM {table} ORDER BY n") == rows(0, 15)


@pytest.mark.parametrize("size", [5, 50], ids=["inlined", "files"])
def test_each_change_of_executemany_sees_those_before_it(lake, table, size):
    execute_many(lake.sql, f"INSERT INTO {table} VALUES (?, ?)", rows(0, size))
    with one_snapshot(lake):
        moves = [(100, 1), (200, 100), (300, 2), (400, -1)]
        assert execute_many(lake.sql, f"UPDATE {table} SET n = ? WHERE n = ?", moves) == 3
    with one_snapshot(lake):
        assert execute_many(lake.sql, f"DELETE FROM {table} WHERE n = ?", [(0,), (0,), (3,)]) == 2
    expected = [*rows(4, size), (200, "w1"), (300, "w2")]
    assert agreed(lake, f"FROM {table} ORDER BY n") == expected


@pytest.mark.parametrize("bad", [None, 2**40])
def test_one_bad_row_fails_all_of_executemany(lake, table, bad):
    lake.execute(f"INSERT INTO {table} VALUES (1, 'a'), (2, 'b')")
    with unchanged(lake):
        with failing("OutOfRange", "InvalidArgument"):
            execute_many(lake.sql, f"INSERT INTO {table} VALUES (?, ?)", [*rows(0, 50), (bad, "")])
        with failing("OutOfRange", "InvalidArgument"):
            execute_many(lake.sql, f"UPDATE {table} SET n = ? WHERE n = ?", [(5, 1), (bad, 2)])


def test_executemany_of_no_rows_writes_nothing(lake, table):
    """ADBC then sends no schema either, as if nothing were bound."""
    with unchanged(lake), failing("InvalidArgument", naming="takes 2 parameters"):
        execute_many(
            lake.sql, f"INSERT INTO {table} VALUES (?, ?)", arrow(1, 2).to_batches()[0][:0]
        )


def test_a_cancelled_executemany_commits_nothing(lake, table, client):
    handle = client.prepare(f"INSERT INTO {table} VALUES (?, ?)").handle
    command = descriptor(pb.CommandPreparedStatementUpdate(handle=handle))
    sql, calls = f"INSERT INTO {table} VALUES (?, ?)", []

    def messages():
        yield from ipc.encode(command, arrow(0, 150_000).to_batches()[0])
        eventually(lambda: calls and client.states(sql) == ["running"], "the statement's start")
        calls[0].cancel()

    with unchanged(lake):
        calls.append(client.stream("DoPut", messages(), pb.PutResult))
        eventually(lambda: client.states(sql) not in ([], ["running"]), "the statement's end")
        assert client.states(sql) == ["cancelled"]


def test_a_script_is_refused_whole(lake, table):
    insert = f"INSERT INTO {table} (n) VALUES"
    refused = failing("InvalidArgument", naming="one at a time")
    with unchanged(lake), lake.sql.connection.cursor() as cursor, refused:
        cursor.executescript(f"{insert} (1); {insert} (2)")


def test_execute_binds_one_row_and_gives_the_count(lake, table):
    with lake.sql.connection.cursor() as cursor:
        for n in (1, 2):
            cursor.execute(f"INSERT INTO {table} VALUES (?, ?)", (n, None))
            assert cursor.rowcount == 1
        cursor.execute(f"UPDATE {table} SET word = ? WHERE n < ?", ("it's", 3))
        assert cursor.rowcount == 2
    assert lake.sql.rows(f"FROM {table} ORDER BY n") == [(1, "it's"), (2, "it's")]


@pytest.mark.parametrize(
    ("sql", "types", "count"),
    [
        ("INSERT INTO {} VALUES (?, ?)", ["int64", "string"], 2),
        ("INSERT INTO {} (word, n) VALUES (?, ?)", ["string", "int64"], 2),
        ("UPDATE {} SET word = ? WHERE n = ?", ["string", "int64"], 2),
        ("DELETE FROM {} WHERE n >= ?", ["int64"], 2),
    ],
)
def test_jdbc_sends_a_batch_in_the_advertised_types(lake, table, client, sql, types, count):
    lake.execute(f"INSERT INTO {table} (n) VALUES (0), (1), (2)")
    with unchanged(lake):
        prepared = client.prepare(sql.format(table))
    assert prepared.is_update and ipc.schema(prepared.dataset_schema).names == []
    schema = ipc.schema(prepared.parameter_schema)
    assert list(map(str, schema.types)) == types and all(field.nullable for field in schema)
    batch = pa.record_batch([pa.array([1, 2]).cast(kind) for kind in schema.types], schema)
    with one_snapshot(lake):
        reply = client.put(pb.CommandPreparedStatementUpdate(handle=prepared.handle), batch)
    assert pb.DoPutUpdateResult.FromString(reply).record_count == count


def test_jdbc_runs_an_update_without_parameters_once_for_each_call(lake, table, client):
    handle = client.prepare(f"INSERT INTO {table} (n) VALUES (1), (2)").handle
    command = pb.CommandPreparedStatementUpdate(handle=handle)
    assert [client.update(command), client.update(command)] == [2, 2]
    handle = client.prepare(f"ALTER TABLE {table} ADD COLUMN more INTEGER").handle
    assert client.update(pb.CommandPreparedStatementUpdate(handle=handle)) == 0
    assert lake.sql.values(f"FROM {table}") == [1, 1, 2, 2]


@pytest.mark.parametrize("is_prepared", [False, True])
def test_on_the_query_path_a_write_runs_once_in_get_flight_info(lake, table, client, is_prepared):
    command = f"INSERT INTO {table} (n) VALUES (1), (2)"
    if is_prepared:
        handle = client.prepare(command.replace("(2)", "(?)")).handle
        handle = client.bind(handle, ipc.parameters([2]))
        command = pb.CommandPreparedStatementQuery(handle=handle)
    with unchanged(lake):
        client.unary("GetSchema", descriptor(command), pb.SchemaResult)
    with one_snapshot(lake):
        info = client.info(command)
    with unchanged(lake):
        assert [client.fetch(info).to_pylist() for _ in range(2)] == [[{"Count": 2}]] * 2
    assert lake.sql.values(f"FROM {table}") == [1, 2]


def test_a_ticket_that_holds_a_write_does_not_run_it(lake, table, client):
    # The two are of one length, so the ticket stays well formed.
    write = f"DELETE FROM {table}"
    query = f"FROM {table}".ljust(len(write) - 8) + " LIMIT 1"
    write = write.ljust(len(query))
    lake.execute(f"INSERT INTO {table} (n) VALUES (1)")
    info = client.info(query)
    ticket = info.endpoint[0].ticket
    assert query.encode() in ticket.ticket
    ticket.ticket = ticket.ticket.replace(query.encode(), write.encode())
    with unchanged(lake), refused("INVALID_ARGUMENT", "PERMISSION_DENIED"):
        client.fetch(info)


def test_a_subquery_in_values_sees_the_earlier_rows_of_executemany(lake, table):
    sql = f"INSERT INTO {table} VALUES ((SELECT coalesce(max(n), 0) + 1 FROM {table}), ?)"
    with one_snapshot(lake):
        assert execute_many(lake.sql, sql, [("a",), ("b",), ("c",)]) == 3
    assert agreed(lake, f"FROM {table} ORDER BY n") == [(1, "a"), (2, "b"), (3, "c")]


def test_executemany_that_looks_up_another_table_writes_one_file(lake, table):
    lake.execute(f"CREATE TABLE {(words := new_name())} AS SELECT 7 AS n, 'seven' AS word")
    sql = f"INSERT INTO {table} VALUES (?, (SELECT word FROM {words} WHERE n = ?))"
    files = lake.files()
    assert execute_many(lake.sql, sql, [(n, n) for n in range(30)]) == 30
    assert len(lake.files() - files) == 1
    assert agreed(lake, f"FROM {table} WHERE word IS NOT NULL") == [(7, "seven")]
