"""Watches a server of a store that has changed, and holds it to what it claims."""

import os
import re
import shutil
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from harness import program
from harness.messages import pb
from harness.observe import eventually, metric
from harness.protocol import Client

from .damage import Damage
from .history import SERVED, History, Rows, State, files

SERVING = 1
MAX_LAG = 0.5
FLAGS = ("--poll", "50ms", "--max-lag", f"{MAX_LAG * 1000:.0f}ms")


@dataclass(frozen=True)
class Outcome:
    # "newest"; "failing" queries; "stale" and saying so; or "stopped", with an error.
    kind: str
    # The warnings and errors in the log.
    complaints: str


@contextmanager
def serve(catalog: object, env: Mapping[str, str] | None = None) -> Iterator[program.Server]:
    with program.serve(catalog, *FLAGS, env=env) as server:
        yield server


@contextmanager
def paused(server: program.Server) -> Iterator[None]:
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def is_fresh(server: program.Server) -> bool:
    service = b"lakeflight.Freshness"
    request = bytes([0x0A, len(service)]) + service
    # A server that is stopping refuses the call.
    with Client(server.url) as client, suppress(grpc.RpcError):
        reply = client.unary("/grpc.health.v1.Health/Check", request, pb.HealthCheckResponse)
        return reply.status == SERVING
    return False


def answers(server: program.Server) -> list[Rows | None]:
    """`None` stands for an error."""

    def ask(client: Client, sql: str) -> Rows | None:
        try:
            return [tuple(row.values()) for row in client.run(sql).to_pylist()]
        except grpc.RpcError:
            return None

    with Client(server.url) as client:
        return [ask(client, sql) for sql in SERVED]


def settle(server: program.Server, states: Sequence[State], since: float) -> Outcome:
    """Watches until the server has the last of `states`, or has owned up to lacking it.

    The store has held that state from the moment `since`. Every answer must come from one of the
    states, and from the last once the lag says that nothing was newer at a later moment.
    """

    def look() -> str | None:
        try:
            # The clock is read first, so a slow reply can only make this too early.
            vouched = time.monotonic() - metric(server.metrics_url, "lakeflight_lag_seconds")
        except OSError:
            assert server.process.wait(60) == 1, server.log()
            return "stopped"
        found = answers(server)
        for at, rows in enumerate(found):
            if rows is not None:
                existed = [state[at] for state in states]
                assert rows in existed, f"no state ever had {rows} for {SERVED[at]}"
                assert rows == existed[-1] or vouched < since, (
                    f"stale, and fresh by its lag: {rows}"
                )
        if found == states[-1]:
            return "newest"
        if vouched >= since:
            return "failing" if server.process.poll() is None else None
        is_overdue = time.monotonic() > since + MAX_LAG
        return "stale" if is_overdue and complaints(server.log()) and not is_fresh(server) else None

    kind = eventually(look, "the newest state, or failing freshness and a warning", patience=60)
    return Outcome(kind, complaints(server.log()))


def complaints(log: str) -> str:
    return "\n".join(re.findall(r"^(?:\S+ +(?:WARN|ERROR) |lakeflight: ).*", log, re.MULTILINE))


def start_on(store: Path, states: Sequence[State]) -> Outcome:
    """What becomes of a new server of `store`."""
    since = time.monotonic()
    with ExitStack() as stack:
        try:
            server = stack.enter_context(serve(store))
        except RuntimeError as refusal:
            log = str(refusal).partition(": ")[2]
            assert "panicked" not in log and complaints(log), log
            return Outcome("stopped", complaints(log))
        return settle(server, states, since)


@contextmanager
def overtaken(
    history: History, store: Path, damages: Sequence[Damage]
) -> Iterator[tuple[program.Server, float]]:
    """A replica of the early store, which turned into the damaged late one while it was paused.

    Also gives the moment of that change.
    """
    shutil.copytree(history.early, store)
    with serve(store) as server:
        # This fills its cache, from which it can go on answering.
        assert answers(server) == history.states[0]
        with paused(server):
            for name in set(files(history.late)) - set(files(store)):
                (store / name).parent.mkdir(exist_ok=True)
                shutil.copy(history.late / name, store / name)
            for damage in damages:
                damage.apply(store)
            since = time.monotonic()
        yield server, since
