"""A table's columns and rows, in one form for DuckDB's answers and for ours.

Values are DuckDB's text casts. Unlike Python's own types, those hold infinite dates and
nanoseconds, and make NaN equal to itself.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from harness import duck

Row = tuple[str | None, ...]

WIRE_TYPES = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "HUGEINT": pa.decimal128(38, 0),
    "UTINYINT": pa.int16(),
    "USMALLINT": pa.int32(),
    "UINTEGER": pa.int64(),
    "UBIGINT": pa.decimal128(20, 0),
    "UHUGEINT": pa.decimal128(38, 0),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": pa.string(),
    "JSON": pa.string(),
    "UUID": pa.string(),
    "BLOB": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIME WITH TIME ZONE": pa.time64("us"),
    "TIMESTAMP_S": pa.timestamp("s"),
    "TIMESTAMP_MS": pa.timestamp("ms"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP_NS": pa.timestamp("ns"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    "INTERVAL": pa.month_day_nano_interval(),
}


@dataclass
class Contents:
    """Column names with their DuckDB types, and the rows in no order."""

    columns: dict[str, str]
    rows: Counter[Row]

    @classmethod
    def of(cls, con: duckdb.DuckDBPyConnection, query: str) -> "Contents":
        """DuckDB's answer to a query."""
        relation = con.sql(query)
        columns = dict(zip(relation.columns, map(str, relation.types), strict=True))
        return cls(columns, Counter(relation.project("COLUMNS(*)::VARCHAR").fetchall()))

    def select(self, query: str) -> "Contents":
        """DuckDB's answer to a query over these rows, which it calls `t`. No lake is involved."""
        texts = {
            name: pa.array([row[index] for row in self.rows.elements()], pa.string())
            for index, name in enumerate(self.columns)
        }
        scratch().register("given", pa.table(texts))
        casts = ", ".join(f"{ident(n)}::{kind} AS {ident(n)}" for n, kind in self.columns.items())
        return Contents.of(scratch(), f"WITH t AS MATERIALIZED (SELECT {casts} FROM given) {query}")

    def differences(self, answer: pa.Table, *, types: bool = True) -> str:
        """Says how an answer differs in names, rows or wire types. Empty if it does not."""
        if answer.column_names != list(self.columns):
            return f"the columns are {answer.column_names}, not {list(self.columns)}"
        for field, kind in zip(answer.schema, self.columns.values(), strict=True):
            if types and plain(field.type) != (wanted := wire_type(scratch().sqltype(kind))):
                return f"{field.name} ({kind}) came as {field.type}, not {wanted}"
        scratch().register("given", answer)
        # The cast below must not round a wrong answer, such as 3.4 for 3, into the right one.
        for field, kind in zip(answer.schema, self.columns.values(), strict=True):
            if not types and (pa.types.is_floating(field.type) or pa.types.is_decimal(field.type)):
                name = ident(field.name)
                rounded = f"SELECT {name} FROM given WHERE {name}::{kind}::DOUBLE <> {name}::DOUBLE"
                if found := scratch().execute(rounded).fetchall():
                    return f"{field.name} has values that are no {kind}: {found[:3]}"
        casts = ", ".join(f"{ident(n)}::{kind}::VARCHAR" for n, kind in self.columns.items())
        rows = Counter(scratch().execute(f"SELECT {casts} FROM given").fetchall())
        if rows == self.rows:
            return ""
        missing, extra = list((self.rows - rows).elements()), list((rows - self.rows).elements())
        return (
            f"of {self.rows.total()} rows with columns {self.columns},\n"
            f"{len(missing)} are missing: {missing[:3]}\n{len(extra)} are extra: {extra[:3]}"
        )


@cache
def scratch() -> duckdb.DuckDBPyConnection:
    con = duck.connect()
    con.execute("SET threads = 1")
    return con


def ident(name: str) -> str:
    """A quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def children(kind: DuckDBPyType) -> dict[str, Any]:
    """A nested type's fields, or a decimal's precision and scale."""
    return dict(kind.children)


def wire_type(kind: DuckDBPyType) -> pa.DataType:
    """The Arrow type in which a client gets a lake's column."""
    match kind.id:
        case "decimal":
            return pa.decimal128(*children(kind).values())
        case "list":
            return pa.list_(*map(wire_type, children(kind).values()))
        case "map":
            return pa.map_(*map(wire_type, children(kind).values()))
        case "struct":
            return pa.struct({name: wire_type(child) for name, child in children(kind).items()})
    return WIRE_TYPES[str(kind)]


def plain(kind: pa.DataType) -> pa.DataType:
    """Drops what is free to vary: the names of list and map children, and the spelling of UTC."""
    if pa.types.is_map(kind):
        return pa.map_(plain(kind.key_type), plain(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(plain(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: plain(field.type) for field in kind})
    if pa.types.is_timestamp(kind) and kind.tz == "+00:00":
        return pa.timestamp(kind.unit, "UTC")
    return kind
