"""A throwaway PostgreSQL server on a loopback port, with TLS and passwords."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import tls, tools

# Each user can come in one way only, so a log-in proves which way was taken.
_ACCESS = """
local all lake trust
hostssl all encrypted 127.0.0.1/32 scram-sha-256
hostnossl all plain 127.0.0.1/32 scram-sha-256
hostssl all client 127.0.0.1/32 cert
"""


class Server:
    """`owner` is the superuser's connection string. The other users are for it to create."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.owner = f"host={directory} port={self.port} user=lake"
        self.authority = tls.Authority(directory)
        identity = self.authority.server()
        if self._user:
            for path in (directory, identity.key):
                shutil.chown(path, self._user)
        self._run("initdb", "--auth=trust", "--username=lake", "--encoding=UTF8", "--no-sync")
        (directory / "data" / "pg_hba.conf").write_text(_ACCESS)
        self._options = (
            f"-h 127.0.0.1 -p {self.port} -k {directory} -c fsync=off -c ssl=on"
            f" -c ssl_cert_file={identity.cert} -c ssl_key_file={identity.key}"
            f" -c ssl_ca_file={self.authority.cert}"
        )

    def start(self) -> None:
        self._run("pg_ctl", "start", "-o", self._options, "-l", f"{self.directory}/log")

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "-m", "fast")

    def execute(self, sql: str, database: str = "postgres") -> None:
        command = [str(tools.find("psql")), "-Xq", f"{self.owner} dbname={database}", "-c", sql]
        subprocess.run(command, check=True)

    def _run(self, program: str, *args: str) -> None:
        command = [str(tools.find(program).resolve()), "-D", f"{self.directory}/data", *args]
        subprocess.run(
            command, check=True, user=self._user, cwd=self.directory, stdout=subprocess.DEVNULL
        )


@contextmanager
def running() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory))
        server.start()
        try:
            yield server
        finally:
            server.stop()
