"""No command shows a password that came in a target, or gives away what guards a server.

With CONFORMANCE_ALL_SECRETS=1, every target is tried with every command.
"""

import os
import socket
import stat
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest

from harness import accounts, program
from harness.protocol import Client, refused
from harness.s3 import Access

from .commands import copy_fixture

SECRET = "hunter"
KEYWORDS = "host=127.0.0.1 port={port} dbname=lake"
PLACE = "127.0.0.1:{port}/lake"
JDBC = f"jdbc:postgresql://{PLACE}?user=me&password=hunter"
BUCKETS = [
    "s3://key:hunter@bucket/lake",
    "s3://key:hunter/2@bucket/lake",
    "s3://bucket/lake?s3_secret_access_key=hunter",
    "az://container/lake?sv=2024-11-04&sig=hunter",
    f"https://{PLACE}?sv=2024-11-04&sig=hunter",
]
TARGETS = [
    f"{KEYWORDS} password=hunter",
    "host = 127.0.0.1 port = {port} password = 'big hunter'",
    f"'ducklake:postgres:{KEYWORDS} password=hunter'",
    "ducklake:host=127.0.0.1 port={port} sslpassword=hunter",
    f"postgres:{KEYWORDS} password=big hunter=2",
    f"postgres:{KEYWORDS};password=hunter",
    f"postgresql://me:hunter%zz@{PLACE}",
    f"postgresql://me:big@hunter@{PLACE}?hostaddr=127.0.0.1",
    f"postgresql://me:hunter/2@{PLACE}?hostaddr=127.0.0.1",
    f"postgresql:/me:hunter@{PLACE}",
    JDBC,
    f"postgresql+psycopg2://me:hunter@{PLACE}",
    "Host=127.0.0.1;Port={port};Username=me;Password=hunter",
    "Driver=PostgreSQL;Server=127.0.0.1;Port={port};Uid=me;Pwd=hunter",
    "mysql:host=127.0.0.1 port={port} passwd=hunter",
    f"me:hunter@{PLACE}",
    "md:lake?motherduck_token=hunter",
    f"grpc://me:hunter@{PLACE}",
    "grpc://127.0.0.1:{port}?password=hunter",
    *BUCKETS,
]
# X stands for the target. These have one of each way to read it, and the last is bad usage.
COMMANDS = [["serve", "X"], ["import", "X", "catalog"], ["verify", "X"], ["health", "X"], ["X"]]
MORE_COMMANDS = [
    ["serve", "catalog", "--follow", "X"],
    ["serve", "X", "--follow", "lake.sqlite"],
    ["sql", "X", "SELECT 1"],
    ["import", "lake.sqlite", "X"],
    ["repair", "X"],
    ["upgrade", "X"],
    ["backup", "X", "new"],
    ["restore", "backup", "X"],
    ["restore", "X", "backup"],
    ["verify", "catalog", "X"],
    ["serve", "catalog", "--poll", "X"],
]
THOROUGH = TARGETS if os.environ.get("CONFORMANCE_ALL_SECRETS") else [TARGETS[0], JDBC, BUCKETS[0]]


