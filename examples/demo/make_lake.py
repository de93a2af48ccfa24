#!/usr/bin/env python3
"""Writes lake/, the small DuckLake that `lakeflight demo` serves: half a year of an online shop.

    python examples/demo/make_lake.py

DuckDB writes every file and catalog row. Only the commit times are set afterwards, so that the
lake has a past to chart. The rows are the same on every run; file names and UUIDs are not.
"""

import contextlib
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "conformance"))
from harness import duck

LAKE = Path(__file__).resolve().parent / "lake"
START = datetime(2026, 1, 1)


class Commit(NamedTuple):
    time: datetime
    author: str
    message: str
    sql: str


# A hash stands in for a random number, so that a rerun makes the same rows.
PICK = "CREATE TEMP MACRO pick(seed, salt, n) AS (hash(hash(seed) % 1000003 + salt) % n)::INTEGER"

TABLES = """
CREATE SCHEMA sales;
CREATE SCHEMA web;
CREATE TABLE main.regions (region VARCHAR NOT NULL, name VARCHAR, currency VARCHAR);
CREATE TABLE main.products (product_id INTEGER NOT NULL, name VARCHAR, category VARCHAR,
                            list_price DECIMAL(10, 2), tags VARCHAR[]);
CREATE TABLE sales.customers (customer_id INTEGER NOT NULL, name VARCHAR, tier VARCHAR,
                              address STRUCT(city VARCHAR, country VARCHAR), signed_up DATE);
CREATE TABLE sales.orders (order_id BIGINT NOT NULL, customer_id INTEGER, region VARCHAR,
                           ordered_at TIMESTAMP, status VARCHAR, amount DECIMAL(10, 2));
CREATE TABLE sales.items (order_id BIGINT NOT NULL, line INTEGER, product_id INTEGER,
                          quantity INTEGER, price DECIMAL(10, 2));
CREATE TABLE web.page_views (viewed_at TIMESTAMP, customer_id INTEGER, page VARCHAR,
                             load_ms INTEGER);
ALTER TABLE sales.orders SET PARTITIONED BY (region);
"""

COMMENTS = """
COMMENT ON TABLE main.regions IS 'Sales regions. Small enough to live in the catalog itself';
COMMENT ON TABLE main.products IS 'Everything that the shop sells';
COMMENT ON TABLE sales.customers IS 'One row per account';
COMMENT ON TABLE sales.orders IS 'One row per order, partitioned by region';
COMMENT ON TABLE sales.items IS 'One row per order line';
COMMENT ON TABLE web.page_views IS 'Sampled page views, in many small files';
COMMENT ON COLUMN sales.items.price IS 'Unit price paid, in euros';
COMMENT ON COLUMN sales.orders.amount IS 'Sum of the order''s lines, in euros';
"""

REGIONS = """
INSERT INTO main.regions VALUES
    ('eu', 'Europe', 'EUR'), ('us', 'North America', 'USD'), ('apac', 'Asia Pacific', 'SGD')
"""

PRODUCTS = """
INSERT INTO main.products
SELECT range + 1, ['Alpine', 'Coastal', 'Forest', 'Tundra', 'Canyon'][1 + range // 8] || ' ' ||
       ['tent', 'stove', 'jacket', 'boots', 'paddle', 'dry bag', 'rope', 'helmet'][1 + range % 8],
       ['camping', 'clothing', 'paddling', 'climbing'][1 + range % 8 // 2],
       9.5 + 5 * pick(range, 1, 40), ['outdoor', 'waterproof', 'new'][:1 + pick(range, 2, 3)]
FROM range(40)
"""

CUSTOMERS = """
INSERT INTO sales.customers
SELECT range, 'Customer ' || range, ['basic', 'basic', 'plus', 'pro'][1 + pick(range, 3, 4)],
       [('Lisbon', 'PT'), ('Denver', 'US'), ('Osaka', 'JP'),
        ('Zürich', 'CH'), ('Toronto', 'CA'), ('Perth', 'AU')][1 + range % 6],
       DATE '{day}' - pick(range, 4, 80)
FROM range({first}, {last} + 1)
"""

ORDERS = """
CREATE OR REPLACE TEMP TABLE lines AS
SELECT id AS order_id, line, product_id, 1 + pick(id, 10 + line, 3) AS quantity,
       list_price * (1 - pick(id, 20, 3) / 10)::DECIMAL(2, 1) AS price
FROM range({first}, {first} + {count}) o(id), range(1, 4) l(line), main.products
WHERE line <= 1 + pick(id, 5, 3) AND product_id = 1 + pick(id, 30 + line, 40);
INSERT INTO sales.items FROM lines ORDER BY order_id, line;
INSERT INTO sales.orders
SELECT order_id, 1 + pick(order_id, 6, {customers}) AS customer,
       ['eu', 'us', 'apac'][1 + customer % 3],
       TIMESTAMP '{month}' + to_minutes((order_id - {first}) * 40000 // {count}),
       if(pick(order_id, 7, 12) = 0, 'cancelled', 'shipped'), sum(quantity * price) {channel}
FROM lines GROUP BY order_id ORDER BY order_id;
"""

