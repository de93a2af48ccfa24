"""What may stand between a client and PostgreSQL: PgBouncer, and a relay that can fall silent."""

import select
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness import tools
from harness.observe import eventually
from harness.postgres_tls import USER, Server, free_port


@contextmanager
def pgbouncer(server: Server) -> Iterator[str]:
    """Yields a connection string, less its database, for a pool in transaction mode.

    All clients of a database share one session, so what one leaves there, the next finds.
    """
    port = free_port()
    settings = server.directory / f"pgbouncer-{port}.ini"
    settings.write_text(f"""
[databases]
* = {server.owner}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
""")
    as_user = ["--user", USER] if USER else []
    process = subprocess.Popen([str(tools.find("pgbouncer")), "--quiet", *as_user, str(settings)])

    def listens() -> bool:
        assert process.poll() is None, "PgBouncer has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listens, "PgBouncer")
        yield f"host=127.0.0.1 port={port} user=lake"
    finally:
        process.kill()
        process.wait()


@dataclass
class Relay:
    port: int
    # A connection falls silent for good once its client sends these bytes. It is never closed.
    silent_at: bytes | None


@contextmanager
def relay(server: Server, silent_at: bytes | None = None) -> Iterator[Relay]:
    """Forwards a loopback port to the server's. With `b""`, no connection gets any answer."""

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                self.forward()
                while self.request.recv(65536):
                    pass

        def forward(self) -> None:
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                while True:
                    sender = select.select([self.request, upstream], [], [])[0][0]
                    if not (data := sender.recv(65536)):
                        raise ConnectionAbortedError
                    if sender is upstream:
                        self.request.sendall(data)
                    elif state.silent_at is not None and state.silent_at in data:
                        return
                    else:
                        upstream.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarder) as listener:
        listener.daemon_threads = True
        state = Relay(listener.server_address[1], silent_at)
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield state
        finally:
            listener.shutdown()
