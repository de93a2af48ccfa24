"""Random column types and values for histories.

Only values that DuckDB keeps unchanged, both inlined and in Parquet, are drawn. Otherwise a flush
would alter snapshots that were already recorded.
"""

from random import Random

from duckdb.sqltypes import DuckDBPyType

from harness.contents import children, ident
from harness.duck import quote


def signed(bits: int) -> list[object]:
    return [-(2 ** (bits - 1)), -7, -1, 0, 1, 9, 10, 100, 2 ** (bits - 1) - 1]


def unsigned(bits: int) -> list[object]:
    return [0, 1, 9, 10, 100, 2 ** (bits - 1), 2**bits - 1]


FLOATS = ["0.0", "1.5", "-2.25", "0.1", "9.0", "10.0", "1e30", "-1e-30", "nan", "inf", "-inf"]
DAYS = ["1969-12-31", "1970-01-01", "2024-02-29", "2024-03-01", "2025-03-31", "2025-12-01"]
SECONDS = [f"{day} {clock}" for day in DAYS for clock in ("00:00:00", "23:59:59")]
TEXTS = ["", "a", "B", "eu", "NULL", "it's", "a,b", "a b/c%", " [x] ", '{"k"=\\}', "é日本🦆"]

VALUES: dict[str, list[object]] = {
    "BOOLEAN": ["true", "false"],
    "TINYINT": signed(8),
    "SMALLINT": signed(16),
    "INTEGER": signed(32),
    "BIGINT": signed(64),
    "UTINYINT": unsigned(8),
    "USMALLINT": unsigned(16),
    "UINTEGER": unsigned(32),
    "UBIGINT": unsigned(64),
    # Parquet gets 128-bit integers as doubles, so these are all exact doubles.
    "HUGEINT": [-(2**100), -1, 0, 10, 2**53, 2**70],
    "UHUGEINT": [0, 9, 10, 2**53, 2**100],
    "FLOAT": [*FLOATS],
    "DOUBLE": [*FLOATS],
    "DECIMAL(4,1)": ["-999.9", "0.0", "9.5", "10.0", "999.9"],
    "DECIMAL(18,3)": ["-0.001", "0", "9.5", "10.25", "999999999999999.999"],
    "DECIMAL(38,10)": ["-1.5", "0", "9.0000000001", "10", "9" * 28 + ".9999999999"],
    "VARCHAR": [*TEXTS],
    "BLOB": ["", "a", "\\x00\\xFF", "\\x27,\\x5C"],
    "JSON": ["1", '"a"', "null", '{"a": [1, "x,y"]}'],
    "UUID": [f"{d * 8}-{d * 4}-4000-8000-{d * 12}" for d in "078f"],
    "DATE": [*DAYS],
    "TIME": ["00:00:00", "09:30:00.5", "23:59:59.999999"],
    # Parquet loses the offset.
    "TIME WITH TIME ZONE": ["00:00:00+00", "09:30:00.5+00", "23:59:59.999999+00"],
    "TIMESTAMP_S": [*SECONDS],
    "TIMESTAMP_MS": [f"{second}.123" for second in SECONDS],
    "TIMESTAMP": [*SECONDS, "2024-02-29 12:00:00.123456"],
    "TIMESTAMP_NS": [f"{second}.123456789" for second in SECONDS],
    "TIMESTAMP WITH TIME ZONE": [
        f"{second}{zone}" for second in SECONDS for zone in ("+00", "-08")
    ],
    # Parquet loses microseconds, and DuckDB refuses to write a negative part.
    "INTERVAL": ["0 seconds", "14 months", "40 days", "1 month 2 days 03:04:05.678"],
}

WIDER = {
    "TINYINT": ["SMALLINT", "INTEGER", "BIGINT"],
    "SMALLINT": ["INTEGER", "BIGINT"],
    "INTEGER": ["BIGINT"],
    "UTINYINT": ["USMALLINT", "UINTEGER", "SMALLINT"],
    "USMALLINT": ["UINTEGER", "UBIGINT"],
    "UINTEGER": ["UBIGINT", "BIGINT"],
    "FLOAT": ["DOUBLE"],
    "DECIMAL(4,1)": ["DECIMAL(18,3)"],
    "DECIMAL(18,3)": ["DECIMAL(38,10)"],
    "DATE": ["TIMESTAMP"],
    "TIMESTAMP": ["TIMESTAMP WITH TIME ZONE"],
}
COMMON = ["TINYINT", "INTEGER", "FLOAT", "VARCHAR", "DATE", "TIMESTAMP"]