class Refuser(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(403)
        self.end_headers()

    do_HEAD = do_PUT = do_GET


@pytest.fixture(scope="module")
def port():
    """One that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


@pytest.fixture(scope="module")
def env(port):
    """Leads every client, however it reads a target, to a loopback port of ours."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{store.server_port}"
        yield Access(endpoint, "key", "other").environment() | {
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": "account",
            "AZURE_STORAGE_ACCOUNT_KEY": "a2V5",
            "AZURE_ALLOW_HTTP": "true",
            "PGHOST": "127.0.0.1",
            "PGHOSTADDR": "127.0.0.1",
            "PGPORT": str(port),
            "LAKEFLIGHT_LISTEN": "127.0.0.1:0",
            "RUST_LOG": "lakeflight=debug",
        }
        store.shutdown()


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A directory with `lake.sqlite`, which has a table `t`, and its `catalog` and `backup`."""
    directory = copy_fixture("ducklake-0.3", tmp_path_factory.mktemp("secrets"))[0].parent
    program.run("import", "lake.sqlite", "catalog", cwd=directory)
    program.run("backup", "catalog", "backup", cwd=directory)
    return directory


def printed(args, env, place):
    """All that a command prints. A server that starts is stopped."""
    with subprocess.Popen(
        [program.BINARY, *args],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=program.environment(env),
        cwd=place,
    ) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if line.startswith("Listening"):
                process.kill()
    assert lines, args
    return "".join(lines)


@pytest.mark.parametrize("target", TARGETS)
def test_no_command_repeats_a_target_that_holds_a_secret(target, port, env, place):
    before, leaks = set(place.iterdir()), {}
    for command in COMMANDS + (MORE_COMMANDS if target in THOROUGH else []):
        args = [target.format(port=port) if word == "X" else word for word in command]
        if SECRET in (text := printed(args, env, place)):
            leaks[" ".join(command)] = text
    assert leaks == {}
    # Nor is it taken for the name of a new directory.
    assert set(place.iterdir()) == before


@pytest.mark.parametrize("command", ["serve", "import", "sql"])
def test_a_connection_string_without_quotes_shows_no_password(command, port, env, place):
    words = f"postgres:{KEYWORDS} user=me password=hunter".format(port=port).split()
    for args in words, [words[0], words[-1]], [words[0], words[1], words[-1]]:
        assert SECRET not in printed([command, *args], env, place)


def test_a_password_after_the_wrong_separator_is_not_shown(env, place):
    for source in "user=me,password=hunter", "dbname=lake&password=hunter":
        assert SECRET not in printed(["import", f"postgres:{source}", "new"], env, place)


@pytest.mark.parametrize("target", BUCKETS)
def test_a_data_path_shows_no_secret(target, port, env, place):
    path = "--data-path", target.format(port=port)
    for args in ["verify", "catalog"], ["sql", "catalog", "FROM t"]:
        assert SECRET not in printed([*args, *path], env, place)
    files = "SELECT * FROM ducklake.files"
    assert SECRET not in printed(["sql", "catalog", files, *path], env, place)
    try:
        with (
            program.serve("catalog", *path, env=env, cwd=place) as server,
            Client(server.url) as client,
        ):
            with pytest.raises(grpc.RpcError) as failed:
                client.rows("FROM t")
            assert SECRET not in failed.value.details() + server.log()
    except RuntimeError as refusal:
        assert "did not start" in str(refusal) and SECRET not in str(refusal)


@pytest.mark.parametrize("command", ["serve", "sql", "verify", "token"])
def test_help_shows_no_variable_that_may_hold_a_secret(command, place):
    names = "CATALOG", "FOLLOW", "DATA_PATH", "PASSWORD", "TOKEN_KEY"
    env = {f"LAKEFLIGHT_{name}": BUCKETS[0] for name in names}
    assert SECRET not in printed([command, "--help"], env, place)


def test_add_user_keeps_the_files_owner_group_and_mode(tmp_path):
    file, link = tmp_path / "users", tmp_path / "link"
    program.run("add-user", file, "alice", stdin="first\n")
    link.symlink_to(file)
    # Only root can give a file away. Others can give it to a group of theirs.
    owner = (12345, 23456) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups(), default=-1))
    os.chown(file, *owner)
    file.chmod(0o640)
    before = file.stat()
    for path, name in (file, "bob"), (link, "alice"):
        program.run("add-user", path, name, stdin="second\n")
        after = file.stat()
        assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
        assert stat.S_IMODE(after.st_mode) == 0o640
    assert link.is_symlink() and file.read_text().count("$argon2") == 2
    assert set(tmp_path.iterdir()) == {file, link}


def test_a_token_from_a_server_without_log_in_opens_none_that_has_it(place):
    catalog, key = place / "catalog", {"LAKEFLIGHT_TOKEN_KEY": accounts.TOKEN_KEY}
    with (
        program.serve(catalog, env=key) as unguarded,
        program.serve(catalog, env=accounts.alice_only()) as guarded,
        Client(unguarded.url) as anyone,
    ):
        token = anyone.log_in("alice", "a guess").token
        assert anyone.value("SELECT 1") == 1
        for name, value in ("authorization", f"Bearer {token}"), ("cookie", anyone.cookie):
            with Client(guarded.url) as client, refused("UNAUTHENTICATED"):
                client.headers = {name: value}
                client.value("SELECT 1")
        with Client(guarded.url) as client, refused("UNAUTHENTICATED"):
            client.log_in("alice", token)
        with Client(guarded.url, token=accounts.token("alice")) as client:
            assert client.value("SELECT 1") == 1
