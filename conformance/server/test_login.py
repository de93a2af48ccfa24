"""Who gets in, and what the server gives away while deciding."""

import stat

import adbc_driver_manager as adbc
import grpc
import pytest
from adbc_driver_flightsql import DatabaseOptions

from harness import accounts, ipc, program
from harness.accounts import PASSWORDS, token
from harness.messages import descriptor, pack, pb
from harness.observe import eventually
from harness.protocol import basic, refused

QUERY = descriptor("SELECT 1")
ACTIONS = [
    *("CreatePreparedStatement", "ClosePreparedStatement", "BeginTransaction", "EndTransaction"),
    *("CancelFlightInfo", "SetSessionOptions", "GetSessionOptions", "CloseSession", "NoSuch"),
]
CALLS = {
    "ListFlights": [pb.Empty()],
    "ListActions": [pb.Empty()],
    "GetFlightInfo": [QUERY],
    "PollFlightInfo": [QUERY],
    "GetSchema": [QUERY],
    "DoGet": [pb.Ticket(ticket=pack(pb.CommandGetCatalogs()))],
    "DoPut": ipc.encode(descriptor(pb.CommandStatementUpdate(query="USE sales")), None),
    "DoExchange": ipc.encode(QUERY, None),
    **{f"DoAction {name}": [pb.Action(type=name)] for name in ACTIONS},
}


def adbc_answer(server, **settings):
    with server.connect(db_kwargs=settings) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM sales.items")
        return cursor.fetchone()[0]


def is_refused(client):
    try:
        client.value("SELECT 1")
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.UNAUTHENTICATED
        return True
    return False


def test_one_user_from_the_environment(start):
    server = start(env=accounts.alice_only())
    assert adbc_answer(server, username="alice", password=PASSWORDS["alice"]) == 30
    with pytest.raises(adbc.Error, match="(?i)unauthenticated"):
        adbc_answer(server, username="bob", password=PASSWORDS["alice"])


@pytest.mark.parametrize("name", PASSWORDS)
def test_each_user_of_a_users_file(guarded, name):
    assert adbc_answer(guarded, username=name, password=PASSWORDS[name]) == 30


def test_a_users_file_is_private_and_holds_only_hashes(users_file):
    text = users_file.read_text()
    assert text.count("$argon2") == len(PASSWORDS)
    assert not any(password in text for password in PASSWORDS.values())
    assert stat.S_IMODE(users_file.stat().st_mode) & 0o077 == 0


def test_a_token_as_a_header_in_a_handshake_or_as_the_password(guarded, connect):
    bearer = f"Bearer {token('alice')}"
    assert adbc_answer(guarded, **{DatabaseOptions.AUTHORIZATION_HEADER.value: bearer}) == 30
    assert adbc_answer(guarded, username="alice", password=token("alice")) == 30
    assert connect(guarded).handshake(bearer).value("SELECT 1") == 1


@pytest.mark.parametrize("padded", [True, False])
def test_basic_credentials_with_or_without_padding(guarded, connect, padded):
    assert basic("alice", PASSWORDS["alice"]).endswith("=")
    client = connect(guarded).log_in("alice", PASSWORDS["alice"], padded=padded)
    assert client.value("SELECT 1") == 1


@pytest.mark.parametrize(
    "authorization",
    [
        pytest.param(lambda: basic("alice", PASSWORDS["bob"]), id="another's password"),
        pytest.param(lambda: basic("alice", ""), id="no password"),
        pytest.param(lambda: "Basic !!!", id="not base64"),
        pytest.param(lambda: "Bearer None", id="no token"),
        pytest.param(lambda: "Digest alice", id="unknown scheme"),
        pytest.param(lambda: f"Bearer {token('alice')[:-4]}", id="cut token"),
        pytest.param(lambda: f"Bearer {token('alice', 'some-other-servers-key')}", id="other key"),
    ],
)
def test_bad_credentials_are_refused(guarded, connect, authorization):
    client = connect(guarded)
    with refused("UNAUTHENTICATED"):
        client.handshake(authorization())
    assert is_refused(client)


def test_a_refusal_does_not_tell_whether_the_user_exists(guarded, connect):
    with refused("UNAUTHENTICATED") as known:
        connect(guarded).log_in("alice", "wrong")
    with refused("UNAUTHENTICATED") as unknown:
        connect(guarded).log_in("carol", "wrong")
    assert known[0].replace("alice", "carol") == unknown[0]


