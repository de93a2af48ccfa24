"""What to pass for a parameter: which types stand for a generic one, and which values have a
meaning there, such as date parts, formats, patterns and paths."""

import re
from typing import NamedTuple

from . import function_values
from .function_catalog import Function, Overload
from .function_values import DECIMAL, STRUCT, TIMESTAMPTZ, Argument, literal, null

GENERIC = ["INTEGER", "VARCHAR", "DOUBLE", DECIMAL, "BOOLEAN", "DATE", "TIMESTAMP", "INTEGER[]"]
RARER_GENERIC = ["BIGINT", "INTERVAL", TIMESTAMPTZ, "BLOB", STRUCT]
# A call seldom has just the declared type, and the cast is a part of its meaning.
IMPLICIT = [("BIGINT", "INTEGER"), ("DOUBLE", "INTEGER"), ("DOUBLE", DECIMAL)]

# The types that a name implies, for a macro's parameter and for one that is declared as ANY.
NAMED_TYPES = {
    "l|arr|list": "T[]",
    "map": "MAP(K, V)",
    "key|sep|string|delimiter|text|pattern|param": "VARCHAR",
    r"dim|position|n|begin|end|size\[": "INTEGER",
    "bytes": "BIGINT",
    "interval": "INTERVAL",
}

# These allocate as much as an argument says, so they get no extreme values.
SIZED = (
    "repeat|[lr]pad|range|generate_series|(list|array)_resize|bar|bitstring(_agg)?|to_base"
    "|equi_width_bins"
)


class Meaning(NamedTuple):
    functions: str
    positions: tuple[int, ...]
    type: str
    values: list[str]


def texts(functions: str, positions: tuple[int, ...], values: str, by: str = " ") -> Meaning:
    return typed(functions, positions, "VARCHAR", values, by)


def typed(functions: str, at: tuple[int, ...], kind: str, values: str, by: str = " ") -> Meaning:
    return Meaning(functions, at, kind, [literal(value, kind) for value in values.split(by)])


PARTS = (
    "day year month hour minute second millisecond microsecond week quarter decade century"
    " millennium dow isodow doy isoyear yearweek epoch era julian timezone timezone_hour"
    " DAYS y mon h ms us weekday"
)
FORMATS = (
    "%Y-%m-%d %H:%M:%S|%Y-%m-%d|%d/%m/%y|%a %A %b %B|%-d %-m %-y %-H %-I %-M %-S %-j|%I:%M %p"
    "|%j %U %W %w|%G-%V-%u|%f %g %n|%c|%x %X|%z %Z|é %%||%Y-%m-%dT%H:%M:%S.%f%z|%d %b %Y"
)
WRITTEN_TIMES = (
    "2024-02-29 13:45:56|2023-02-29 00:00:00|2024-2-9 1:2:3| 1969-07-20  20:17:40 |2024-02-29"
    "|31/12/69|12:05 AM|2024-02-29T13:45:56.5+05:30|7 jul 1999|"
)
PATTERNS = r"(l+)(o)? [a-z] ^ $ . (\w+),\s(\w+) \d+ \b (?i)h l* a|b \pL .*? [[:upper:]] (x)?l \W ("
DOCUMENTS = "|".join(function_values.TEXTS["JSON"]) + "|{a|"
JSON_READERS = "->>|json_(extract.*|value|exists|keys|type|array_length)"
JSON_SHAPERS = "(from_json|json_transform)(_strict)?"
JSON_TAKERS = f"{JSON_READERS}|{JSON_SHAPERS}|json(_valid|_structure|_contains)?"
LIST_SORTS = "(list|array)_(sort|grade_up)"
QUANTILES = "quantile(_cont|_disc)?"

