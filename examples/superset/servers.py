"""Starts `lakeflight demo` and a throwaway Superset, both on free loopback ports."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

SUPERSET = Path(sys.executable).with_name("superset")


class Superset(NamedTuple):
    url: str
    user: str
    password: str


@contextmanager
def demo_lake(binary: str) -> Iterator[str]:
    """Yields the server's SQLAlchemy URL."""
    command = [binary, "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            _, started, address = process.stdout.readline().strip().partition("grpc://")
            if not started:
                raise SystemExit("lakeflight demo did not start")
            yield f"datafusion://{address}?insecure=true"
        finally:
            process.terminate()


@contextmanager
def superset(home: Path) -> Iterator[Superset]:
    """Keeps its settings, database and log in `home`. A second run skips the slow set-up."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    config, ready = home / "superset_config.py", home / "ready"
    # The script calls the API with the browser's cookie, which carries no CSRF token.
    if not config.exists():
        config.write_text(f"SECRET_KEY = {secrets.token_hex(32)!r}\nWTF_CSRF_ENABLED = False\n")
    env = os.environ | {"SUPERSET_HOME": str(home), "SUPERSET_CONFIG_PATH": str(config)}

    with (home / "superset.log").open("a") as log:
        if not ready.exists():
            password = secrets.token_urlsafe(12)
            admin = ["--username", "admin", "--password", password, "--email", "admin@localhost"]
            admin += ["--firstname", "Lake", "--lastname", "Admin"]
            for step in (["db", "upgrade"], ["init"], ["fab", "create-admin", *admin]):
                print("superset", *step[:2], flush=True)
                if subprocess.call([SUPERSET, *step], env=env, stdout=log, stderr=log):
                    raise SystemExit(f"Superset's set-up failed; see {log.name}")
            ready.write_text(password)

        port = free_port()
        command = [str(SUPERSET), "run", "--with-threads", "--port", str(port)]
        with subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
            try:
                while not is_open(port):
                    if process.poll() is not None:
                        raise SystemExit(f"Superset did not start; see {log.name}")
                    time.sleep(0.5)
                yield Superset(f"http://127.0.0.1:{port}", "admin", ready.read_text())
            finally:
                process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_open(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
