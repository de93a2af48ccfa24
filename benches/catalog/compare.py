#!/usr/bin/env python3
"""Times queries.sql on several engines in one run, and checks that they all agree.

    compare.py DIR [--postgres URI] [--flight grpc://127.0.0.1:50051] [--runs 9] [--json FILE]

DIR is what make_catalog.py wrote. Each engine is called from Python and returns a whole Arrow
table: DuckDB in process, the others through their ADBC drivers. The engines take turns, each
query text is new, and the median after one warm-up is printed in milliseconds. The exit status
is 1 if any answer differs from DuckDB's.
"""

import argparse
import importlib
import json
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa

Engine = Callable[[str], pa.Table]


def adbc(driver: str, uri: str) -> Engine:
    dbapi = importlib.import_module(f"adbc_driver_{driver}.dbapi")
    cursor = dbapi.connect(uri, autocommit=True).cursor()

    def run(sql: str) -> pa.Table:
        cursor.execute(sql)
        return cursor.fetch_arrow_table()

    return run


def rows(table: pa.Table, ordered: bool) -> list[list[object]]:
    """The table's columns as plain values. PostgreSQL's driver returns sums as strings."""
    if not ordered:
        table = table.sort_by(table.column_names[0])
    return [
        [str(int(v)) if isinstance(v, Decimal | float) else str(v) for v in column.to_pylist()]
        for column in table.columns
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--postgres")
    parser.add_argument("--flight")
    parser.add_argument("--no-sqlite", action="store_true")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    duck = duckdb.connect(str(args.dir / "catalog.ducklake"), read_only=True)
    engines: dict[str, Engine] = {"duckdb": lambda sql: duck.execute(sql).to_arrow_table()}
    if not args.no_sqlite:
        engines["sqlite"] = adbc("sqlite", str(args.dir / "catalog.sqlite"))
    if args.postgres:
        engines["postgres"] = adbc("postgresql", args.postgres)
    if args.flight:
        engines["flight"] = adbc("flightsql", args.flight)
    tables = [t for (t,) in duck.execute("SELECT table_id FROM ducklake_table_stats").fetchall()]
    last = duck.execute("SELECT max(snapshot_id) FROM ducklake_snapshot").fetchall()[0][0]

    text = (Path(__file__).parent / "queries.sql").read_text()
    rng, results, agree = random.Random(1), {}, True
    print(f"{'query':20}{'kind':8}" + "".join(f"{name:>11}" for name in engines))
    for name, kind, template in re.findall(r"^-- (\w+) (\w+)\n(.*?);", text, re.M | re.S):
        times: dict[str, list[float]] = {engine: [] for engine in engines}
        for run in range(args.runs + 1):
            sql = template.format(table=rng.choice(tables), snapshot=rng.randint(last // 2, last))
            sql = f"/* {rng.random()} */ {sql}"
            answers = {}
            for engine, execute in engines.items():
                start = time.perf_counter()
                answers[engine] = execute(sql)
                times[engine].append((time.perf_counter() - start) * 1000)
            if kind == "export" and run:
                continue
            expected = rows(answers.pop("duckdb"), kind != "export")
            for engine, answer in answers.items():
                if rows(answer, kind != "export") != expected:
                    print(f"{engine} differs from duckdb on: {sql}", file=sys.stderr)
                    agree = False
        medians = {engine: statistics.median(ms[1:]) for engine, ms in times.items()}
        results[name] = {"kind": kind, "ms": medians}
        print(f"{name:20}{kind:8}" + "".join(f"{ms:11.2f}" for ms in medians.values()), flush=True)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