MEANINGS = [
    texts("date_?(part|diff|sub|trunc)", (0,), PARTS),
    Meaning("date_?part", (0,), "VARCHAR[]", ["['year', 'month', 'day']", "['hour', 'epoch']"]),
    texts("strftime", (0, 1), FORMATS, "|"),
    texts("(try_)?strptime", (0,), WRITTEN_TIMES, "|"),
    texts("(try_)?strptime", (1,), FORMATS, "|"),
    Meaning("(try_)?strptime", (1,), "VARCHAR[]", ["['%Y-%m-%d', '%Y-%m-%d %H:%M:%S']"]),
    texts("timezone|time_bucket|make_timestamptz", (0, 2, 6), "Europe/Berlin UTC Asia/Kolkata x"),
    typed("make_(date|timestamp(tz)?)", (1, 2), "BIGINT", "2 1 12 13 29 31 0 -1"),
    # A shorter step between two ordinary times would make millions of elements.
    typed("range|generate_series", (2,), "INTERVAL", "1 year|7 months|-400 days|9000 hours", "|"),
    texts("regexp_(?!escape).*|str(ing)?_split_regex", (1,), PATTERNS + " "),
    texts("regexp_replace", (2,), r"- \1 <\0\2> $1 \\ é "),
    texts("regexp_(replace|extract.*)", (3,), "i g gi c s l m "),
    texts("regexp_(matches|full_match|split_to_array)|str(ing)?_split_regex", (2,), "i c s l m "),
    texts(r"!?~~\*?|.*like_escape", (1,), r"H% %L% _ % a_c %\ %\%% %$%% ü% "),
    texts(".*like_escape", (2,), "$ \\ % é "),
    texts("~~~", (1,), "H* ? [a-c]* [!a]* * "),
    texts(".*split.*|string_to_array|array_to_string.*|string_agg|group_concat|listagg", (1,),
          ",|l||, |🦆", "|"),
    texts("format", (0,), "{}|{} and {}|{1}{0}|{:>8}|{:.2f}|{:05d}|{:,}|{:x}|{:e}|{{}}|", "|"),
    texts("printf", (0,), "%s|%d|%s %s|%5d|%-8s.|%.2f|%05d|%x|%e|%g|%c|%,d|%%|", "|"),
    texts(JSON_TAKERS, (0,), DOCUMENTS, "|"),
    texts("json_contains", (1,), '1|{"a": 4}|"x"|[2]|null', "|"),
    texts(JSON_READERS, (1,), '$.a|a|$|$.a.b[1]|$.a.b[#-1]|$[0]|$[-1]|$.c|$.x|$."d e"|$.f|/a/b/2'
          "|$.*|$[*]|$..a||$.", "|"),
    Meaning(JSON_READERS, (1,), "VARCHAR[]", ["['$.a', '$.c', '$.x']", "[]::VARCHAR[]"]),
    texts(JSON_SHAPERS, (1,), '{"c": "INTEGER"}|{"a": "JSON", "x": "DATE"}|["DOUBLE"]|"TEXT"', "|"),
    texts(LIST_SORTS, (1,), "DESC ASC desc"),
    texts(LIST_SORTS, (2,), "NULLS FIRST|NULLS LAST", "|"),
    texts("(list|array)_reverse_sort", (1,), "NULLS FIRST|NULLS LAST", "|"),
    texts("aggregate|(list|array)_aggr(egate)?", (1,), "min max sum count avg string_agg list"),
    texts("(struct|array)_extract", (1,), "a b B i"),
    texts("from_hex|unhex", (0,), "2A ff00 abc g "),
    texts("from_binary|unbin", (0,), "0110 1111111100000001 2 "),
    texts("from_base64", (0,), "QQ== w7w= QQ QUJD "),
    texts("url_decode", (0,), "a%20b+c %C3%BC %zz % %FF "),
    texts("create_sort_key", (1,), "ASC NULLS LAST|DESC NULLS FIRST", "|"),
    texts("decode", (1,), "replace ignore strict"),
    texts("parse_(dir.*|filename|path)", (0,), r"a/b/c.tar.gz /a/ a\b.c / .é "),
    texts("parse_(dir.*|filename|path)", (1, 2), "system both_slash forward_slash backslash"),
    texts("parse_formatted_bytes", (0,), "16 KiB|1.5GB|0 bytes|12|-1 kB", "|"),
    texts("hamming|mismatches", (0, 1), "duck luck dück DUCK d "),
    typed(QUANTILES, (1,), "DOUBLE", "0.5 0.25 0.9 0 1 -0.25"),
    Meaning(QUANTILES, (1,), "DOUBLE[]", ["[0.25, 0.5, 0.75]", "[0.9, 0.1]"]),
    Meaning("(list|array)_filter|filter", (1,), "LAMBDA",
            ["lambda x: x IS NOT NULL", "x -> x > 1", "(x, i) -> i > 1", "lambda x: NULL"]),
    Meaning("(list_|array_)?(transform|apply)", (1,), "LAMBDA",
            ["lambda x: x IS NULL", "x -> x + 1", "lambda x, i: i", "x -> [x, x]"]),
    Meaning("(list_|array_)?reduce", (1,), "LAMBDA",
            ["lambda x, y: coalesce(y, x)", "(x, y) -> x - y", "lambda x, y, i: x + y * i"]),
]  # fmt: skip

