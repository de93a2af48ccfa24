"""Lookups from many clients beside PostgreSQL, and beside a running report."""

import itertools
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from bench import Bench, timed
from compare import Workload, adbc

from harness import program, protocol
from harness.messages import pb

SECONDS = 5
# Its plan keeps every core busy for some seconds.
LONG_REPORT = "SELECT count(DISTINCT md5(min_value || max_value)) FROM ducklake_file_column_stats"


def latencies(driver: str, uri: str, clients: int, lookups: list[str]) -> list[float]:
    """Each client is a thread with a connection of its own, and sends a query at a time."""
    ready = threading.Barrier(clients, timeout=120)

    def client(number: int) -> list[float]:
        with adbc(driver, uri) as engine:
            engine(lookups[0])
            ready.wait()
            end, texts = time.perf_counter() + SECONDS, itertools.cycle(lookups[number::clients])
            running = itertools.takewhile(lambda _: time.perf_counter() < end, texts)
            return [timed(engine, sql)[0] for sql in running]

    with ThreadPoolExecutor(clients) as pool:
        return list(itertools.chain(*pool.map(client, range(clients))))


def p99(seconds: list[float]) -> str:
    return f"p99 {statistics.quantiles(seconds, n=100)[-1] * 1000:.1f} ms"


def summary(seconds: list[float]) -> str:
    return f"{len(seconds) / SECONDS:.0f} a second, {p99(seconds)}"


def many_clients(bench: Bench, postgres: str) -> None:
    workload = Workload(bench.source())
    kinds = [query for query in workload.queries.values() if query.kind == "lookup"]
    lookups = [workload.text(query) for query in random.Random(1).choices(kinds, k=4096)]
    with program.serve(bench.catalog()) as server, protocol.Client(server.url) as prober:
        with adbc("flightsql", server.url) as flight:
            for sql in lookups:
                workload.check(sql, flight(sql))
        for clients in (1, 8, 64):
            ours = latencies("flightsql", server.url, clients, lookups)
            theirs = latencies("postgresql", postgres, clients, lookups)
            bench.note(f"Lookups, {clients} at a time", summary(ours))
            bench.note("The same in PostgreSQL", summary(theirs))

        server.query(LONG_REPORT)
        stop = threading.Event()

        def report() -> None:
            while not stop.is_set():
                server.query(LONG_REPORT)

        def check_health() -> None:
            time.sleep(0.005)
            checks.append(timed(prober.unary, "/grpc.health.v1.Health/Check", b"", pb.Empty)[0])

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
        bench.note("Lookups from one client during a long report", summary(beside))
        bench.note("Health checks during it", p99(checks))
