"""Counts the requests that a catalog on S3 takes, with 30 ms added to each."""

import time

from bench import FILES, WIDE_TABLES, Bench, timed
from compare import Workload

from harness import program, s3, s3_recorder

DELAY = 0.03
READ_AHEAD = 2 << 20
# Files and tables: ten times the rows, and then ten times the tables.
SHAPES = [(FILES // 10, FILES // 500), (FILES, None), (FILES, WIDE_TABLES)]
# What a step may request besides one read-ahead after another: indexes, and each range's start.
FIXED_REQUESTS = 48


def requests(bench: Bench) -> None:
    for files, tables in SHAPES:
        count(bench, files, tables)
    bench.fresh("s3")


def count(bench: Bench, files: int, tables: int | None) -> None:
    source, catalog = bench.source(files, tables), f"s3://{s3.Server.bucket}/catalog"
    workload, shape = Workload(source), f"S3, {files:,} files in {tables or files // 500:,} tables"

    def note(step: str, seconds: float) -> None:
        size = sum(request.size for request in log)
        figure = f" of {len(log)} requests; {size / 2**20:.1f} MiB, {seconds:.2f} s"
        fixed = len(log) - size // READ_AHEAD
        bench.bounded(f"{shape}: {step}, past one per 2 MiB", fixed, FIXED_REQUESTS, also=figure)

    with s3.serve(bench.fresh("s3")) as store:
        program.run("import", source / "catalog.sqlite", catalog, env=store.access.environment())
        with s3_recorder.record(store.access, DELAY) as (slow, log):
            start = time.perf_counter()
            # With polls out of the way, every request counted is the query's own.
            with program.serve(catalog, "--poll", "1h", env=slow.environment()) as server:
                seconds = time.perf_counter() - start
                time.sleep(1)
                note("cold start", seconds)
                for what, name in [("lookup", "files_of_table"), ("report", "size_per_table")]:
                    sql = workload.text(workload.queries[name])
                    log.clear()
                    seconds, answer = timed(server.query, sql)
                    workload.check(sql, answer)
                    note(f"cold {what}", seconds)
                    log.clear()
                    workload.check(sql, server.query(sql))
                    bench.bounded(f"{shape}: warm {what}", len(log), 0, " requests")