# Calls to start from, for what no signature describes and DuckDB's examples leave out.
STARTS = {
    "format": ["'{}', 2.5::DOUBLE", "'{}', 1234", "'{}', 'é'", "'{} {}', DATE '2024-02-29', true"],
    "printf": ["'%f', 2.5::DOUBLE", "'%d', 1234", "'%s', 'é'", "'%s', DATE '2024-02-29'"],
    "json_object": ["'a', 1, 'b', 'x'", "'a', [2.5::DOUBLE]", "'a', DATE '2024-02-29'"],
    "map_concat": ["map(['a', 'l'], [1, 2]), map(['l'], [3])"],
    "map_from_entries": ["[{'k': 'a', 'v': 1}, {'k': 'b', 'v': NULL}]"],
    "list_zip": ["[1, 2], ['a']"],
    "array_zip": ["[1, 2], ['a']"],
    "list_slice": ["'Hello🦆', 2, 4"],
    "array_slice": ["'Hello🦆', 2, 4"],
    "struct_insert": ["{'a': 2, 'b': 'x'}, 1"],
    "struct_update": ["{'a': 2, 'b': 'x'}, 'y'"],
    "round_even": ["2.5::DOUBLE, 0"],
    "roundbankers": ["2.5::DOUBLE, 0"],
}


def meaningful(function: Function, position: int, kind: str) -> list[Argument]:
    """The values that have a meaning for this parameter, if it is more than its type."""
    for meaning in MEANINGS:
        fits = meaning.type == kind and position in meaning.positions
        if fits and function.matches(meaning.functions):
            if kind == "LAMBDA":
                return [Argument(sql, "") for sql in meaning.values]
            return [*(Argument(sql, kind) for sql in meaning.values), null(kind)]
    return []


def choices(function: Function, position: int, kind: str) -> list[Argument]:
    """The values to try for a parameter, the most ordinary first."""
    found = meaningful(function, position, kind) or function_values.arguments(kind)
    sized = function.matches(SIZED)
    return [argument for argument in found if not (sized and argument.extreme)]


def signatures(function: Function) -> list[tuple[str, ...]]:
    """The concrete types of every overload whose arguments can be generated."""
    found = [types for overload in function.overloads for types in concrete(overload)]
    for declared, given in IMPLICIT:
        found += [tuple(given if kind == declared else kind for kind in types) for types in found]
    return [
        types
        for types in dict.fromkeys(found)
        if all(choices(function, position, kind) for position, kind in enumerate(types))
    ]


def concrete(overload: Overload) -> list[tuple[str, ...]]:
    """One type stands for all of an overload's generic parameters at a time."""
    declared = [
        implied(name) if kind in (None, "ANY") else str(kind)
        for name, kind in zip(overload.names, overload.types, strict=True)
    ]
    extras = [[], [overload.varargs], [overload.varargs] * 2] if overload.varargs else [[]]
    # A list of each rarer type would say little more than the type itself.
    elements = GENERIC + ([] if any(kind.endswith("]") for kind in declared) else RARER_GENERIC)
    return [
        tuple(substituted(kind, element) for kind in declared + extra)
        for extra in extras
        for element in elements
    ]


def implied(name: str) -> str:
    return next((kind for names, kind in NAMED_TYPES.items() if re.fullmatch(names, name)), "T")


def substituted(kind: str, element: str) -> str:
    kind = {"DECIMAL": DECIMAL, "STRUCT": STRUCT}.get(kind, kind)
    return re.sub(r"\b(ANY|T|V)\b", element, re.sub(r"\bK\b", "VARCHAR", kind))
