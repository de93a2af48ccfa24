"""Lookups from many clients beside PostgreSQL, and beside a running report."""

import copy
import itertools
import multiprocessing
import random
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pyarrow as pa
from bench import Bench, timed
from compare import Workload, adbc, require_same

from harness import program, protocol
from harness.messages import pb

# SQL, and DuckDB's answer.
Lookup = tuple[str, pa.Table]

SECONDS = 5
SERVING = 1
STALL_MS = 100
# Its plan keeps every core busy for some seconds.
LONG_REPORT = "SELECT count(DISTINCT md5(min_value || max_value)) FROM ducklake_file_column_stats"


def client(driver: str, uri: str, lookups: list[Lookup], ready: threading.Barrier) -> list[float]:
    with adbc(driver, uri) as engine:
        engine(lookups[0][0])
        ready.wait()
        end, queue = time.perf_counter() + SECONDS, itertools.cycle(lookups)
        running = itertools.takewhile(lambda _: time.perf_counter() < end, queue)
        runs = [(sql, expected, *timed(engine, sql)) for sql, expected in running]
        # Checking takes processor time, so it waits for the other clients.
        ready.wait()
        for sql, expected, _, answer in runs:
            require_same(sql, answer, expected)
        return [seconds for _, _, seconds, _ in runs]


def latencies(driver: str, uri: str, clients: int, lookups: list[Lookup]) -> list[float]:
    """Each client is a process with a connection of its own, and sends a query at a time."""
    # The Flight SQL driver's runtime does not survive a fork of this process.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pyarrow.dataset", "duckdb"])
    with context.Manager() as manager, ProcessPoolExecutor(clients, context) as pool:
        ready = manager.Barrier(clients, timeout=300)
        runs = [
            pool.submit(client, driver, uri, lookups[n::clients], ready) for n in range(clients)
        ]
        return [seconds for run in runs for seconds in run.result()]


def p99_ms(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=100)[-1] * 1000


def summary(seconds: list[float]) -> str:
    return f"{len(seconds) / SECONDS:.0f} a second, p99 {p99_ms(seconds):.1f} ms"


def many_clients(bench: Bench, postgres: str) -> None:
    workload = Workload(bench.source())
    kinds = [query for query in workload.queries.values() if query.kind == "lookup"]
    texts = [workload.text(query) for query in random.Random(1).choices(kinds, k=2048)]
    # A copy is far smaller than the buffers that DuckDB reserves for a result.
    lookups = [(sql, copy.deepcopy(workload.duckdb(sql))) for sql in texts]
    with program.serve(bench.catalog()) as server, protocol.Client(server.url) as prober:
        with adbc("flightsql", server.url) as flight, adbc("postgresql", postgres) as postgresql:
            workload.warm_up({"flight": flight, "postgres": postgresql})
        for clients in (1, 8, 64):
            ours = latencies("flightsql", server.url, clients, lookups)
            theirs = latencies("postgresql", postgres, clients, lookups)
            bench.note(f"Lookups, {clients} at a time", summary(ours))
            bench.note("The same in PostgreSQL", summary(theirs))

        workload.check(LONG_REPORT, server.query(LONG_REPORT))
        stop = threading.Event()

        def report() -> None:
            while not stop.is_set():
                server.query(LONG_REPORT)

        def check_health() -> None:
            time.sleep(0.005)
            seconds, reply = timed(
                prober.unary, "/grpc.health.v1.Health/Check", pb.Empty(), pb.HealthCheckResponse
            )
            if reply.status != SERVING:
                raise SystemExit("a health check failed during the report")
            checks.append(seconds)

        checks: list[float] = []
        with ThreadPoolExecutor(1) as pool:
            reporting = pool.submit(report)
            try:
                beside = latencies("flightsql", server.url, 1, lookups)
                for _ in range(500):
                    check_health()
            finally:
                stop.set()
            reporting.result()
        bench.bounded("During a long report: p99 of lookups", p99_ms(beside), STALL_MS, " ms")
        bench.bounded("During a long report: p99 of health checks", p99_ms(checks), STALL_MS, " ms")
