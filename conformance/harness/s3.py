"""A real S3 server (SeaweedFS) on loopback, and the few requests that tests send it themselves."""

import hashlib
import hmac
import os
import secrets
import socket
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from harness import tools
from harness.duck import quote
from harness.observe import direct, eventually

REGION = "us-east-1"


@dataclass(frozen=True)
class Access:
    """An endpoint with its keys. All are explicit, so no client goes looking for cloud ones."""

    endpoint: str
    key_id: str
    secret: str

    @classmethod
    def from_environment(cls) -> "Access":
        names = ("AWS_ENDPOINT", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        return cls(*(os.environ[name] for name in names))

    def environment(self) -> dict[str, str]:
        """The variables that point Lakeflight here."""
        return {
            "AWS_ENDPOINT": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": REGION,
            "AWS_ALLOW_HTTP": "true",
        }

    def grant(self, con: duckdb.DuckDBPyConnection) -> None:
        """Points a DuckDB connection, which has httpfs loaded, here."""
        url = urllib.parse.urlsplit(self.endpoint)
        con.execute(
            f"""CREATE SECRET (TYPE s3, KEY_ID {quote(self.key_id)}, SECRET {quote(self.secret)},
                ENDPOINT {quote(url.netloc)}, USE_SSL {url.scheme == "https"},
                REGION '{REGION}', URL_STYLE 'path')"""
        )

    def prepare_bucket(self, bucket: str) -> None:
        """Makes the bucket if need be, and waits until it can store and return an object."""

        def works() -> bool:
            try:
                try:
                    self.request("HEAD", bucket)
                except urllib.error.HTTPError:
                    self.request("PUT", bucket)
                # Large enough to go to a volume, which is ready later than the S3 port.
                self.request("PUT", f"{bucket}/probe", bytes(4096))
                self.request("GET", f"{bucket}/probe")
                self.request("DELETE", f"{bucket}/probe")
            except OSError:
                return False
            return True

        eventually(works, f"bucket {bucket} at {self.endpoint}")

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        """Sends one request for `bucket/key`, with a version 4 signature."""
        target = "/" + urllib.parse.quote(path)
        now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        digest = hashlib.sha256(body or b"").hexdigest()
        headers = {
            "host": urllib.parse.urlsplit(self.endpoint).netloc,
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        names = ";".join(headers)
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, target, "", *lines, "", names, digest])
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        signature = f"AWS4{self.secret}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key_id}/{scope}, "
            f"SignedHeaders={names}, Signature={signature.hex()}"
        )
        headers["content-type"] = "application/octet-stream"
        request = urllib.request.Request(self.endpoint + target, body, headers, method=method)
        with direct.open(request, timeout=30) as reply:
            return reply.read()


class Server:
    """Keeps its ports, keys and objects from a stop() to the next start()."""

    bucket = "lake"

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        parts = ("s3", "filer", "volume", "master")
        flags = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        self._ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
        self._process: subprocess.Popen[bytes] | None = None
        endpoint = f"http://127.0.0.1:{self._ports['-s3.port']}"
        self.access = Access(endpoint, secrets.token_hex(10), secrets.token_hex(20))

    def start(self) -> None:
        command = [
            str(tools.find("weed")),
            "server",
            "-s3",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3.ip.bind=127.0.0.1",
            "-s3.port.iceberg=0",
            "-s3.localSocket=s3.sock",
            "-filer.localSocket=filer.sock",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
            "-master.raftHashicorp",
            "-master.electionTimeout=1s",
            "-volume.max=64",
            "-volume.minFreeSpace=100MiB",
            *(f"{flag}={port}" for flag, port in self._ports.items()),
        ]
        log_file = self._directory / "weed.log"
        with log_file.open("a") as log:
            self._process = subprocess.Popen(
                command, cwd=self._directory, env=self.access.environment(), stdout=log, stderr=log
            )
        try:
            self.access.prepare_bucket(self.bucket)
        except TimeoutError as error:
            self.stop()
            raise RuntimeError(f"S3 did not start: {log_file.read_text()[-4000:]}") from error

    def stop(self) -> None:
        """Ends the server without warning, as an outage would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None


@contextmanager
def serve(directory: Path) -> Iterator[Server]:
    server = Server(directory)
    try:
        server.start()
        yield server
    finally:
        server.stop()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]
