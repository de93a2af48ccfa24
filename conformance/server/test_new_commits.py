"""What a commit changes for clients that are already connected."""

import pytest

from harness import duck, ipc, program, seed
from harness.observe import eventually

COUNT = "SELECT count(*) FROM events"


@pytest.fixture
def commit(tmp_path):
    def commit(sql):
        with duck.sqlite_lake(tmp_path) as con:
            con.execute(sql)
        program.run("import", seed.source(tmp_path), tmp_path / "catalog")

    commit("CREATE TABLE events AS SELECT 1 AS id")
    return commit


@pytest.fixture
def server(commit, tmp_path):
    with program.serve(tmp_path / "catalog", "--poll", "100ms") as server:
        yield server


def test_a_default_python_connection_sees_commits_inside_its_transaction(server, commit):
    with server.connect() as connection, connection.cursor() as cursor:

        def count():
            cursor.execute(COUNT)
            return cursor.fetchall()

        assert count() == [(1,)]
        commit("INSERT INTO events VALUES (2); CREATE TABLE later AS SELECT 5 AS five")
        eventually(lambda: count() == [(2,)], "the new row")
        cursor.execute("SELECT five FROM later")
        assert cursor.fetchall() == [(5,)]


def test_a_ticket_and_a_set_snapshot_hold_still(server, commit, connect):
    moving, pinned = connect(server), connect(server)
    pinned.update("SET snapshot = 1")
    earlier = moving.info(COUNT)
    commit("INSERT INTO events VALUES (2)")
    eventually(lambda: moving.value(COUNT) == 2, "the new row")
    assert ipc.rows(moving.fetch(earlier)) == [(1,)]
    assert pinned.value(COUNT) == 1
