"""PostgreSQL sources: schemas, TLS, connection strings and outages."""

import re
import socket
import urllib.parse

import pytest

from harness import duck, postgres_tls, program, raw_tables, tls
from harness.observe import eventually, metric

from .commands import LIVE, assert_writes_nothing, failure, select, served_tables

PASSWORD = "hunter 2'@/:?\\%"
QUOTED = "'hunter 2\\'@/:?\\\\%'"
ENCODED = urllib.parse.quote(PASSWORD, safe="")
LOGIN = "postgres:host=127.0.0.1 port={port} dbname=single password={quoted}"
COUNT = "SELECT count(*) FROM t"
# The test authorities share a name, so OpenSSL may report only a failed computation.
UNTRUSTED = "certificate|SSL error"
ANY_PORT = ["--listen", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def server():
    """`single` has a lake in a schema with an awkward name, and `several` has two lakes."""
    with postgres_tls.running() as server:
        for user in "encrypted", "plain", "client":
            # They can only read, so an import that wrote to its source would fail.
            server.execute(
                f"CREATE USER {user} PASSWORD {duck.quote(PASSWORD)} IN ROLE pg_read_all_data"
            )
        for database in "single", "several":
            server.execute(f"CREATE DATABASE {database}")
        for database, schema, rows in [
            ("single", "My Lake", 20),
            ("several", "public", 1),
            ("several", "second", 2),
        ]:
            server.execute(f'CREATE SCHEMA IF NOT EXISTS "{schema}"', database)
            with server.attach(database, schema) as con:
                con.execute(f"CREATE TABLE t AS SELECT range AS n FROM range({rows})")
        yield server


@pytest.fixture(scope="module")
def fill(server, tmp_path_factory):
    """Completes a connection string."""
    client = server.authority.client()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        values = {
            "port": server.port,
            "closed": closed.getsockname()[1],
            "socket": server.directory,
            "quoted": QUOTED,
            "encoded": ENCODED,
            "ca": server.authority.cert,
            "other_ca": tls.Authority(tmp_path_factory.mktemp("other")).cert,
            "cert": client.cert,
            "key": client.key,
        }
        yield lambda text: text.format(**values)


@pytest.fixture(autouse=True)
def no_default_server(server, monkeypatch, tmp_path_factory):
    """Keeps a string that is misread from reaching a PostgreSQL that is not ours."""
    # The user's own ~/.pgpass and ~/.postgresql would change the outcomes.
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("PGHOST", str(server.directory))
    monkeypatch.setenv("PGPORT", str(server.port))


def test_a_lake_is_found_in_any_schema(server, tmp_path):
    program.run("import", f"postgres:{server.owner} dbname=single", tmp_path / "catalog")
    with server.attach("single", "My Lake") as con:
        wanted = raw_tables.of_source(con, f'{raw_tables.METADATA}."My Lake"')
    assert served_tables(tmp_path / "catalog") == wanted
    assert select(tmp_path / "catalog", COUNT) == [(20,)]


def test_one_of_several_lakes_must_be_named(server, tmp_path):
    source = f"postgres:{server.owner} dbname=several"
    for flags in [], ["--source-schema", "third"]:
        message = failure("import", source, tmp_path / "catalog", *flags)
        assert "public, second" in message and "--source-schema" in message
    assert not (tmp_path / "catalog").exists()
    for schema, rows in ("public", 1), ("second", 2):
        program.run("import", source, tmp_path / schema, "--source-schema", schema)
        assert select(tmp_path / schema, COUNT) == [(rows,)]
    refused = failure("import", source, tmp_path / "public", "--source-schema", "second")
    assert "different lake" in refused


@pytest.fixture(scope="module")
def imported(server, tmp_path_factory):
    catalog = tmp_path_factory.mktemp("imported") / "catalog"
    program.run("import", f"postgres:{server.owner} dbname=single", catalog)
    return catalog


@pytest.mark.parametrize(
    "source",
    [
        f"{LOGIN} user=plain sslmode=disable",
        f"{LOGIN} user=encrypted",
        f"{LOGIN} user=encrypted sslmode=allow",
        f"{LOGIN} user=encrypted sslmode=prefer",
        f"{LOGIN} user=encrypted sslmode=require",
        f"{LOGIN} user=encrypted sslmode=verify-ca sslrootcert={{ca}}",
        f"{LOGIN} user=encrypted sslmode=verify-full sslrootcert={{ca}}",
        f"{LOGIN} user=client sslmode=require sslcert={{cert}} sslkey={{key}}",
        f"ducklake:{LOGIN} user=encrypted",
        "'ducklake:postgres:dbname=single host={socket} port={port} user=lake'",
        "postgres: dbname = 'single'  user = lake host = {socket} port = {port} ",
        "postgresql://encrypted:{encoded}@127.0.0.1:{port}/single",
        "postgres://plain:{encoded}@127.0.0.1:{port}/single?sslmode=disable",
        "ducklake:postgres:postgresql://encrypted:{encoded}@127.0.0.1:{port}/single",
        "postgresql://encrypted:{encoded}@localhost:{port}/single"
        "?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={ca}&application_name=test",
        "postgresql://encrypted:{encoded}@127.0.0.1:{closed},127.0.0.1:{port}/single",
        "postgresql:///single?host={socket}&port={port}&user=lake",
    ],
)
def test_a_connection_string_is_understood(source, fill, imported):
    assert "up to date" in program.run("import", fill(source), imported).stdout


def test_libpqs_variables_fill_in_the_rest(imported):
    env = {"PGHOST": "127.0.0.1", "PGUSER": "encrypted", "PGPASSWORD": PASSWORD}
    assert "up to date" in program.run("import", "postgres:dbname=single", imported, env=env).stdout


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (f"{LOGIN} user=encrypted sslmode=disable", "no encryption"),
        (f"{LOGIN} user=plain sslmode=require", "pg_hba"),
        (f"{LOGIN} user=encrypted sslmode=require sslrootcert={{other_ca}}", UNTRUSTED),
        (f"{LOGIN} user=encrypted sslmode=verify-ca sslrootcert={{other_ca}}", UNTRUSTED),
        (f"{LOGIN} user=encrypted sslmode=verify-full sslrootcert={{other_ca}}", UNTRUSTED),
        (f"{LOGIN} user=encrypted sslmode=verify-full", "certificate"),
        (
            f"{LOGIN} user=encrypted sslmode=verify-full sslrootcert={{ca}}"
            " host=other.test hostaddr=127.0.0.1",
            "certificate",
        ),
        (f"{LOGIN} user=encrypted sslmode=verify-full sslrootcert={{ca}}.gone", "ca.pem.gone"),
        (f"{LOGIN} user=client sslmode=require", "client certificate"),
        (f"{LOGIN} user=encrypted sslmode=sometimes", "sslmode"),
        (f"{LOGIN} user=encrypted password=hunter3", "authentication failed"),
        (f"{LOGIN} user=encrypted dbname=absent", "absent"),
        (f"{LOGIN} user=encrypted dbname=postgres", "no DuckLake"),
        (f"{LOGIN} user=encrypted port={{closed}}", "refused"),
        (f"{LOGIN} user=encrypted colour=blue", "colour"),
        ("postgres:dbname=single password='hunter", "malformed"),
        ("postgres:password=big hunter dbname=single", "malformed"),
        ("dbname=single password=hunter", "starts with postgres:"),
        ("postgresql://encrypted:hunter3@127.0.0.1:{port}/single", "authentication failed"),
        ("postgresql://encrypted:hunter@127.0.0.1:{closed}/single", "refused"),
        ("postgresql://encrypted:hunter@127.0.0.1:port/single", "malformed"),
        ("postgresql+psycopg://encrypted:hunter@127.0.0.1:{port}/single", "URL"),
    ],
)
def test_a_refusal_gives_its_reason_and_no_password(source, reason, fill, tmp_path):
    message = failure("import", fill(source), tmp_path / "catalog")
    assert re.search(reason, message) and "hunter" not in message
    assert not (tmp_path / "catalog").exists()


