"""How soon an insert that DuckDB commits to a lake of 1,000,000 files is served."""

import json
import shutil
import sqlite3
import statistics
import time
from contextlib import closing

from bench import Bench, keys_read

from harness import duck, program

TABLE, TABLE_ID = "schema_2.table_1001", 1001
OTHER_TABLES = f"SELECT sum(record_count) FROM ducklake_data_file WHERE table_id < {TABLE_ID}"
NEWEST = "SELECT max(snapshot_id) FROM ducklake_snapshot"


def insert_latency(bench: Bench) -> None:
    """The source has no indexes, as DuckLake leaves it."""
    lake = bench.fresh("follow")
    shutil.copytree(bench.catalog(), lake / "catalog")
    source = shutil.copy(bench.source() / "catalog.sqlite", lake / "lake.sqlite")
    with closing(sqlite3.connect(source)) as lite, lite:
        indexes = "SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL"
        for (index,) in lite.execute(indexes).fetchall():
            lite.execute(f"DROP INDEX {index}")
        update = "UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path'"
        lite.execute(update, [f"{lake}/data/"])

    logging = {"RUST_LOG": "lakeflight=debug", "LAKEFLIGHT_LOG_FORMAT": "json"}
    with (
        program.serve(lake / "catalog", "--follow", source, env=logging) as writer,
        program.serve(lake / "catalog") as replica,
        duck.sqlite_lake(lake) as con,
    ):
        servers = {"the writer": writer, "a replica": replica}
        waits: dict[str, list[float]] = {name: [] for name in servers}
        replica.query(OTHER_TABLES)
        for run in range(bench.runs):
            # Uneven pauses put the commits at all points between two polls.
            time.sleep(1 + run * 0.37 % 0.5)
            before = replica.rows(NEWEST)
            con.execute(f"INSERT INTO {TABLE} (column_1) FROM range(1000)")
            committed, waiting = time.perf_counter(), dict(servers)
            while waiting:
                time.sleep(0.02)
                for name in [name for name, s in waiting.items() if s.rows(NEWEST) != before]:
                    waits[name].append(time.perf_counter() - committed)
                    del waiting[name]
                if time.perf_counter() - committed > 120:
                    raise SystemExit(f"an insert never arrived: {writer.log()}")

        files = f"SELECT count(*) FROM ducklake_data_file WHERE table_id = {TABLE_ID}"
        with closing(sqlite3.connect(source)) as lite:
            if replica.rows(files) != lite.execute(files).fetchall():
                raise SystemExit("the replica's files are not the source's")
        for name, seconds in waits.items():
            median = f" (median {statistics.median(seconds):.2f} s)"
            bench.bounded(f"Slowest insert to reach {name}", max(seconds), 2, " s", median)
        bench.require("Other tables' rows read again", keys_read(replica, OTHER_TABLES), 0)
        events = [json.loads(line) for line in writer.log().splitlines()]
        full, *fast = (event["lock_ms"] for event in events if "lock_ms" in event)
        bench.note("SQLite source locked by a full comparison", f"{full} ms")
        bench.note("SQLite source locked by an insert's sync, at most", f"{max(fast)} ms")
    bench.fresh("follow")
