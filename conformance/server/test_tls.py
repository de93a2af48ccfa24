"""TLS and mutual TLS."""

import pytest
from adbc_driver_flightsql import DatabaseOptions

from harness import accounts, program, tls
from harness.protocol import Client, refused


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return tls.Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return tls.Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="module")
def secure(catalog, authority):
    with program.serve(catalog, *authority.server().flags(), env=accounts.alice_only()) as server:
        yield server


@pytest.fixture(scope="module")
def mutual(catalog, authority):
    flags = [*authority.server().flags(), "--tls-client-ca", authority.cert]
    with program.serve(catalog, *flags) as server:
        yield server


def test_the_programs_own_client_connects_with_the_ca_and_not_without(secure, authority, stranger):
    log_in = ["--user", "alice", "--password", accounts.PASSWORDS["alice"]]
    sql = ["sql", secure.url, "SELECT 6 * 7 AS answer", "--format", "csv", *log_in]
    assert secure.url.startswith("grpc+tls://")
    assert program.run(*sql, "--tls-ca", authority.cert).stdout.split() == ["answer", "42"]
    assert program.run(*sql, "--tls-ca", stranger.cert, check=False).returncode == 1


def test_the_health_command_checks_the_certificate(secure, authority, stranger):
    codes = [
        program.run("health", secure.url, "--tls-ca", signer.cert, check=False).returncode
        for signer in (authority, stranger)
    ]
    assert codes == [0, 1]


def test_plain_text_is_refused_and_the_server_goes_on(secure, authority, connect):
    token = accounts.token("alice")
    with Client(secure.url.replace("+tls", ""), token=token) as plain, refused("UNAVAILABLE"):
        plain.value("SELECT 1")
    assert connect(secure, token=token, ca=authority.cert).value("SELECT 1") == 1


def test_adbc_connects_with_a_client_certificate(mutual, authority):
    identity = authority.client()
    settings = {
        DatabaseOptions.TLS_ROOT_CERTS.value: authority.cert.read_text(),
        DatabaseOptions.MTLS_CERT_CHAIN.value: identity.cert.read_text(),
        DatabaseOptions.MTLS_PRIVATE_KEY.value: identity.key.read_text(),
    }
    with mutual.connect(db_kwargs=settings) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchall() == [(1,)]


def test_a_missing_or_foreign_client_certificate_is_refused(mutual, authority, stranger, connect):
    for identity in (None, stranger.client()):
        with refused("UNAVAILABLE"):
            connect(mutual, ca=authority.cert, identity=identity).value("SELECT 1")
    assert connect(mutual, ca=authority.cert, identity=authority.client()).value("SELECT 1") == 1


def test_half_a_tls_setup_does_not_fall_back_on_plain_text(catalog, stranger):
    server, other = stranger.server(), stranger.client()
    for flags in (
        ["--tls-cert", server.cert],
        ["--tls-key", server.key],
        ["--tls-client-ca", stranger.cert],
        ["--tls-cert", server.cert, "--tls-key", other.key],
    ):
        command = ["serve", catalog, "--listen", "127.0.0.1:0", *flags]
        done = program.run(*command, check=False, timeout=60)
        assert done.returncode in (1, 2), flags
        assert "PRIVATE KEY" not in done.stderr
