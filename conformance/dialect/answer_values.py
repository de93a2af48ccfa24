"""Arrow values in a form that compares what they mean, whatever their width, unit or encoding.

Python's own dates hold neither infinity, nanoseconds nor a year past 9999, so times stay numbers.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

TOLERANCE = 1e-12
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@dataclass(frozen=True)
class Tagged:
    """A value that equals only another of its kind: a DATE is no TIMESTAMP, and `true` is not 1."""

    kind: str
    parts: tuple[Any, ...]
    names: tuple[str, ...] = ()
    """A struct's fields."""


Value: TypeAlias = None | int | float | Decimal | str | bytes | Tagged
Row: TypeAlias = tuple[Value, ...]


def rows_of(table: pa.Table) -> list[Row]:
    columns = [[v for chunk in column.chunks for v in values_of(chunk)] for column in table.columns]
    return list(zip(*columns, strict=True))


def values_of(array: pa.Array) -> list[Value]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return values_of(array.dictionary_decode())
    if pa.types.is_boolean(kind):
        return tagged("BOOLEAN", array.to_pylist())
    if pa.types.is_interval(kind):
        # DuckDB's export wraps a time of over 292 years, which Arrow's nanoseconds cannot hold.
        return tagged("INTERVAL", [span and tuple(span) for span in array.to_pylist()])
    if pa.types.is_date32(kind):
        return tagged("DATE", ticks(array, 1))
    if pa.types.is_time(kind):
        return tagged("TIME", ticks(array, NANOSECONDS[kind.unit]))
    if pa.types.is_timestamp(kind):
        name = "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
        return tagged(name, ticks(array, NANOSECONDS[kind.unit]))
    if pa.types.is_struct(kind):
        fields = [values_of(field) for field in array.flatten()]
        names = tuple(field.name for field in kind)
        return [
            Tagged("STRUCT", tuple(field[row] for field in fields), names) if valid else None
            for row, valid in enumerate(array.is_valid().to_pylist())
        ]
    if pa.types.is_union(kind):
        return [values_of(pa.repeat(item.value, 1))[0] if item.is_valid else None for item in array]
    if pa.types.is_map(kind):
        return [entries(item.values) if item.is_valid else None for item in array]
    if pa.types.is_nested(kind):
        return [Tagged("LIST", tuple(values_of(i.values))) if i.is_valid else None for i in array]
    return list(array.to_pylist())


def tagged(kind: str, values: list[Any]) -> list[Value]:
    return [None if value is None else Tagged(kind, (value,)) for value in values]


def ticks(array: pa.Array, scale: int) -> list[int | str | None]:
    """DuckDB writes infinity as the greatest number of the type, and negates that."""
    width = array.type.bit_width
    ends = {2 ** (width - 1) - 1: "infinity", 1 - 2 ** (width - 1): "-infinity"}
    numbers = array.view(pa.int32() if width == 32 else pa.int64()).to_pylist()
    return [None if number is None else ends.get(number, number * scale) for number in numbers]


def entries(pairs: pa.StructArray) -> Tagged:
    rows = zip(*map(values_of, pairs.flatten()), strict=True)
    return Tagged("MAP", tuple(Tagged("ENTRY", row) for row in rows))


def same(theirs: Value, ours: Value) -> bool:
    """Only where DuckDB has a float may ours be a little off."""
    if isinstance(theirs, Tagged) and isinstance(ours, Tagged):
        # The fields of DuckDB's `row(1, 2)` have no names, and ours need some.
        named_alike = theirs.names == ours.names or not any(theirs.names)
        return theirs.kind == ours.kind and named_alike and same_row(theirs.parts, ours.parts)
    if isinstance(theirs, float) and isinstance(ours, int | float | Decimal):
        both_nan = math.isnan(theirs) and math.isnan(ours)
        # Where terms near 1 cancel, what is left has their rounding errors.
        noise = 1e-15 if theirs and ours else 0
        return both_nan or math.isclose(theirs, ours, rel_tol=TOLERANCE, abs_tol=noise)
    if isinstance(theirs, Decimal) and isinstance(ours, float):
        return theirs in (ours, Decimal(repr(ours)))
    return theirs == ours


def same_row(theirs: Row, ours: Row) -> bool:
    return len(theirs) == len(ours) and all(map(same, theirs, ours))


def text_of(value: Value) -> str:
    """A value for a person to read, much as SQL would write it."""
    if not isinstance(value, Tagged):
        return "NULL" if value is None else str(value) if type(value) is Decimal else repr(value)
    match value.kind, value.parts:
        case "LIST" | "MAP", parts:
            return ("MAP" if value.kind == "MAP" else "") + f"[{', '.join(map(text_of, parts))}]"
        case "ENTRY", parts:
            return "=".join(map(text_of, parts))
        case "STRUCT", parts:
            fields = zip(value.names, map(text_of, parts), strict=True)
            return "{" + ", ".join(f"{name}: {text}" for name, text in fields) + "}"
        case "BOOLEAN", (truth,):
            return str(truth).lower()
        case "INTERVAL", ((months, days, nanoseconds),):
            return f"INTERVAL {months}mo {days}d {Decimal(nanoseconds) / 10**9:f}s"
        case "DATE", (int(days),):
            return f"DATE {np.datetime64(days, 'D')}"
        case kind, (int(nanoseconds),):
            seconds, fraction = divmod(nanoseconds, 10**9)
            clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            whole = clock if kind == "TIME" else np.datetime64(seconds, "s")
            return f"{kind} {whole}" + f".{fraction:09}".rstrip("0").rstrip(".")
    return f"{value.kind} {value.parts[0]}"
