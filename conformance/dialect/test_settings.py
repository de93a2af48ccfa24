"""Choosing a dialect and a time zone, and what users are told of them."""

import pyarrow as pa
import pytest

from harness import program
from harness.served_lake import Lake

HALF = "SELECT 7 / 2"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("settings"))
    lake.run("CREATE TABLE t AS SELECT 7 AS n", "CREATE VIEW v AS SELECT n / 2 AS half FROM t")
    return lake.directory / "lake.sqlite"


@pytest.fixture(scope="module")
def server(source):
    with program.serve(source) as running:
        yield running


@pytest.fixture
def session(server):
    with server.session() as own:
        yield own


def test_a_session_sets_and_resets_its_own_dialect(server, session):
    assert session.rows(HALF) == [(3,)]
    session.query("SET dialect = 'DuckDB'")
    assert (session.rows(HALF), server.rows(HALF)) == ([(3.5,)], [(3,)])
    session.query("RESET dialect")
    assert session.rows(HALF) == [(3,)]


def test_the_flag_gives_the_dialect_of_a_session_that_sets_none(source):
    with (
        program.serve(source, env={"LAKEFLIGHT_DIALECT": "duckdb"}) as own,
        own.session() as session,
    ):
        assert session.rows(HALF) == [(3.5,)]
        session.query("SET dialect = datafusion")
        assert session.rows(HALF) == [(3,)]


def test_a_ticket_keeps_its_dialect_at_a_replica_of_the_other(source, server):
    with program.serve(source, "--dialect", "duckdb") as other:
        for issuer, redeemer, expected in [(server, other, 3), (other, server, 3.5)]:
            with (
                issuer.connect() as first,
                redeemer.connect() as second,
                first.cursor() as planning,
                second.cursor() as reading,
            ):
                (partition,), _ = planning.adbc_execute_partitions(HALF)
                reading.adbc_read_partition(partition)
                assert reading.fetchall() == [(expected,)]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SET dialect = 'mysql'", "there are 'datafusion' and 'duckdb'"),
        ("SET TimeZone = 'Mars/Olympus'", "Mars/Olympus is not a time zone"),
        ("SELECT 1,\n  iff(true, 1, 2)", "there is no function iff; SHOW FUNCTIONS"),
        ("SELECT 1,\n  iff(true, 1, 2)", "at Line: 2, Column: 3"),
        ("SELECT strftime(1, 2)", "strftime does not take (BIGINT, BIGINT)"),
    ],
)
def test_an_error_names_its_cause(session, sql, cause):
    assert cause in session.refusal(sql).message


def test_another_zone_than_utc_needs_the_dialect_duckdb(session):
    noon = "SELECT hour(TIMESTAMPTZ '2026-07-01 12:00:00+00')"
    session.query("SET TIME ZONE 'Europe/Paris'")
    assert "SET dialect = 'duckdb'" in session.refusal(noon).message
    session.query("SET dialect = 'duckdb'")
    assert session.rows(noon) == [(14,)]


def test_named_parameters_bind_by_name(session):
    with session.connection.cursor() as cursor:
        values = pa.record_batch({"low": [2], "high": [10]})
        cursor.execute("SELECT $high - $low, $HIGH + 0", values)
        assert cursor.fetchall() == [(8, 10)]


def test_a_parameter_has_duckdbs_meaning_too(session):
    session.query("SET dialect = 'duckdb'")
    with session.connection.cursor() as cursor:
        cursor.execute("SELECT n / ?, n + ? FROM t WHERE n = ?", (2, 2**40, 7))
        assert cursor.fetchall() == [(3.5, 7 + 2**40)]


def test_the_start_names_the_default_dialect(server):
    assert "--dialect duckdb" in server.process.stdout.readline()


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(
    ("flags", "sql", "note"),
    [
        ([], "SELECT n / 2 FROM t", "note: / of integers has DataFusion's meaning"),
        (
            [],
            "SELECT CAST(now() AS VARCHAR)",
            "note: a cast of TIMESTAMP WITH TIME ZONE to VARCHAR",
        ),
        ([], "SELECT n + 1, DATE '2026-01-01' FROM t, v", ""),
        (["--dialect", "duckdb"], "SELECT n / 2 FROM t", ""),
    ],
)
def test_the_shell_notes_an_override(source, server, is_remote, flags, sql, note):
    said = program.run("sql", server.url if is_remote else source, sql, *flags).stderr
    assert said.startswith(note) and len(said.splitlines()) == bool(note)
