#!/usr/bin/env python3
"""Writes a large DuckLake 1.0 catalog (metadata only, no Parquet files), the same on every run.

    make_catalog.py DIR [--files 1000000] [--tables N] [--postgres 'dbname=bench host=127.0.0.1']

DIR gets catalog.ducklake (DuckDB) and catalog.sqlite. Per 1,000,000 files: 20 schemas, 2,000
tables of 20 columns, 100,000 snapshots, 5,000,000 column statistics, 50,000 delete files.
Table sizes are skewed, a fifth of the files have been replaced, a tenth of the tables renamed.
"""

import argparse
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "conformance"))
from harness.duck import connect, quote

FILL = """
CREATE TEMP MACRO pick(seed, n) AS (hash(seed) % n)::BIGINT;
CREATE TEMP MACRO id_of(seed) AS md5(seed::VARCHAR)::UUID;
UPDATE ducklake_snapshot SET snapshot_time = TIMESTAMPTZ '2025-01-01';
UPDATE ducklake_schema SET schema_uuid = id_of(0);

INSERT INTO ducklake_snapshot
SELECT range, TIMESTAMPTZ '2025-01-01' + to_minutes(range * 5), least(range, 2),
       100 + {tables}, 2 * {files} FROM range(1, {snapshots} + 1);
INSERT INTO ducklake_snapshot_changes
SELECT range, 'inserted_into_table:' || (100 + pick(range, {tables})), 'job_' || pick(range, 12),
       'load ' || range, NULL FROM range(1, {snapshots} + 1);
INSERT INTO ducklake_schema
SELECT range, id_of(range), 1, NULL, 'schema_' || range, 'schema_' || range || '/', true
FROM range(1, 21);

INSERT INTO ducklake_table
SELECT id, id_of(id), first, last, 1 + id % 20, name || id, 'table_' || id || '/', true
FROM range(100, 100 + {tables}) t(id),
     (VALUES (1, NULL, 'table_', false), (1, 2, 'old_', true), (2, NULL, 'table_', true))
         v(first, last, name, renamed)
WHERE renamed = (id % 10 = 0) ORDER BY id, first;
INSERT INTO ducklake_schema_versions SELECT 1, 1, range FROM range(100, 100 + {tables});
INSERT INTO ducklake_column
SELECT c, 1, NULL, t, c, 'column_' || c,
       ['int64', 'timestamp', 'varchar', 'float64', 'int32', 'decimal(18,2)', 'date', 'boolean']
           [1 + (c - 1) % 8], NULL, 'NULL', true, NULL, 'literal', 'duckdb'
FROM range(100, 100 + {tables}) a(t), range(1, 21) b(c) ORDER BY t, c;

INSERT INTO ducklake_data_file
SELECT id, 100 + floor({tables} * pow(pick(id, 1000000) / 1e6, 3))::BIGINT, first,
       CASE WHEN pick(id + 7, 5) = 0 AND first < {snapshots}
            THEN least({snapshots}, first + 1 + pick(id + 9, 5000)) END,
       NULL, 'ducklake-' || id_of(id) || '.parquet', true, 'parquet', records, records * 41 + 900,
       700 + pick(id, 900), id * 4000000, NULL, NULL, NULL, NULL
FROM (SELECT range AS id, 3 + range * ({snapshots} - 2) // {files} AS first,
             10 + floor(pow(pick(range + 3, 1000000) / 1e6, 4) * 3e6)::BIGINT AS records
      FROM range({files}));
INSERT INTO ducklake_file_column_stats
SELECT data_file_id, table_id, c, file_size_bytes // 20, record_count,
       pick(data_file_id + c, 10) * (c % 2),
       CASE c WHEN 2 THEN (TIMESTAMP '2025-01-01' + to_minutes(begin_snapshot * 5))::VARCHAR
              WHEN 3 THEN 'customer_' || pick(data_file_id, 5000)
              ELSE (data_file_id * 100)::VARCHAR END,
       CASE c WHEN 2 THEN (TIMESTAMP '2025-01-01' + to_minutes(begin_snapshot * 5 + 5))::VARCHAR
              WHEN 3 THEN 'vendor_' || pick(data_file_id, 5000)
              ELSE (data_file_id * 100 + 99)::VARCHAR END,
       CASE c WHEN 4 THEN false END, NULL
FROM ducklake_data_file, range(1, 6) b(c) ORDER BY data_file_id, c;
INSERT INTO ducklake_delete_file
SELECT {files} + data_file_id, table_id, begin_snapshot, end_snapshot, data_file_id,
       'ducklake-' || id_of(-data_file_id) || '-delete.parquet', true, 'parquet',
       1 + record_count // 10, 1200, 400, NULL, NULL
FROM ducklake_data_file WHERE pick(data_file_id + 11, 20) = 0;
INSERT INTO ducklake_table_stats
SELECT table_id, sum(record_count), max(row_id_start + record_count), sum(file_size_bytes)
FROM ducklake_data_file GROUP BY 1 ORDER BY 1;
"""

# What an operator adds to SQLite or PostgreSQL, so that the peers are measured at their best.
INDEXES = """
CREATE INDEX file_by_table ON ducklake_data_file (table_id);
CREATE INDEX stats_by_column ON ducklake_file_column_stats (table_id, column_id, data_file_id);
CREATE INDEX column_by_table ON ducklake_column (table_id);
CREATE INDEX delete_by_table ON ducklake_delete_file (table_id);
ANALYZE;
"""


def create_empty(target: str, *extensions: str) -> None:
    with connect(*extensions) as con:
        con.execute(f"ATTACH {quote(f'ducklake:{target}')} AS lake (DATA_PATH 'data/')")


def copy(source: Path, kind: str, target: str) -> None:
    create_empty(f"{kind}:{target}", f"{kind}_scanner")
    with connect(f"{kind}_scanner") as con:
        con.execute(f"ATTACH {quote(source)} AS a (READ_ONLY)")
        con.execute(f"ATTACH {quote(target)} AS b (TYPE {kind})")
        for (name,) in con.execute("SHOW TABLES FROM a").fetchall():
            con.execute(f"DELETE FROM b.{name}; INSERT INTO b.{name} SELECT * FROM a.{name}")
        if kind == "postgres":
            con.execute("CALL postgres_execute('b', ?)", [INDEXES])
            con.execute("CALL postgres_execute('b', 'VACUUM', use_transaction => false)")
    if kind == "sqlite":
        with closing(sqlite3.connect(target)) as lite:
            lite.executescript(INDEXES)


def make(directory: Path, files: int, tables: int | None = None) -> None:
    directory.mkdir(parents=True)
    source = directory / "catalog.ducklake"
    create_empty(str(source))
    with connect() as con:
        con.execute(f"ATTACH {quote(source)} AS a; USE a")
        tables = tables or max(files // 500, 20)
        con.execute(FILL.format(files=files, tables=tables, snapshots=max(files // 10, 10)))
    copy(source, "sqlite", str(directory / "catalog.sqlite"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--tables", type=int)
    parser.add_argument("--postgres", help="libpq settings of an empty database to fill too")
    args = parser.parse_args()

    make(args.dir, args.files, args.tables)
    if args.postgres:
        copy(args.dir / "catalog.ducklake", "postgres", args.postgres)


if __name__ == "__main__":
    main()
