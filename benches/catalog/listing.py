"""Three ways to list 20,000 tables of 20 columns, each from a cold cache."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
from bench import WIDE_TABLES, Bench, timed

from harness import duck, ipc, program, protocol
from harness.messages import pb

# Schema, table, position, name, and the type without its digits.
Column = tuple[str, str, int, str, str]
COLUMNS = "SELECT * FROM information_schema.columns"


def get_tables(server: program.Server) -> pa.Table:
    with protocol.Client(server.url) as client:
        return client.run(pb.CommandGetTables(include_schema=True))


def in_tables(tables: pa.Table) -> Iterator[Column]:
    for table in tables.to_pylist():
        for position, field in enumerate(ipc.schema(table["table_schema"]), 1):
            kind = field.metadata[b"ARROW:FLIGHT:SQL:TYPE_NAME"].decode()
            yield table["db_schema_name"], table["table_name"], position, field.name, kind


def query_columns(server: program.Server) -> pa.Table:
    return server.query(COLUMNS)


def in_columns(columns: pa.Table) -> Iterator[Column]:
    parts = ["table_schema", "table_name", "ordinal_position", "column_name", "data_type"]
    for schema, table, position, name, kind in ipc.rows(columns.select(parts)):
        yield schema, table, position, name, kind.partition("(")[0]


def get_objects(server: program.Server) -> pa.Table:
    with server.connect() as connection:
        return connection.adbc_get_objects().read_all()


def in_objects(catalogs: pa.Table) -> Iterator[Column]:
    parts = ["ordinal_position", "column_name", "xdbc_type_name"]
    for schema in catalogs["catalog_db_schemas"].combine_chunks().flatten():
        for table in schema["db_schema_tables"].values:
            owner = schema["db_schema_name"].as_py(), table["table_name"].as_py()
            columns = pa.Table.from_struct_array(table["table_columns"].values)
            for position, name, kind in ipc.rows(columns.select(parts)):
                yield *owner, position, name, kind


WAYS = {
    "GetTables with schemas": (get_tables, in_tables),
    "`information_schema.columns`": (query_columns, in_columns),
    "ADBC's GetObjects": (get_objects, in_objects),
}


def of_the_lake(columns: Iterable[Column]) -> list[Column]:
    """Without the catalog's own tables and views."""
    return sorted(column for column in columns if column[0].startswith("schema_"))


def processor_seconds(server: program.Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wide_catalog(bench: Bench) -> None:
    source = bench.source(WIDE_TABLES, WIDE_TABLES) / "catalog.ducklake"
    with duck.connect() as con:
        con.execute(f"ATTACH {duck.quote(f'ducklake:{source}')} AS lake (READ_ONLY)")
        expected = of_the_lake(in_columns(con.execute(COLUMNS).to_arrow_table()))
    if len(expected) != 20 * WIDE_TABLES:
        raise SystemExit(f"DuckDB lists {len(expected)} columns")

    def cost(
        ask: Callable[[program.Server], pa.Table],
        read: Callable[[pa.Table], Iterator[Column]],
        on_the_clock: bool = False,
    ) -> float:
        with program.serve(bench.catalog(WIDE_TABLES, WIDE_TABLES)) as server:
            before = processor_seconds(server)
            seconds, answer = timed(ask, server)
            used = processor_seconds(server) - before
        if of_the_lake(read(answer)) != expected:
            raise SystemExit(f"the columns of {ask.__name__} differ from DuckDB's")
        return seconds if on_the_clock else used

    for name, (ask, read) in WAYS.items():
        bench.in_units(f"20,000 tables, processor time: {name}", partial(cost, ask, read), 1)
    clock = partial(cost, get_tables, in_tables, on_the_clock=True)
    bench.in_units("20,000 tables, time on the clock: GetTables with schemas", clock, 1)