PAGE_VIEWS = """
INSERT INTO web.page_views
SELECT TIMESTAMP '{time}' - to_minutes(range * 170), 1 + pick(range + {seed}, 8, 200),
       ['/', '/search', '/product', '/product', '/cart'][1 + pick(range + {seed}, 9, 5)],
       80 + pick(range + {seed}, 10, 900)
FROM range(1, 20 + pick({seed}, 11, 20))
"""

VIEWS = """
CREATE VIEW sales.revenue_by_region AS
    SELECT region, count(order_id) AS orders, sum(total) AS revenue
    FROM sales.orders WHERE status = 'shipped' GROUP BY region;
CREATE VIEW web.slow_pages AS
    SELECT viewed_at, page, load_ms FROM web.page_views WHERE load_ms > 900;
"""

# Day of the year, author, message, SQL.
EVENTS = [
    (0, "migrations", "Create the shop's tables", TABLES),
    (1, "migrations", "Describe the tables", COMMENTS),
    (2, "reference_data", "Load regions", REGIONS),
    (3, "reference_data", "Load products", PRODUCTS),
    (4, "crm_sync", "Load customers", CUSTOMERS.format(first=1, last=200, day="2026-01-01")),
    (
        66,
        "migrations",
        "Record each order's channel",
        "ALTER TABLE sales.orders ADD COLUMN channel VARCHAR DEFAULT 'web'",
    ),
    (
        75,
        "privacy_requests",
        "Erase closed accounts",
        "DELETE FROM sales.customers WHERE customer_id % 13 = 0",
    ),
    (89, "crm_sync", "Load customers", CUSTOMERS.format(first=201, last=320, day="2026-03-31")),
    (
        97,
        "migrations",
        "Rename amount to total",
        "ALTER TABLE sales.orders RENAME COLUMN amount TO total",
    ),
    (104, "migrations", "Add reporting views", VIEWS),
    (
        105,
        "migrations",
        "Describe the revenue view",
        "COMMENT ON VIEW sales.revenue_by_region IS 'Shipped orders only'",
    ),
    (
        125,
        "reference_data",
        "Raise prices of climbing gear",
        "UPDATE main.products SET list_price = list_price + 5 WHERE category = 'climbing'",
    ),
    (
        139,
        "returns",
        "Mark January's returns",
        "UPDATE sales.orders SET status = 'returned' "
        "WHERE order_id < 1300 AND order_id % 5 = 0 AND status = 'shipped'",
    ),
    (
        160,
        "retention",
        "Drop the lines of cancelled orders",
        "DELETE FROM sales.items WHERE order_id IN "
        "(SELECT order_id FROM sales.orders WHERE status = 'cancelled' AND order_id < 2200)",
    ),
    (
        170,
        "reference_data",
        "Open Latin America",
        "INSERT INTO main.regions VALUES ('latam', 'Latin America', 'BRL')",
    ),
]


def monthly_orders() -> Iterator[Commit]:
    first = 1000
    for month in range(1, 7):
        start, count = START.replace(month=month), 200 + 100 * month
        # These two follow EVENTS: March's orders are loaded after the column and the customers.
        channel = ", ['web', 'web', 'app'][1 + pick(order_id, 12, 3)]" if month >= 3 else ""
        customers = 320 if month > 3 else 200
        sql = ORDERS.format(
            first=first, count=count, month=start, channel=channel, customers=customers
        )
        loaded = start.replace(month=month + 1, hour=2)
        yield Commit(loaded, "orders_etl", f"Load orders of {start:%Y-%m}", sql)
        first += count


def history() -> list[Commit]:
    commits = [Commit(START + timedelta(days=day, hours=10), *rest) for day, *rest in EVENTS]
    for day in range(9, 182, 5):
        time = START + timedelta(days=day, hours=6)
        sql = PAGE_VIEWS.format(time=time, seed=day * 100)
        commits.append(Commit(time, "clickstream", f"Append page views to {time:%Y-%m-%d}", sql))
    return sorted([*commits, *monthly_orders()])


def main() -> None:
    shutil.rmtree(LAKE, ignore_errors=True)
    LAKE.mkdir()
    times = {0: START}
    # Delete files embed their data file's path, so DuckDB must only ever see a relative one.
    with contextlib.chdir(LAKE), duck.connect("sqlite_scanner") as con:
        con.execute(PICK)
        con.execute("ATTACH 'ducklake:sqlite:lake.sqlite' AS lake (DATA_PATH 'data/'); USE lake")
        con.execute("CALL lake.set_option('parquet_compression', 'zstd')")
        for commit in history():
            con.execute(f"BEGIN; {commit.sql}")
            con.execute("CALL lake.set_commit_message(?, ?)", [commit.author, commit.message])
            con.execute("COMMIT")
            [(snapshot,)] = con.execute("FROM lake.current_snapshot()").fetchall()
            assert snapshot not in times, f"{commit.message} changed nothing"
            times[snapshot] = commit.time
    with contextlib.closing(sqlite3.connect(LAKE / "lake.sqlite", isolation_level=None)) as catalog:
        catalog.executemany(
            "UPDATE ducklake_snapshot SET snapshot_time = ? WHERE snapshot_id = ?",
            [(f"{time}+00", snapshot) for snapshot, time in times.items()],
        )
        catalog.executescript("PRAGMA page_size = 1024; VACUUM")


if __name__ == "__main__":
    main()
