"""Sends rows as ADBC does, and reads a lake as both engines see it."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, Literal

import pyarrow as pa

from harness.adbc import FAILURES, Session, refusal_of

from .targets import Target, patiently

NAMES = count()
Mode = Literal["create", "append", "replace", "create_append"]


def new_name() -> str:
    """For a table in a lake that tests share."""
    return f"t_{next(NAMES)}"


def numbers(start: int, stop: int) -> pa.Table:
    return pa.table({"n": pa.array(range(start, stop), pa.int64())})


def noise(mebibytes: int) -> pa.Table:
    """Rows that do not compress."""
    return pa.table({"b": [random.randbytes(1 << 16) for _ in range(16 * mebibytes)]})


def stream(schema: pa.Schema, parts: Iterable[pa.Table]) -> pa.RecordBatchReader:
    """Takes each part only when the driver asks for it."""
    batches = (batch for part in parts for batch in part.to_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)


def ingest(session: Session, table: str, rows: Any, mode: Mode = "create", **options: Any) -> int:
    with session.connection.cursor() as cursor:
        return int(cursor.adbc_ingest(table, rows, mode, **options))


def execute_many(session: Session, sql: str, rows: Any) -> int:
    with session.connection.cursor() as cursor:
        cursor.executemany(sql, rows)
        return int(cursor.rowcount)


@contextmanager
def failing(*codes: str, naming: str = "") -> Iterator[None]:
    """Expects the driver to raise one of these gRPC codes, such as "Aborted"."""
    try:
        yield
    except FAILURES as error:
        code, message = refusal_of(error)
        assert code in codes and naming in message, f"expected {codes}, {naming!r}: {message}"
    else:
        raise AssertionError(f"expected {' or '.join(codes)}, but the call succeeded")


@contextmanager
def unchanged(lake: Target) -> Iterator[None]:
    """The block makes no snapshot, and leaves no file."""
    head, files = lake.head(), lake.files()
    yield
    assert (lake.head(), lake.files()) == (head, files)


@contextmanager
def one_snapshot(lake: Target) -> Iterator[None]:
    head = lake.head()
    yield
    assert lake.head() == head + 1


def agreed(lake: Target, sql: str) -> list[tuple[Any, ...]]:
    """The rows of a query, which Lakeflight and DuckDB must both give."""
    ours = lake.sql.rows(sql)
    with lake.duckdb() as con:
        theirs = patiently(lambda: con.execute(sql).fetchall())
    assert ours == theirs, f"{sql}\nLakeflight: {ours[:20]}\nDuckDB: {theirs[:20]}"
    return ours


def deletions(table: str, first: int, last: int) -> str:
    """A query of how many rows each of those snapshots deleted."""
    feed = f"ducklake_table_deletions('lake', 'main', '{table}', {first}, {last})"
    return f"SELECT snapshot_id, count(*) FROM {feed} GROUP BY 1 ORDER BY 1"


def table_names(session: Session) -> set[str]:
    return set(session.values("SELECT table_name FROM ducklake.tables"))
