"""First queries, the import, and a catalog ten times the size."""

import itertools
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench import FILES, Bench, timed
from compare import LARGE_TABLES, Timing, Workload, adbc
from warm import mean_ms

from harness import program

LARGE = 10 * FILES
# A child's peak memory starts at its parent's, so a small process stands in between.
REPORT_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def same_size_tables(bench: Bench, files: int) -> Workload:
    """Its lookups go to tables of 300 to 400 files, however large the catalog is."""
    workload = Workload(bench.source(files))
    sizes = "FROM ducklake_data_file GROUP BY 1 HAVING count(*) BETWEEN 300 AND 400 ORDER BY 1"
    workload.tables = workload.duckdb(f"SELECT table_id {sizes}")[0].to_pylist()
    return workload


def start_to_lookup(bench: Bench, *sizes: int) -> list[float]:
    """From starting the process to the whole answer, with a connection made on the way."""
    catalogs = {bench.catalog(files): same_size_tables(bench, files) for files in sizes}
    times: dict[Path, list[float]] = {catalog: [] for catalog in catalogs}
    for _ in range(3 * bench.runs):
        for catalog, workload in catalogs.items():
            sql, start = workload.text(workload.queries["files_of_table"]), time.perf_counter()
            with program.serve(catalog) as server:
                answer = server.query(sql)
                times[catalog].append(time.perf_counter() - start)
            workload.check(sql, answer)
    return [statistics.median(own) for own in times.values()]


def first_report(bench: Bench, clients: int) -> float:
    workload = Workload(bench.source())
    sql = workload.text(workload.queries["size_per_table"])
    with program.serve(bench.catalog()) as server, ThreadPoolExecutor(clients) as pool:
        seconds, answers = timed(lambda: list(pool.map(server.query, [sql] * clients)))
    for answer in answers:
        workload.check(sql, answer)
    return seconds


def first_queries(bench: Bench) -> None:
    bench.in_units("Start to first lookup", lambda: start_to_lookup(bench, FILES)[0], 0.25, 1)
    bench.in_units("First report over all files", lambda: first_report(bench, 1), 1)
    bench.in_units("The same from 8 clients at once", lambda: first_report(bench, 8), 1)


def importing(bench: Bench) -> None:
    command = [program.BINARY, "import", bench.source() / "catalog.sqlite", bench.fresh("import")]
    launcher = [sys.executable, "-S", "-c", REPORT_PEAK, *map(str, command)]

    def run() -> float:
        seconds, said = timed(lambda: subprocess.check_output(launcher, env=program.environment()))
        bench.bounded("Import: peak memory", int(said.split()[-1]) / 1024, 1024, " MiB")
        return seconds

    bench.in_units("Import of 6.3 million rows", run, 25, 1)
    workload = Workload(bench.source())
    with program.serve(bench.directory / "import") as server:
        for table, column in LARGE_TABLES.items():
            sql = f"SELECT count({column}), max({column}) FROM {table}"
            workload.check(sql, server.query(sql))
    bench.fresh("import")


def note_sizes(bench: Bench, files: int) -> None:
    catalog = bench.catalog(files)
    sizes = {own: own.stat().st_size for own in catalog.rglob("*") if own.is_file()}
    index = sizes.pop(catalog / "segments" / "index")
    segments = [sizes.pop(own) for own in list(sizes) if own.parent.name == "segments"]
    stored, packed = (f"{sum(own) / 2**20:,.0f} MiB" for own in (sizes.values(), segments))
    figure = f"{stored}; {packed} in {len(segments):,} objects; {index / 1000:.0f} KB"
    bench.note(f"{files:,} files: the stored rows; their segments; the index", figure)


def ten_times(bench: Bench) -> None:
    """The two catalogs take turns."""
    for files in FILES, LARGE:
        note_sizes(bench, files)
    small, large = start_to_lookup(bench, FILES, LARGE)
    what = "10,000,000 files: start to first lookup, over the same at 1,000,000"
    bench.bounded(what, large / small, 1.1, "", f" ({large:.3g} s)")
    timings: dict[int, list[Timing]] = {FILES: [], LARGE: []}
    with ExitStack() as stack:
        served = []
        for files in timings:
            workload = same_size_tables(bench, files)
            server = stack.enter_context(program.serve(bench.catalog(files)))
            engines = {"flight": stack.enter_context(adbc("flightsql", server.url))}
            workload.warm_up(engines)
            served.append((timings[files], workload, engines))
        queries = [query for query in workload.queries.values() if query.kind != "export"]
        for query, (own, workload, engines) in itertools.product(queries * 3, served):
            own.append(workload.time(query, engines, bench.runs // 3 + 1))
    for kind, limit in [("lookup", 1.1), ("report", 12)]:
        small, large = (mean_ms(own, kind, "flight") for own in timings.values())
        what = f"10,000,000 files: {kind}s, over the same at 1,000,000"
        bench.bounded(what, large / small, limit, "", f" ({large:.3g} ms)")
