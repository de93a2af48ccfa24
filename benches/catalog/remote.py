"""Counts the requests that a catalog on S3 takes, with 30 ms added to each."""

import time

from bench import Bench, timed
from compare import Workload

from harness import program, s3, s3_recorder

DELAY = 0.03


def requests(bench: Bench) -> None:
    workload, catalog = Workload(bench.source()), f"s3://{s3.Server.bucket}/catalog"
    with s3.serve(bench.fresh("s3")) as store:
        source = bench.source() / "catalog.sqlite"
        program.run("import", source, catalog, env=store.access.environment())
        with s3_recorder.record(store.access, DELAY) as (slow, log):
            start = time.perf_counter()
            # With polls out of the way, every request counted is the query's own.
            with program.serve(catalog, "--poll", "1h", env=slow.environment()) as server:
                seconds = time.perf_counter() - start
                time.sleep(1)
                bench.note("S3: cold start", f"{len(log)} requests, {seconds:.2f} s")
                for what, name in [("lookup", "files_of_table"), ("report", "size_per_table")]:
                    sql = workload.text(workload.queries[name])
                    log.clear()
                    seconds, answer = timed(server.query, sql)
                    workload.check(sql, answer)
                    bench.note(f"S3: cold {what}", f"{len(log)} requests, {seconds:.2f} s")
                    log.clear()
                    workload.check(sql, server.query(sql))
                    bench.bounded(f"S3: warm {what}", len(log), 0, " requests")
    bench.fresh("s3")
