"""A throwaway PostgreSQL server on a loopback port, with TLS and passwords."""

import os
import shutil
import socket
import ssl
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import duck, tls, tools

# PostgreSQL refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None

# Each user can come in one way only, so a log-in proves which way was taken.
_ACCESS = """
local all lake trust
local replication lake trust
hostssl all encrypted 127.0.0.1/32 scram-sha-256
hostnossl all plain 127.0.0.1/32 scram-sha-256
hostssl all client 127.0.0.1/32 cert
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    """`owner` is the superuser's connection string. The other users are for it to create.

    Given a `primary`, this is its hot standby.
    """

    def __init__(self, directory: Path, primary: "Server | None" = None) -> None:
        self.directory = directory
        self.port = free_port()
        self.owner = f"host={directory} port={self.port} user=lake"
        self.authority = tls.Authority(directory)
        self.identity = identity = self.authority.server()
        if USER:
            for path in (directory, identity.key):
                shutil.chown(path, USER)
        if primary:
            self._run("pg_basebackup", "-d", primary.owner, "-R", "--checkpoint=fast", "--no-sync")
        else:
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

    def execute(self, sql: str, database: str = "postgres") -> str:
        """Runs SQL as the owner, and returns the rows as psql prints them."""
        command = [str(tools.find("psql")), "-XqAt", f"{self.owner} dbname={database}", "-c", sql]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def attach(self, database: str, schema: str = "public") -> duckdb.DuckDBPyConnection:
        """Opens or creates a lake here, as DuckDB's current catalog `lake`."""
        con = duck.connect("postgres_scanner")
        source = duck.quote(f"ducklake:postgres:{self.owner} dbname={database}")
        files = duck.quote(f"{self.directory}/files/{database}/{schema}/")
        con.execute(f"ATTACH {source} AS lake (DATA_PATH {files}, METADATA_SCHEMA '{schema}')")
        return con.execute("USE lake")

    def _run(self, program: str, *args: str) -> None:
        # All must be of one version, and not every one need be on PATH.
        path = tools.find("initdb").resolve().with_name(program)
        command = [str(path), "-D", f"{self.directory}/data", *args]
        subprocess.run(
            command, check=True, user=USER, cwd=self.directory, stdout=subprocess.DEVNULL
        )


@contextmanager
def running(primary: Server | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory), primary)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def version_1_certificate(key_file: Path) -> bytes:
    """A self-signed one in PEM, put together here because libraries write only version 3."""

    def der(tag: int, *parts: bytes) -> bytes:
        size = sum(map(len, parts))
        length = [size] if size < 128 else [0x81, size] if size < 256 else [0x82, *size.to_bytes(2)]
        return bytes([tag, *length]) + b"".join(parts)

    key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    public = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    sequence, serial = 0x30, der(0x02, b"\x01")
    ecdsa_with_sha256 = der(sequence, der(0x06, bytes.fromhex("2a8648ce3d040302")))
    name = x509.Name.from_rfc4514_string("CN=localhost").public_bytes()
    validity = der(sequence, der(0x17, b"200101000000Z"), der(0x17, b"491231000000Z"))
    body = der(sequence, serial, ecdsa_with_sha256, name, validity, name, public)
    signature = der(0x03, b"\0", key.sign(body, ec.ECDSA(hashes.SHA256())))
    return ssl.DER_cert_to_PEM_cert(der(sequence, body, ecdsa_with_sha256, signature)).encode()