def test_a_source_given_as_the_catalog_shows_no_password(fill, tmp_path):
    source = fill("postgresql://encrypted:hunter@127.0.0.1:{port}/single")
    for args in ("verify", source), ("backup", source, tmp_path / "backup"):
        assert "hunter" not in failure(*args)


def test_a_follower_outlives_a_restart_of_its_source(server, fill, tmp_path):
    server.execute("CREATE DATABASE restarted")
    with server.attach("restarted") as con:
        con.execute("CREATE TABLE t AS SELECT 1 AS n")
    source = fill(f"{LOGIN} user=encrypted dbname=restarted")
    debug = {"RUST_LOG": "lakeflight=debug"}
    with program.serve(tmp_path / "catalog", "--follow", source, *LIVE, env=debug) as writer:
        server.stop()
        try:
            eventually(lambda: "cannot sync" in writer.log(), "a warning")
            eventually(lambda: metric(writer.metrics_url, "lakeflight_lag_seconds") > 1, "a lag")
            assert writer.rows(COUNT) == [(1,)]
        finally:
            server.start()
        with server.attach("restarted") as con:
            con.execute("INSERT INTO t VALUES (2)")
        eventually(lambda: writer.rows(COUNT) == [(2,)], "the commit after the restart")
        assert "hunter" not in writer.log()


def test_a_follower_that_cannot_reach_its_source_fences_nobody(fill, tmp_path):
    catalog, good = tmp_path / "catalog", fill(f"{LOGIN} user=encrypted")

    def follow_badly():
        assert "typo" in failure("serve", catalog, "--follow", f"{good} dbname=typo", *ANY_PORT)
        with program.serve(catalog, "--follow", fill(f"{good} port={{closed}}"), *LIVE) as other:
            assert "cannot sync" in other.log()

    with program.serve(catalog, "--follow", good, *LIVE):
        assert_writes_nothing(catalog, follow_badly)
