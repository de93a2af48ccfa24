"""Tests that start their own servers, to check that one is safe to put on a network."""

from contextlib import ExitStack

import pytest

from harness import accounts, program, seed
from harness.protocol import Client


@pytest.fixture(scope="session")
def catalog(tmp_path_factory):
    return seed.catalog(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def users_file(tmp_path_factory):
    return accounts.write_users(tmp_path_factory.mktemp("users") / "users")


@pytest.fixture(scope="module")
def guarded(catalog, users_file):
    """A server for alice and bob, which does not lock out a test for the failures of another."""
    flags = ["--users-file", users_file, "--token-key", accounts.TOKEN_KEY]
    with program.serve(catalog, *flags, "--max-failed-logins", 1000) as server:
        yield server


@pytest.fixture
def start(catalog):
    """Starts a server with the given flags, for the length of the test."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            program.serve(catalog, *flags, **options)
        )


@pytest.fixture
def connect():
    """Opens a connection to a server, for the length of the test."""
    with ExitStack() as stack:
        yield lambda server, **options: stack.enter_context(Client(server.url, **options))


@pytest.fixture
def session(guarded, connect):
    """Opens a session of the named user on `guarded`. A token spares the slow password hash."""
    return lambda name: connect(guarded).handshake(f"Bearer {accounts.token(name)}")
