"""A server that may be asked anything, as it is killed before it can exhaust the machine.

The cap is on resident memory. RLIMIT_DATA would also count the threads' stacks and the allocator's
arenas, which reserve gigabytes that they never touch.
"""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from harness import program
from harness.messages import pb
from harness.observe import direct, eventually
from harness.protocol import Client

CAP_MIB = 1024
# Ends a trial that would otherwise hang. Work that a test expects to be stopped takes far longer.
PATIENCE = 60
# The ways in which a statement may end. Any other code blames the server.
PROPER_ENDS = {
    "OK",
    "DEADLINE_EXCEEDED",
    "FAILED_PRECONDITION",
    "INVALID_ARGUMENT",
    "OUT_OF_RANGE",
    "RESOURCE_EXHAUSTED",
}


def _proc(server: program.Server) -> Path:
    return Path(f"/proc/{server.process.pid}")


def resident_mib(server: program.Server, *, peak: bool = False) -> int:
    """0 once the process has ended."""
    with suppress(OSError):
        status = (_proc(server) / "status").read_text()
        if found := re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status):
            return int(found[1]) // 1024
    return 0


def descriptors(server: program.Server) -> int:
    return len(list((_proc(server) / "fd").iterdir()))


def _state(task: Path) -> list[str]:
    """The fields of `stat` that follow the name."""
    return (task / "stat").read_text().rpartition(")")[2].split()


def processor_seconds(server: program.Server) -> float:
    return sum(map(int, _state(_proc(server))[11:13])) / os.sysconf("SC_CLK_TCK")


def rests(server: program.Server) -> bool:
    """Whether its processor time stands still, and not just because it is waiting for a core."""
    before = processor_seconds(server)
    time.sleep(0.02)
    try:
        states = [_state(task)[0] for task in (_proc(server) / "task").iterdir()]
    except OSError:  # A thread has just ended.
        return False
    return "R" not in states and processor_seconds(server) == before


def is_idle(server: program.Server) -> bool:
    with direct.open(server.metrics_url, timeout=PATIENCE) as reply:
        page = reply.read().decode()
    gauges = re.findall(r"^lakeflight_queries_(?:running|planning) (\S+)", page, re.MULTILINE)
    return set(map(float, gauges)) == {0} and rests(server)


def is_healthy(client: Client) -> bool:
    reply = client.unary("/grpc.health.v1.Health/Check", pb.Empty(), pb.HealthCheckResponse)
    return bool(reply.status == 1)


def brief(sql: str, length: int = 600) -> str:
    return sql if len(sql) <= length else f"{sql[: length // 2]} ... {sql[-length // 2 :]}"


@dataclass
class End:
    """How a statement ended, and when the last of its calls began."""

    code: str
    message: str
    last_call: float


def send(client: Client, sql: str) -> End:
    """Runs a statement and drops its rows. It must end with an answer or a proper error."""
    end = End("OK", "", time.monotonic())
    try:
        info = client.info(sql)
        end.last_call = time.monotonic()
        for _ in client.get(info):
            pass
    except grpc.RpcError as error:
        end.code, end.message = error.code().name, error.details()
    assert end.code in PROPER_ENDS, f"{end.code}: {end.message}"
    return end


class CappedServer:
    """Keeps one server from trial to trial, and replaces it after a trial that fails."""

    server: program.Server
    client: Client

    def __init__(self, catalog: Path, *flags: object) -> None:
        self._arguments = (catalog, *flags)
        self._running: ExitStack | None = None
        self.peak_mib = 0

    def close(self) -> None:
        running, self._running = self._running, None
        if running:
            # A trial has reported any panic, which `program.serve` would raise again.
            with suppress(RuntimeError):
                running.close()

    @contextmanager
    def trial(self, what: str = "", patience: float = PATIENCE) -> Iterator[Client]:
        """The block must leave the server alive, under the cap, free of panics and idle."""
        self._start()
        reasons: list[str] = []
        try:
            with self._watched(reasons, patience):
                yield self.client
                eventually(lambda: is_idle(self.server), "the server to be idle", 2 * patience)
            assert not self._harm(reasons)
        except Exception as error:
            # A call breaks a moment before the process that aborted has ended.
            if "UNAVAILABLE" in str(error):
                with suppress(TimeoutError):
                    eventually(lambda: self.server.process.poll(), "its end", 2)
            harm = self._harm(reasons)
            self.close()
            raise AssertionError(f"{harm or error}\n{brief(what)}") from error
        except BaseException:
            # After an interrupt, nothing would be watching it.
            self.close()
            raise

    def _start(self) -> None:
        if not self._running:
            self._running = ExitStack()
            self.server = self._running.enter_context(program.serve(*self._arguments))
            self.client = self._running.enter_context(Client(self.server.url))
            # If the watch is too late, the kernel picks this process and no other.
            (_proc(self.server) / "oom_score_adj").write_text("1000")

    def _harm(self, reasons: list[str]) -> str:
        log = self.server.log()
        if reasons:
            return reasons[0]
        if (code := self.server.process.poll()) is not None:
            return f"the server ended with {code}: {log[-300:].strip()}"
        panic = re.search(r"panicked.*\n?.*", log)
        return panic[0] if panic else ""

    @contextmanager
    def _watched(self, reasons: list[str], patience: float) -> Iterator[None]:
        done, deadline = threading.Event(), time.monotonic() + patience

        def watch() -> None:
            is_last = False
            while not reasons and not is_last:
                is_last = done.wait(0.02)
                peak = resident_mib(self.server, peak=True)
                self.peak_mib = max(self.peak_mib, peak)
                if peak > CAP_MIB:
                    reasons.append(f"the server took {peak} MiB, over the cap of {CAP_MIB}")
                elif time.monotonic() > deadline:
                    reasons.append(f"the server was still at work after {patience} s")
            if reasons:
                self.server.process.kill()

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
