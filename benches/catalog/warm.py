"""Warm queries beside DuckDB, SQLite and PostgreSQL, and the memory that they take."""

import statistics
from pathlib import Path

from bench import Bench, keys_read, peak_mib
from compare import Query, Timing, Workload, adbc

from harness import program

TARGETS = [
    ("lookup", "duckdb", 0.6),
    ("report", "duckdb", 1.0),
    ("report", "postgres", 0.1),
    ("export", "duckdb", 1.0),
]
PEERS = {"duckdb": "DuckDB", "sqlite": "SQLite", "postgres": "PostgreSQL", "flight": "Lakeflight"}


def mean_ms(timings: list[Timing], kind: str, engine: str) -> float:
    return statistics.geometric_mean(t.ms[engine] for t in timings if t.kind == kind)


def side_by_side(bench: Bench, postgres: str) -> list[Timing]:
    """Returns the timings of queries.sql."""
    source, found = bench.source(), {}
    with (
        program.serve(bench.catalog()) as server,
        adbc("sqlite", str(source / "catalog.sqlite")) as sqlite,
        adbc("postgresql", postgres) as postgresql,
        adbc("flightsql", server.url) as flight,
    ):
        engines = {"sqlite": sqlite, "postgres": postgresql, "flight": flight}
        for file in ("queries.sql", "other_queries.sql"):
            workload = Workload(source, Path(__file__).parent / file)
            found[file] = timings = workload.compare(engines, bench.runs)
            for kind, peer, limit in TARGETS:
                ratio = mean_ms(timings, kind, "flight") / mean_ms(timings, kind, peer)
                bench.bounded(f"`{file}`: {kind}s, our time over {PEERS[peer]}'s", ratio, limit)
        floor = workload.time(Query("nothing", "lookup", "SELECT 1"), engines, 20 * bench.runs)
        bench.note("`SELECT 1`", ", ".join(f"{PEERS[e]} {ms:.2f} ms" for e, ms in floor.ms.items()))
        share = floor.ms["flight"] / mean_ms(found["queries.sql"], "lookup", "duckdb")
        bench.note("Our `SELECT 1`, over DuckDB's time for the lookups", f"{share:.2f}")
        bench.bounded("Peak memory through both", peak_mib(server), 1024, " MiB")
    return found["queries.sql"]


def small_cache(bench: Bench) -> None:
    workload = Workload(bench.source())
    with (
        program.serve(bench.catalog(), "--cache-size", "256MiB") as server,
        adbc("flightsql", server.url) as flight,
    ):
        lookups = [workload.text(q) for q in workload.queries.values() if "{table}" in q.template]
        for sql in lookups:
            flight(sql)
        timings = [workload.time(q, {"flight": flight}, 2) for q in workload.queries.values()]
        slowest = max(timings, key=lambda timing: timing.ms["flight"])
        bench.bounded("256 MiB cache: peak memory", peak_mib(server), 768, " MiB")
        bench.note(
            f"256 MiB cache: the slowest query, {slowest.name}",
            f"{slowest.ms['flight'] / 1000:.2f} s",
        )
        evicted = sum(keys_read(server, sql) for sql in lookups)
        bench.require("256 MiB cache: rows of earlier lookups that the reports evicted", evicted, 0)