@pytest.mark.parametrize("call", [*CALLS, "Handshake"])
def test_every_rpc_is_refused_without_credentials(guarded, connect, call):
    with refused("UNAUTHENTICATED"):
        list(connect(guarded).stream(call.split()[0], CALLS.get(call, [pb.Empty()]), pb.Empty))


def test_a_ticket_a_cookie_or_the_connection_is_no_credential(session):
    client = session("alice")
    info = client.info("SELECT 1")
    client.headers = {"cookie": client.cookie}
    with refused("UNAUTHENTICATED"):
        client.fetch(info)


def test_with_no_log_in_the_header_that_sqlalchemy_sends_is_ignored(start, connect):
    assert connect(start(), token="None").value("SELECT 1") == 1


def test_a_token_from_a_log_in_expires(start, connect):
    server = start("--token-lifetime", "1s", env=accounts.alice_only())
    client = connect(server).log_in("alice", PASSWORDS["alice"])
    eventually(lambda: is_refused(client), "the token to expire")


def test_an_expired_token_cannot_be_traded_for_a_new_one(guarded, connect):
    brief = token("alice", lifetime="1s")
    client = connect(guarded, token=brief)
    eventually(lambda: is_refused(client), "the token to expire")
    for authorization in (f"Bearer {brief}", basic("alice", brief)):
        with refused("UNAUTHENTICATED"):
            client.handshake(authorization)


def test_failed_log_ins_lock_out_that_name_and_no_other(start, connect, users_file):
    server = start("--users-file", users_file, "--max-failed-logins", 2)
    for _ in range(2):
        with refused("UNAUTHENTICATED"):
            connect(server).log_in("alice", "wrong")
    # The right password too, or the refusal would not slow a guesser down.
    for password in ("wrong", PASSWORDS["alice"]):
        with refused("RESOURCE_EXHAUSTED"):
            connect(server).log_in("alice", password)
    assert connect(server).log_in("bob", PASSWORDS["bob"]).value("SELECT 1") == 1


def test_a_log_in_that_is_abandoned_counts_as_failed(start, connect, users_file):
    client = connect(start("--users-file", users_file, "--max-failed-logins", 2))
    handshake = client.channel.stream_stream("/arrow.flight.protocol.FlightService/Handshake")
    wrong = [("authorization", basic("alice", "wrong"))]

    def is_locked_out():
        with pytest.raises(grpc.RpcError) as failure:
            list(handshake(iter([b""]), timeout=0.01, metadata=wrong))
        return failure.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED

    eventually(is_locked_out, "the lock-out")


def test_no_secret_reaches_the_log_an_error_or_the_help(start, connect):
    env = accounts.alice_only()
    server = start(env=env)
    client = connect(server).log_in("alice", PASSWORDS["alice"])
    assert client.value("SELECT 1") == 1
    wrong, foreign = "a-mistyped-password", token("alice", "some-other-servers-key")
    said = [program.run("serve", "--help", env=env).stdout]
    for authorization in (basic("alice", wrong), f"Bearer {foreign}"):
        with refused("UNAUTHENTICATED") as message:
            connect(server).handshake(authorization)
        said += message
    server.process.terminate()
    server.process.wait(120)
    said += [server.log(), server.process.stdout.read()]

    passwords = [PASSWORDS["alice"], wrong]
    encoded = [basic("alice", password).split()[1].strip("=") for password in passwords]
    secrets = [*passwords, *encoded, accounts.TOKEN_KEY, client.token, foreign]
    assert [secret for secret in secrets if secret in "\n".join(said)] == []


@pytest.mark.parametrize(
    ("flags", "naming"),
    [
        (["--listen", "0.0.0.0:0"], "--allow-anonymous"),
        (["--listen", "127.0.0.1:0", "--user", "alice"], "password"),
        (["--listen", "127.0.0.1:0", "--token-key", "too-short"], "16"),
    ],
)
def test_an_unsafe_setup_does_not_start(catalog, flags, naming):
    done = program.run("serve", catalog, *flags, check=False, timeout=60)
    assert done.returncode in (1, 2)
    assert naming in done.stderr
    assert "too-short" not in done.stderr


def test_allow_anonymous_permits_listening_beyond_loopback(start):
    assert start("--listen", "0.0.0.0:0", "--allow-anonymous").url.startswith("grpc://0.0.0.0:")
