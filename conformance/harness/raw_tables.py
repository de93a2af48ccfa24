"""The specification's 28 tables, as a source holds them and as a server gives them back."""

import tempfile
from collections import Counter
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from harness import adbc, duck
from harness.contents import ident
from harness.history_steps import METADATA
from harness.program import Server

Rows = Counter[tuple[Any, ...]]

# Scans five tables, so it shows a mix of two states. Expiry and merges change it too.
JOIN = """
    SELECT head, snapshots, t.table_id, t.table_name, t.end_snapshot AS table_end,
        f.data_file_id, f.begin_snapshot, f.end_snapshot, d.delete_file_id, s.record_count
    FROM {prefix}ducklake_table t
    LEFT JOIN {prefix}ducklake_table_stats s ON s.table_id = t.table_id
    LEFT JOIN {prefix}ducklake_data_file f ON f.table_id = t.table_id
    LEFT JOIN {prefix}ducklake_delete_file d ON d.data_file_id = f.data_file_id
    CROSS JOIN (
        SELECT max(snapshot_id) AS head, count(*) AS snapshots FROM {prefix}ducklake_snapshot) h"""
SERVED_JOIN = JOIN.format(prefix="ducklake.")


@cache
def specification() -> dict[str, dict[str, str]]:
    """Each table's columns and types, from a DuckDB catalog. SQLite has too few types to tell."""
    with tempfile.TemporaryDirectory() as directory, duck.connect() as con:
        con.execute(f"ATTACH {duck.quote(f'ducklake:{directory}/empty.ducklake')} AS lake")
        query = f"""
            SELECT table_name, column_name, replace(data_type, 'UUID', 'VARCHAR')
            FROM duckdb_columns() WHERE database_name = '{METADATA}' ORDER BY 1, column_index"""
        con.execute("DETACH lake")
        con.execute(f"ATTACH {duck.quote(f'{directory}/empty.ducklake')} AS {METADATA}")
        tables: dict[str, dict[str, str]] = {}
        for table, column, kind in con.execute(query).fetchall():
            tables.setdefault(table, {})[column] = kind
    assert len(tables) == 28
    return tables


def rows_of(answer: pa.Table) -> Rows:
    return Counter(adbc.rows_of(answer))


def query_of(table: str, place: str = METADATA) -> str:
    """Selects one table of a source in the specification's types."""
    columns = specification()[table].items()
    casts = ", ".join(f"{ident(name)}::{kind} AS {ident(name)}" for name, kind in columns)
    return f"SELECT {casts} FROM {place}.{table}"


def of_source(con: duckdb.DuckDBPyConnection, place: str = METADATA) -> dict[str, Rows]:
    """`place` is the database or schema that has the tables: by default, that of `lake`."""
    return {
        name: Counter(con.execute(query_of(name, place)).fetchall()) for name in specification()
    }


def joined(con: duckdb.DuckDBPyConnection) -> Rows:
    """What a server at the source's present state answers to SERVED_JOIN."""
    return Counter(con.execute(JOIN.format(prefix=f"{METADATA}.")).fetchall())


def of_server(server: Server) -> dict[str, Rows]:
    with server.session() as session:
        return {
            name: Counter(session.rows(f"SELECT * FROM ducklake.{name}"))
            for name in specification()
        }
