"""A throwaway PostgreSQL server, reachable only through a socket in its own directory."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from harness import tools


@contextmanager
def running(*settings: str) -> Iterator[str]:
    """Yields the connection string of an empty database. Each setting is `name=value`."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run(program: str, *args: str) -> None:
            command = [str(tools.find(program).resolve()), "-D", f"{directory}/data", *args]
            subprocess.run(command, check=True, user=user, cwd=directory, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=lake", "--encoding=UTF8", "--no-sync")
        options = " -c ".join([f"-k {directory}", "listen_addresses=", "fsync=off", *settings])
        run("pg_ctl", "start", "-o", options, "-l", f"{directory}/log")
        try:
            yield f"host={directory} user=lake dbname=postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