# DuckDB inlines a struct's fields as SQL, such as CAST('2024-02-29' AS DATE) and 'it''s', which it
# then cannot read back. Fields keep to the types and values that come back unchanged.
FIELD_TYPES = [
    kind for kind in VALUES if not kind.startswith(("TIME", "DATE", "INTERVAL", "UUID", "BLOB"))
]
NOT_IN_FIELDS = ("nan", "inf", "'", "\\")


def scalar_type(rng: Random, *, field: bool = False) -> str:
    kinds = COMMON if rng.random() < 0.4 else list(VALUES)
    kind = rng.choice([kind for kind in kinds if not field or kind in FIELD_TYPES])
    return without_json(kind) if field else kind


def without_json(kind: str) -> str:
    """DuckDB cannot read back JSON that it inlined within a list."""
    return kind.replace("JSON", "VARCHAR")


def column_type(rng: Random, depth: int = 2, *, field: bool = False) -> str:
    if not depth or rng.random() < 0.7:
        return scalar_type(rng, field=field)
    inner = without_json(column_type(rng, depth - 1))
    struct = (
        f"STRUCT(x {scalar_type(rng, field=True)}, y {column_type(rng, depth - 1, field=True)})"
    )
    key = rng.choice(["VARCHAR", "INTEGER"])
    return rng.choice([struct, struct, f"{inner}[]", f"{struct}[]", f"MAP({key}, {inner})"])


def value(rng: Random, kind: DuckDBPyType, *, field: bool = False) -> str:
    """An SQL expression of this type."""
    if rng.random() < 0.15:
        return f"NULL::{kind}"
    match kind.id:
        case "list":
            items = (value(rng, children(kind)["child"]) for _ in range(rng.randrange(4)))
            return f"[{', '.join(items)}]::{kind}"
        case "map":
            key, item = children(kind).values()
            keys = rng.sample(VALUES[str(key)], rng.randrange(3))
            entries = (f"{quote(k)}::{key}: {value(rng, item)}" for k in keys)
            return f"MAP {{{', '.join(entries)}}}::{kind}"
        case "struct":
            fields = (
                f"{ident(n)} := {value(rng, child, field=True)}"
                for n, child in children(kind).items()
            )
            return f"struct_pack({', '.join(fields)})"
    choices = VALUES[str(kind)]
    if field:
        choices = [each for each in choices if not any(bad in str(each) for bad in NOT_IN_FIELDS)]
    return f"{quote(rng.choice(choices))}::{kind}"


def varying(rng: Random, kind: DuckDBPyType) -> str:
    """An expression that picks among a few values by `id`. Few, so that files' bounds differ."""
    count = rng.randint(1, 4)
    arms = " ".join(f"WHEN {index} THEN {value(rng, kind)}" for index in range(count))
    return f"CASE id % {count} {arms} END"


def widened(rng: Random, kind: DuckDBPyType) -> str:
    """This type, with each part that can be widened made wider."""
    if kind.id == "list":
        return f"{widened(rng, children(kind)['child'])}[]"
    if kind.id == "map":
        key, item = children(kind).values()
        return f"MAP({key}, {widened(rng, item)})"
    if kind.id == "struct":
        fields = (f"{ident(n)} {widened(rng, child)}" for n, child in children(kind).items())
        return f"STRUCT({', '.join(fields)})"
    return rng.choice(WIDER.get(str(kind), [str(kind)]))


def structs(path: str, kind: DuckDBPyType) -> dict[str, list[str]]:
    """Each struct within a column: its path as ALTER TABLE spells it, and its field names."""
    if kind.id not in ("struct", "list", "map"):
        return {}
    found = {path: list(children(kind))} if kind.id == "struct" else {}
    for name, child in children(kind).items():
        found |= structs(f"{path}.{'element' if kind.id == 'list' else ident(name)}", child)
    return found
