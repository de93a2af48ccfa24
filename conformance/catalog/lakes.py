"""Lakes that real DuckDB writes for these tests, and DuckDB's answers about them."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import duckdb

from harness import duck

Row = tuple[Any, ...]

SCRIPT = Path(__file__).with_name("every_feature.sql").read_text()
# The script's named snapshots that can still be read.
MARKS = ["loaded", "deleted", "altered", "partitioned", "before_rename", "latest"]
DUCKDB_TYPES = {
    "int8": "TINYINT",
    "int16": "SMALLINT",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "float32": "FLOAT",
    "float64": "DOUBLE",
    "timestamptz": "TIMESTAMP WITH TIME ZONE",
}


def write_every_feature(directory: Path) -> dict[str, int]:
    """Makes a lake in which each of the 28 tables has rows. Returns its named snapshots."""
    marks = {}
    with duck.sqlite_lake(directory) as con:
        for line in SCRIPT.replace("$DIRECTORY", str(directory)).splitlines():
            if line.startswith("-- mark "):
                [(marks[line.split()[-1]],)] = con.execute("FROM current_snapshot()").fetchall()
            elif line and not line.startswith("--"):
                con.execute(line)
    # A day apart, and spelled as writers in two time zones would.
    for (snapshot,) in edit(directory, "SELECT snapshot_id FROM ducklake_snapshot"):
        shift, zone = (timedelta(minutes=330), "+05:30") if snapshot % 2 else (timedelta(), "+00")
        text = f"{time_of(snapshot) + shift:%Y-%m-%d %H:%M:%S.%f}{zone}"
        update = "UPDATE ducklake_snapshot SET snapshot_time = ? WHERE snapshot_id = ?"
        edit(directory, update, text, snapshot)
    return marks


def time_of(snapshot: int) -> datetime:
    """When a snapshot of the lake with every feature was made."""
    return datetime(2025, 1, 1, 10, 0, 0, 123456, UTC) + timedelta(days=snapshot)


def edit(directory: Path, sql: str, *parameters: object) -> list[Row]:
    """Runs one statement on a lake's SQLite file, behind DuckDB's back."""
    with closing(sqlite3.connect(directory / "lake.sqlite", isolation_level=None)) as con:
        return con.execute(sql, parameters).fetchall()


@contextmanager
def duckdb_at(directory: Path, snapshot: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """DuckDB, reading the lake as it was at a snapshot."""
    pin = "" if snapshot is None else f", SNAPSHOT_VERSION {snapshot}"
    with duck.sqlite_lake(directory, f"READ_ONLY{pin}") as con:
        yield con


def bag(rows: Iterable[Iterable[Any]]) -> Counter[Row]:
    """Rows without their order, but with their duplicates."""
    return Counter(map(tuple, rows))


def visible_at(snapshot: int) -> str:
    return f"begin_snapshot <= {snapshot} AND coalesce(end_snapshot > {snapshot}, true)"


def duckdb_columns(fields: list[dict[str, Any]]) -> list[list[str]]:
    """One table's rows of ducklake.columns, as the names and types that DuckDB would describe."""

    def children(parent: int | None) -> list[list[str]]:
        own = [field for field in fields if field["parent_column"] == parent]
        own.sort(key=lambda field: field["column_order"])
        return [[field["column_name"], type_of(field)] for field in own]

    def type_of(field: dict[str, Any]) -> str:
        inner = children(field["column_id"])
        match field["column_type"]:
            case "list":
                return f"{inner[0][1]}[]"
            case "map":
                return f"MAP({inner[0][1]}, {inner[1][1]})"
            case "struct":
                return f"STRUCT({', '.join(map(' '.join, inner))})"
            case name:
                return DUCKDB_TYPES.get(name, name.upper())

    return children(None)
