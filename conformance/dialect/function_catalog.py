"""The scalar and aggregate functions of the installed DuckDB, and which of them are compared."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import duckdb

# Besides these, whatever DuckDB itself does not mark as CONSISTENT is left out: `random`, `now`,
# `nextval`, `sleep_ms`, `write_log` and their like.
LEFT_OUT = {
    "reads the clock or sleeps, unmarked": "ago|current_localtime(stamp)?|pg_sleep",
    "describes the process, its session or its catalog": (
        "version|user|(current|session)_.*|getvariable|get_block_size|inet_.*|has_.*_privilege"
        "|pg_(?!typeof|size_pretty).*|.*_description|format_(pg_)?type|map_to_pg_oid"
    ),
    "shows or serves DuckDB's own machinery": (
        "__internal_.*|icu_collate_.*|alias|vector_type|combine|finalize|json_(de)?serialize_.*"
        "|parse_duckdb_log_message"
    ),
    "is approximate": "(list_)?approx_.*|reservoir_quantile",
}
# `age(t)` counts from today.
LEFT_OUT_OVERLOADS = {("age", 1)}
# The catalog does not say which macros aggregate.
AGGREGATE_MACROS = "geomean|geometric_mean|wavg|weighted_avg|json_group_.*"
# What stands before each argument of the functions that take named ones.
LABELS = {
    "struct_pack": ["a := ", "b := "],
    "struct_insert": ["", "c := "],
    "struct_update": ["", "a := "],
    "union_value": ["a := "],
}

LISTING = """
    SELECT function_name, function_type, parameters, parameter_types, varargs, examples
    FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro')
    QUALIFY bool_and(coalesce(stability, 'CONSISTENT') = 'CONSISTENT')
        OVER (PARTITION BY function_name)
    ORDER BY ALL
"""


class Overload(NamedTuple):
    names: tuple[str, ...]
    types: tuple[str | None, ...]
    """A macro's parameters have none."""
    varargs: str | None


@dataclass
class Function:
    kind: str
    """`scalar` or `aggregate`."""
    name: str
    overloads: list[Overload] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def matches(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.name) is not None

    def applied(self, arguments: list[str]) -> str:
        if self.name == "position":
            return f"position({' IN '.join(reversed(arguments))})"
        if labels := LABELS.get(self.name):
            pairs = zip(labels, arguments, strict=False)
            arguments = [sql if ":=" in sql else label + sql for label, sql in pairs]
        if not is_operator(self.name):
            return f"{self.name}({', '.join(arguments)})"
        operands = [f"({argument})" for argument in arguments]
        if self.name.endswith("__postfix"):
            return operands[0] + self.name.removesuffix("__postfix")
        return f" {self.name} ".join(operands) if operands[1:] else self.name + operands[0]


def is_operator(name: str) -> bool:
    return not name[0].isalpha()


def connect() -> duckdb.DuckDBPyConnection:
    """A DuckDB that can reach no file and no host, whatever a later version's functions try."""
    con = duckdb.connect(
        config={
            "threads": 1,
            "memory_limit": "512MiB",
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # Some arguments give an internal error, which would fail every later statement.
            "disable_database_invalidation": True,
        }
    )
    con.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return con


def functions() -> list[Function]:
    with connect() as con:
        listing = con.execute(LISTING).fetchall()
    found: dict[str, Function] = {}
    for name, kind, names, types, varargs, examples in listing:
        if any(re.fullmatch(pattern, name) for pattern in LEFT_OUT.values()):
            continue
        aggregates = kind == "aggregate" or re.fullmatch(AGGREGATE_MACROS, name)
        function = found.setdefault(name, Function("aggregate" if aggregates else "scalar", name))
        if (name, len(types)) not in LEFT_OUT_OVERLOADS:
            function.overloads.append(Overload(tuple(names), tuple(types), varargs))
        written = (example.strip().rstrip(";") for example in examples or [])
        function.examples = list(dict.fromkeys([*function.examples, *filter(None, written)]))
    return list(found.values())
