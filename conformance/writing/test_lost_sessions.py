"""A transaction whose session is closed, expires or loses its server is rolled back whole."""

from contextlib import suppress

import pytest

from harness import accounts
from harness.adbc import FAILURES, Session
from harness.observe import eventually
from harness.protocol import Client

from .loading import failing, ingest, numbers
from .targets import Target, execute

INSERT = "INSERT INTO t FROM range(50)"
ALICE = {"username": "alice", "password": accounts.PASSWORDS["alice"]}
# What a client may do next, not knowing that its transaction has gone. An ingest names none.
NEXT = [
    lambda own: ingest(own, "t", numbers(0, 3), "append"),
    lambda own: execute(own, "INSERT INTO t VALUES (1)"),
    lambda own: own.query("INSERT INTO t VALUES (2)"),
]


@pytest.fixture
def lake(tmp_path):
    made = Target("owned", tmp_path)
    with made.running:
        made.start()
        made.execute("CREATE TABLE t (n BIGINT)")
        yield made


def restart(lake, log_in, *flags):
    """On the same port, where a client's connection finds it again by itself."""
    address = lake.server.url.partition("://")[2]
    lake.stop()
    lake.start("--listen", address, *flags, env=accounts.alice_only() if log_in else {})


def connect(lake, log_in, **options):
    return lake.server.connect(db_kwargs=ALICE if log_in else {}, **options)


def rows(lake, log_in):
    with connect(lake, log_in, autocommit=True) as connection:
        return Session(lake.server, connection).rows("FROM t")


def test_closing_the_session_rolls_back(lake):
    with lake.server.connect() as connection:
        execute(Session(lake.server, connection), INSERT)
        assert lake.files()
    eventually(lambda: not lake.files(), "the files to be erased")
    assert lake.sql.rows("FROM t") == []


def test_dropping_the_connection_rolls_back(lake):
    with Client(lake.server.url) as client:
        client.update("BEGIN")
        client.update(INSERT)
        assert lake.files()
    eventually(lambda: not lake.files(), "the files to be erased")
    assert lake.sql.rows("FROM t") == []


@pytest.mark.parametrize("log_in", [False, True], ids=["anonymous", "logged_in"])
@pytest.mark.parametrize("loss", ["expiry", "restart"])
def test_no_part_of_a_lost_transaction_is_committed(lake, loss, log_in):
    restart(lake, log_in, *(["--session-timeout", "2s"] if loss == "expiry" else []))

    def lose_a_transaction():
        answers = []
        with suppress(*FAILURES), connect(lake, log_in) as connection:
            own = Session(lake.server, connection)
            answers.append(execute(own, INSERT))
            if loss == "expiry":
                eventually(lambda: not lake.files(), "the files to be erased")
            else:
                restart(lake, log_in)
                eventually(lambda: "Unavailable" not in str(own.attempt("SELECT 1")), "the server")
            for statement in [*NEXT, lambda own: own.connection.commit()]:
                with failing("Aborted", "FailedPrecondition"):
                    statement(own)
                answers.append("refused")
        return answers

    # On a busy host, a session may expire before its INSERT.
    assert eventually(lose_a_transaction, "an INSERT") == [50, *["refused"] * 4]
    assert rows(lake, log_in) == []


def test_a_client_goes_on_after_rolling_a_lost_transaction_back(lake):
    restart(lake, True)
    with connect(lake, True) as connection:
        own = Session(lake.server, connection)
        execute(own, INSERT)
        restart(lake, True)
        eventually(lambda: "Aborted" in str(own.attempt("DELETE FROM t")), "the server")
        connection.rollback()
        execute(own, "INSERT INTO t VALUES (7)")
        connection.commit()
    assert rows(lake, True) == [(7,)]
