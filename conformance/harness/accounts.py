"""Users and tokens for the tests that start their own servers."""

from functools import cache
from pathlib import Path

from harness import program

TOKEN_KEY = "a-token-key-for-these-tests"
PASSWORDS = {"alice": "alice's: pass phrase", "bob": "bøb-secret"}


def write_users(file: Path) -> Path:
    for name, password in PASSWORDS.items():
        program.run("add-user", file, name, stdin=f"{password}\n")
    return file


def alice_only() -> dict[str, str]:
    """The variables for a server with one user."""
    return {
        "LAKEFLIGHT_USER": "alice",
        "LAKEFLIGHT_PASSWORD": PASSWORDS["alice"],
        "LAKEFLIGHT_TOKEN_KEY": TOKEN_KEY,
    }


@cache
def token(name: str, key: str = TOKEN_KEY, lifetime: str = "12h") -> str:
    done = program.run("token", name, "--token-key", key, "--token-lifetime", lifetime)
    return done.stdout.strip()
