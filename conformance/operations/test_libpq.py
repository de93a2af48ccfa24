"""A PostgreSQL source is reached as psql reaches it: a setting is honoured, or refused by name."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from functools import cache

import pytest

from harness import duck, postgres_proxies, postgres_tls, program, raw_tables, tls, tools
from harness.observe import eventually

from .commands import LIVE, converge, failure, select

PASSWORD = "hunter2"
TCP = "host=127.0.0.1 port={port}"
PLAIN = f"{TCP} user=plain password={PASSWORD} dbname=wanted"
ENCRYPTED = f"{TCP} user=encrypted password={PASSWORD} dbname=wanted"
OWNER = "host={socket} port={port} user=lake"
SERVICES = "[lake]\n" + ENCRYPTED.replace(" ", "\n")
PGPASS = f"*:*:other:*:hunter3\n127.0.0.1:{{port}}:wanted:encrypted:{PASSWORD}"
NAME = "SELECT name FROM t"
# The test authorities share a name, so OpenSSL may report only a failed computation.
UNTRUSTED = "certificate|SSL error"


@dataclass
class Case:
    """The settings lead to the database `wanted`, or to an error that `refusal` matches."""

    settings: str
    env: dict[str, str] = field(default_factory=dict)
    # The text of files in the home directory.
    home: dict[str, str] = field(default_factory=dict)
    refusal: str | None = None
    # The version of libpq that brought the setting, and its name. An older one must refuse it.
    since: tuple[int, str] | None = None


SYSTEM_ROOTS = 16, "sslrootcert"
CASES = {
    "system roots": Case(
        f"{ENCRYPTED} sslrootcert=system", {"SSL_CERT_FILE": "{ca}"}, since=SYSTEM_ROOTS
    ),
    "system roots without the authority": Case(
        f"{ENCRYPTED} sslrootcert=system",
        {"SSL_CERT_FILE": "{other_ca}"},
        refusal=UNTRUSTED,
        since=SYSTEM_ROOTS,
    ),
    "system roots and another host name": Case(
        f"{ENCRYPTED} host=other.test hostaddr=127.0.0.1",
        {"SSL_CERT_FILE": "{ca}", "PGSSLROOTCERT": "system"},
        refusal="certificate",
        since=SYSTEM_ROOTS,
    ),
    "system roots and a weak mode": Case(
        f"{PLAIN} sslrootcert=system sslmode=prefer", refusal="sslmode", since=SYSTEM_ROOTS
    ),
    "root.crt": Case(f"{ENCRYPTED} sslmode=verify-full", home={".postgresql/root.crt": "{ca_pem}"}),
    "root.crt of another authority": Case(
        f"{ENCRYPTED} sslmode=require",
        home={".postgresql/root.crt": "{other_ca_pem}"},
        refusal=UNTRUSTED,
    ),
    "verify-ca takes any host name": Case(
        f"{ENCRYPTED} host=other.test hostaddr=127.0.0.1 sslmode=verify-ca sslrootcert={{ca}}"
    ),
    "the default client certificate": Case(
        f"{TCP} user=client dbname=wanted",
        home={
            ".postgresql/postgresql.crt": "{cert_pem}",
            ".postgresql/postgresql.key": "{key_pem}",
        },
    ),
    "prefer falls back on plain text": Case(PLAIN),
    "PGREQUIRESSL": Case(PLAIN, {"PGREQUIRESSL": "1"}, refusal="pg_hba"),
    "PGSSLMAXPROTOCOLVERSION": Case(
        ENCRYPTED, {"PGSSLMAXPROTOCOLVERSION": "TLSv9"}, refusal="ssl_max_protocol_version"
    ),
    "channel binding": Case(ENCRYPTED, {"PGCHANNELBINDING": "require"}),
    "channel binding without TLS": Case(
        f"{PLAIN} sslmode=disable", {"PGCHANNELBINDING": "require"}, refusal="channel binding"
    ),
    "PGREQUIREAUTH": Case(
        ENCRYPTED,
        {"PGREQUIREAUTH": "md5"},
        refusal="authentication",
        since=(16, "require_auth|PGREQUIREAUTH"),
    ),
    "PGTARGETSESSIONATTRS": Case(ENCRYPTED, {"PGTARGETSESSIONATTRS": "standby"}, refusal="standby"),
    "PGOPTIONS": Case(ENCRYPTED, {"PGOPTIONS": "-c colour=blue"}, refusal="colour"),
    "PGHOSTADDR": Case(
        f"port={{port}} user=encrypted password={PASSWORD} dbname=wanted",
        {"PGHOSTADDR": "127.0.0.1"},
    ),
    "service": Case("service=lake", home={".pg_service.conf": SERVICES}),
    "PGSERVICE before PGDATABASE": Case(
        OWNER, {"PGSERVICE": "lake", "PGDATABASE": "other"}, {".pg_service.conf": SERVICES}
    ),
    "PGSERVICEFILE": Case("service=lake", {"PGSERVICEFILE": "{home}/own"}, {"own": SERVICES}),
    "an unknown service": Case(f"{OWNER} dbname=wanted", {"PGSERVICE": "gone"}, refusal="gone"),
    "a service's sslmode": Case(
        f"{PLAIN} service=strict",
        home={".pg_service.conf": "[strict]\nsslmode=require"},
        refusal="pg_hba",
    ),
    ".pgpass": Case(f"{TCP} user=encrypted dbname=wanted", home={".pgpass": PGPASS}),
    "passfile": Case(
        f"{TCP} user=encrypted dbname=wanted passfile={{home}}/own", home={"own": PGPASS}
    ),
    "no password": Case(f"{TCP} user=encrypted dbname=wanted", refusal="password"),
}


@pytest.fixture(scope="module")
def server():
    """`wanted` and `other` each have a lake, whose table `t` holds the database's name."""
    with postgres_tls.running() as server:
        for user in "encrypted", "plain", "client":
            server.execute(f"CREATE USER {user} PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
        for database in "wanted", "other":
            server.execute(f"CREATE DATABASE {database}")
            with server.attach(database) as con:
                con.execute(f"CREATE TABLE t AS SELECT '{database}' AS name")
        yield server


@pytest.fixture(autouse=True)
def home(server, monkeypatch, tmp_path):
    """An empty home directory, no settings of the user's, and no default server but ours."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PGHOST", str(server.directory))
    monkeypatch.setenv("PGPORT", str(server.port))
    monkeypatch.setenv("PGSYSCONFDIR", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def values(server, tmp_path_factory):
    client, other = server.authority.client(), tls.Authority(tmp_path_factory.mktemp("other"))
    files = dict(ca=server.authority.cert, other_ca=other.cert, cert=client.cert, key=client.key)
    texts = {f"{name}_pem": file.read_text() for name, file in files.items()}
    return {"port": server.port, "socket": server.directory, **files, **texts}


@cache
def psql_version():
    printed = subprocess.check_output([tools.find("psql"), "--version"], text=True)
    return int(re.search(r"\d+", printed)[0])


def psql(settings, sql, env=None):
    command = [tools.find("psql"), "-XqAtw", settings, "-c", sql]
    return subprocess.run(command, env=program.environment(env), capture_output=True, text=True)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_setting_works_as_in_psql(case, values, home):
    settings = case.settings.format(home=home, **values)
    env = {name: value.format(home=home, **values) for name, value in case.env.items()}
    for name, text in case.home.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).touch(mode=0o600)
        (home / name).write_text(text.format(**values) + "\n")

    if not case.since or psql_version() >= case.since[0]:
        oracle = psql(settings, "SELECT current_database()", env)
        assert oracle.stdout == ("" if case.refusal else "wanted\n"), oracle.stderr
        assert re.search(case.refusal or "", oracle.stderr)

    done = program.run("sql", f"postgres:{settings}", NAME, "--format=csv", env=env, check=False)
    assert "hunter" not in done.stderr
    if case.since and re.search(case.since[1], done.stderr):
        assert (done.returncode, done.stdout) == (1, "")
    elif case.refusal:
        assert (done.returncode, done.stdout) == (1, "")
        assert re.search(case.refusal, done.stderr)
    else:
        assert done.stdout.split() == ["name", "wanted"], done.stderr


def test_a_version_1_certificate_does_for_encryption(server, values):
    """Before OpenSSL 3.2, `openssl x509 -req` made these unless told otherwise."""
    settings, usual = ENCRYPTED.format(**values), server.identity.cert.read_bytes()

    def restart_with(certificate):
        server.stop()
        server.identity.cert.write_bytes(certificate)
        server.start()

    restart_with(postgres_tls.version_1_certificate(server.identity.key))
    try:
        for mode in "", "sslmode=require":
            assert psql(f"{settings} {mode}", "SELECT 1").stdout == "1\n"
            assert select(f"postgres:{settings} {mode}", NAME) == [("wanted",)]
    finally:
        restart_with(usual)


VALUES = """
    SELECT 'café ÿ' AS "é", 0.1::DOUBLE + 0.2 AS sum, '\\x00\\xFFa'::BLOB AS bytes,
        DATE '2024-02-03' AS day, TIMESTAMPTZ '2024-02-03 04:05:06+00' AS moment,
        INTERVAL '-1 day 2 hours' AS span"""


@pytest.fixture(scope="module")
def inlined(server):
    """The one row that the lakes in `utf8` and `latin1` keep inlined, as it must be read."""
    for name in "utf8", "latin1":
        server.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {name} LOCALE 'C'")
        # Left alone, DuckDB would pass its UTF-8 off as the database's encoding.
        server.execute(f"ALTER DATABASE {name} SET client_encoding = utf8")
        with server.attach(name) as con:
            con.execute(f'CREATE TABLE "crème" AS {VALUES} LIMIT 0; INSERT INTO "crème" {VALUES}')
        server.execute(f"ALTER DATABASE {name} RESET client_encoding")
        assert server.execute("SELECT length(table_name) FROM ducklake_table", name) == "5"
    assert not list(server.directory.glob("files/utf8/**/*.parquet"))
    (row,) = select(f"postgres:{server.owner} dbname=utf8", 'FROM "crème"')
    assert row[:4] == ("café ÿ", 0.1 + 0.2, "00ff61", "2024-02-03")
    return row


@pytest.mark.parametrize(
    ("settings", "env"),
    [
        ("dbname=latin1", {}),
        ("dbname=latin1 client_encoding=LATIN1", {}),
        ("dbname=utf8 client_encoding=UTF8", {}),
        ("dbname=utf8 client_encoding=LATIN1", {}),
        ("dbname=latin1 client_encoding=auto", {"LC_ALL": "C"}),
        ("dbname=utf8", {"PGCLIENTENCODING": "LATIN1"}),
        ("dbname=utf8 options='-c client_encoding=LATIN1 -c bytea_output=escape'", {}),
        ("dbname=utf8 options='-c extra_float_digits=-5 -c IntervalStyle=sql_standard'", {}),
        ("dbname=utf8", {"PGTZ": "Asia/Kolkata", "PGDATESTYLE": "SQL, DMY"}),
    ],
    ids=str,
)
def test_values_arrive_intact_whatever_form_is_asked_for(
    settings, env, server, inlined, monkeypatch
):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert select(f"postgres:{server.owner} {settings}", 'FROM "crème"') == [inlined]


@pytest.mark.parametrize(
    ("settings", "env"),
    [
        (f"{PLAIN} keepalives_retries=3", {}),
        (f"{PLAIN} sslmode=disable", {"PGSSLROOTCERT": "system"}),
        (f"{ENCRYPTED} sslmode=verify-full", {"SSL_CERT_FILE": "{ca}"}),
        (f"{TCP} user=client dbname=wanted sslcert={{cert}} sslkey={{home}}/shared.key", {}),
        (
            f"postgresql://127.0.0.1:{{port}}?dbname=wanted&user=plain&password={PASSWORD}"
            "&application_name=a@b",
            {"PGHOSTADDR": "127.0.0.1"},
        ),
    ],
    ids=["keepalives_retries", "unused roots", "no root.crt", "a key that others can read", "@"],
)
def test_some_settings_work_where_psql_would_fail(settings, env, values, home, monkeypatch):
    (home / "shared.key").write_text(values["key_pem"])
    (home / "shared.key").chmod(0o644)
    for name, value in env.items():
        monkeypatch.setenv(name, value.format(**values))
    assert select(f"postgres:{settings.format(home=home, **values)}", NAME) == [("wanted",)]


@pytest.mark.parametrize(
    "source",
    [
        "postgres:ada:hunter2@127.0.0.1:1/w?sslmode=require",
        "postgres:dbname=postgresql://ada:hunter2@127.0.0.1/w",
        "postgresql://ada:x?hunter2@hunter3@127.0.0.1/w",
        "postgresql://ada:x?hunter=2@127.0.0.1/w",
        "postgresql://ada:hunter2/w",
    ],
)
def test_a_misplaced_password_is_not_repeated(source, monkeypatch):
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")
    message = failure("sql", source, NAME)
    assert "malformed" in message and "hunter" not in message


def test_a_follower_serves_on_while_its_source_takes_no_connections(server, tmp_path):
    server.execute("CREATE DATABASE closed TEMPLATE wanted")
    source = f"postgres:{server.owner} dbname=closed"
    program.run("import", source, tmp_path / "catalog")
    server.execute("ALTER DATABASE closed ALLOW_CONNECTIONS false")
    with program.serve(tmp_path / "catalog", "--follow", source, *LIVE) as follower:
        eventually(lambda: "not currently accepting" in follower.log(), "a warning")
        assert follower.rows(NAME) == [("wanted",)]


def test_a_lake_is_followed_through_pgbouncer_and_its_session_is_left_as_it_was(server):
    server.execute("CREATE DATABASE pooled TEMPLATE wanted")
    session = """
        SELECT pg_backend_pid(), name, setting, (SELECT count(*) FROM pg_prepared_statements)
        FROM pg_settings WHERE name <> 'application_name' ORDER BY name"""
    with postgres_proxies.pgbouncer(server) as pool, duck.connect("postgres_scanner") as con:
        pool += " dbname=pooled"
        con.execute(f"ATTACH 'ducklake:postgres:{server.owner} dbname=pooled' AS lake; USE lake")
        before = psql(pool, session).stdout.splitlines()
        assert before
        # Two, because the names of prepared statements would collide in the shared session.
        follow = f"postgres:{pool}", *LIVE
        with program.serve(*follow) as first, program.serve(*follow) as second:
            con.execute("INSERT INTO t VALUES ('pooled')")
            for follower in first, second:
                converge(follower, raw_tables.of_source(con))
                assert "cannot sync" not in follower.log()
            assert psql(pool, session).stdout.splitlines() == before


def relayed(relay):
    return f"postgres:{PLAIN.format(port=relay.port)} sslmode=disable"


def test_a_server_that_never_greets_is_given_up_after_connect_timeout(server, home):
    """All run at once. Each that has a timeout of an hour shows that no shorter one applies."""
    (home / ".pg_service.conf").write_text("[patient]\nconnect_timeout=3600\n")
    hasty = [("connect_timeout=2", {}), ("", {"PGCONNECT_TIMEOUT": "2"}), ("", {})]
    patient = [
        ("connect_timeout=3600", {}),
        ("", {"PGCONNECT_TIMEOUT": "3600"}),
        ("service=patient", {}),
    ]
    with postgres_proxies.relay(server, silent_at=b"") as silent:
        runs = [
            subprocess.Popen(
                [program.BINARY, "sql", f"{relayed(silent)} {settings}", NAME],
                env=program.environment(env),
                stderr=subprocess.PIPE,
                text=True,
            )
            for settings, env in patient + hasty
        ]
        try:
            either = f"port={silent.port},{server.port} host=127.0.0.1,127.0.0.1 connect_timeout=8"
            done = program.run("sql", f"{relayed(silent)} {either}", NAME, timeout=60)
            assert "wanted" in done.stdout
            for run in runs[len(patient) :]:
                assert re.search("timeout|timed out", run.communicate(timeout=60)[1])
                assert run.returncode == 1
            assert [run.poll() for run in runs[: len(patient)]] == [None] * len(patient)
        finally:
            for run in runs:
                run.kill()
                run.communicate()


@pytest.mark.parametrize(
    ("command", "silent_at"),
    [("import", b"ducklake_data_file"), ("sql", b"BEGIN"), ("serve", b"SELECT")],
)
def test_a_server_that_falls_silent_is_given_up(command, silent_at, server, tmp_path):
    rest = {"import": [tmp_path / "catalog"], "sql": [NAME], "serve": []}[command]
    with postgres_proxies.relay(server, silent_at) as relay:
        message = failure(command, relayed(relay), *rest, "--source-timeout", "1s")
    assert "--source-timeout" in message


def test_a_follower_leaves_a_silent_connection_for_a_new_one(server):
    server.execute("CREATE DATABASE hushed TEMPLATE wanted")
    with postgres_proxies.relay(server) as relay, duck.connect("postgres_scanner") as con:
        con.execute(f"ATTACH 'ducklake:postgres:{server.owner} dbname=hushed' AS lake; USE lake")
        source = f"{relayed(relay)} dbname=hushed"
        with program.serve(source, *LIVE, "--source-timeout", "3s") as follower:
            relay.silent_at = b"SELECT"
            eventually(lambda: "--source-timeout" in follower.log(), "a warning")
            assert follower.rows(NAME) == [("wanted",)]
            relay.silent_at = None
            con.execute("UPDATE t SET name = 'heard'")
            eventually(lambda: follower.rows(NAME) == [("heard",)], "the commit after the silence")
