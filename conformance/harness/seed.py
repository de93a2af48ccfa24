"""Writes, with real DuckDB, the lake that the conformance suite expects a server to hold.

    cd conformance
    python -m harness.seed DIRECTORY [--data-path s3://BUCKET/PREFIX/]
    lakeflight import sqlite:DIRECTORY/lake.sqlite CATALOG

A bucket needs AWS_ENDPOINT, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
"""

import argparse
from pathlib import Path

import duckdb

from harness import duck, program
from harness.s3 import Access

# At this snapshot `orders` has ids 0 to 999. In the end it has 0 to 1499.
EARLY = 2
EARLY_ORDERS = 1000
ORDERS = 1500
NUMBERS = 300_000
LARGE_ROWS = 24

# Neither can finish while a test runs: the first sends no row, and the second never stops.
SLOW = "SELECT max((a.n + b.n) % 7) AS slow FROM numbers a, numbers b"
ENDLESS = "SELECT a.n AS x, b.n AS y FROM numbers a, numbers b"

# Each column of `kinds`, with its type and the value in its first row. The second row is NULL.
KINDS = {
    "flag": ("BOOLEAN", "true"),
    "i8": ("TINYINT", "-128"),
    "i16": ("SMALLINT", "-32768"),
    "i32": ("INTEGER", "-2147483648"),
    "i64": ("BIGINT", "9007199254740993"),
    "u8": ("UTINYINT", "200"),
    "u16": ("USMALLINT", "65535"),
    "u32": ("UINTEGER", "4294967295"),
    "u64": ("UBIGINT", "18446744073709551615"),
    "f32": ("FLOAT", "1.5"),
    "f64": ("DOUBLE", "-0.25"),
    "money": ("DECIMAL(9, 2)", "1234567.89"),
    "words": ("VARCHAR", "'naïve 湖'"),
    "raw": ("BLOB", r"'\x00\xFF'"),
    "uid": ("UUID", "'550e8400-e29b-41d4-a716-446655440000'"),
    "doc": ("JSON", "'[1,2]'"),
    "born": ("DATE", "'2026-01-31'"),
    "clock": ("TIME", "'12:34:56.789'"),
    "moment": ("TIMESTAMP", "'2026-01-31 12:34:56.000007'"),
    "zoned": ("TIMESTAMPTZ", "'2026-01-31 12:00:00+02'"),
    "span": ("INTERVAL", "'1 month 2 days 3 seconds'"),
    "tags": ("VARCHAR[]", "['a', NULL]"),
    "spot": ("STRUCT(x INTEGER, label VARCHAR)", "{x: 1, label: 'here'}"),
    "counts": ("MAP(VARCHAR, INTEGER)", "MAP {'k': 1}"),
}

_ORDERS = """INSERT INTO orders
    SELECT i, 'c' || i % 10, i * 1.25, DATE '2026-01-01' + (i % 28)::INTEGER
    FROM range({}, {}) t(i)"""

_SCRIPT = f"""
    CREATE TABLE orders (id BIGINT NOT NULL, customer VARCHAR, amount DECIMAL(12, 2), placed DATE);
    {_ORDERS.format(0, EARLY_ORDERS)};
    {_ORDERS.format(EARLY_ORDERS, ORDERS)};
    COMMENT ON COLUMN orders.amount IS 'In euros';
    CREATE VIEW late_orders AS SELECT id, amount FROM orders WHERE id >= {EARLY_ORDERS};

    -- As a LIKE pattern a_b matches a1b too, and a1b sorts first.
    CREATE TABLE a1b AS SELECT 1 AS with_digit;
    CREATE TABLE a_b AS SELECT 'x' AS with_underscore;
    CREATE TABLE "Odd ""Name"" 100%" AS SELECT 1 AS "Mixed Case";

    CREATE TABLE kinds (id INTEGER, {", ".join(f"{n} {t}" for n, (t, _) in KINDS.items())});
    INSERT INTO kinds VALUES (1, {", ".join(f"CAST({v} AS {t})" for t, v in KINDS.values())}),
        (2, {", ".join("NULL" for _ in KINDS)});

    CREATE TABLE numbers AS SELECT i AS n FROM range({NUMBERS}) t(i);
    -- Nearly all the bytes are in a few neighbouring rows, which defeats a split by row count.
    CREATE TABLE skewed AS
        SELECT i AS id, repeat('x', CASE WHEN i < {LARGE_ROWS} THEN 1048576 ELSE 1 END) AS payload
        FROM range(4000) t(i);

    CREATE SCHEMA sales;
    CREATE TABLE sales.orders AS SELECT 7 AS ticket;
    CREATE TABLE sales.items (id INTEGER, region VARCHAR);
    -- These values put percent signs in the files' paths.
    ALTER TABLE sales.items SET PARTITIONED BY (region);
    INSERT INTO sales.items SELECT i, ['eu', 'a b/c%', '%41'][i % 3 + 1] FROM range(30) t(i);
"""


def attach(
    directory: Path, data_path: str | None = None, access: Access | None = None
) -> duckdb.DuckDBPyConnection:
    """Opens or creates `directory`/lake.sqlite, with its files on disk or in a bucket."""
    directory.mkdir(parents=True, exist_ok=True)
    con = duck.connect("sqlite_scanner", *(["httpfs"] if access else []))
    if access:
        access.grant(con)
    files = duck.quote(data_path or f"{directory.resolve()}/data/")
    options = f"DATA_PATH {files}, DATA_INLINING_ROW_LIMIT 0"
    con.execute(f"ATTACH {duck.quote('ducklake:' + source(directory))} AS lake ({options})")
    con.execute("USE lake")
    return con


def source(directory: Path) -> str:
    return f"sqlite:{directory / 'lake.sqlite'}"


def write(directory: Path, data_path: str | None = None, access: Access | None = None) -> None:
    with attach(directory, data_path, access) as con:
        con.execute(_SCRIPT)


def catalog(directory: Path) -> Path:
    """Writes the lake in `directory`, imports it, and returns the catalog to serve."""
    write(directory)
    program.run("import", source(directory), directory / "catalog")
    return directory / "catalog"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--data-path")
    args = parser.parse_args()
    access = None
    if (args.data_path or "").startswith("s3://"):
        access = Access.from_environment()
        access.prepare_bucket(args.data_path.split("/")[2])
    write(args.directory, args.data_path, access)
    print(f"Wrote {source(args.directory)}")


if __name__ == "__main__":
    main()
