"""Arguments of each type, as SQL that gives them that type in a call and in a column of VALUES."""

import re
from functools import cache
from typing import NamedTuple

from harness.duck import quote

TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"
DECIMAL = "DECIMAL(9,3)"
STRUCT = "STRUCT(a INTEGER, b VARCHAR)"
INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}


class Argument(NamedTuple):
    sql: str
    type: str
    """Empty for what cannot be a column, such as a lambda."""
    extreme: bool = False


# For each type: its ordinary values, all different, and its extreme ones.
# Ordinary numbers are small, since they also stand for sizes.
MOMENTS = (
    "2024-02-29 13:45:56.789123|2021-01-03 00:00:00|1999-12-31 23:59:59.999999"
    "|1969-07-20 20:17:40.5|2024-12-30 06:00:00|2000-01-31 12:30:00"
)
FAR_MOMENTS = "0001-01-01 00:00:00|9999-12-31 23:59:59.999999|12345-06-07 08:09:10|infinity"
TEXTS = {
    "BOOLEAN": ("true|false", ""),
    DECIMAL: ("2.5|-1.5|0.125|17.455|0|-0.5", "999999.999|-999999.999|0.001"),
    "FLOAT": ("2.5|-1.5|0.125|17|0|0.1", "nan|inf|3e38|-inf|-0.0"),
    "DOUBLE": ("2.5|-1.5|0.125|17|0|-0.5|1|0.1", "nan|inf|1e308|-inf|-0.0|5e-324|1e15"),
    "VARCHAR": (
        "Hello, World|l|abc|Ünï ß İ 🦆|| a b  |12|a,b,,c|e\u0301é|it's 50%_\\",
        "",
    ),
    "BLOB": (r"abc|\xAA\x00\xFF||a|\xC3\xBC|B", ""),
    "DATE": (
        "2024-02-29|2021-01-03|1999-12-31|1969-07-20|2024-12-30|2000-01-31",
        "0001-01-01|9999-12-31|12345-06-07|infinity|-infinity|0044-03-15 (BC)",
    ),
    "TIME": ("13:45:56.789123|00:00:00|23:59:59.999999|06:00:00|12:30:00.5", "24:00:00"),
    "TIMESTAMP": (MOMENTS, FAR_MOMENTS + "|-infinity"),
    TIMESTAMPTZ: (MOMENTS + "|2024-03-31 01:30:00+05:30", FAR_MOMENTS),
    "TIMESTAMP_NS": (MOMENTS + "|2021-08-03 11:59:44.123456789", ""),
    "INTERVAL": (
        "2 days|1 month|90 minutes|-3 days|1 year 2 months 3 days 4 hours 6.789 seconds|0 days"
        "|9 days 12 hours|36 hours|-14 months",
        "1 microsecond|-1 day 04:05:06|2147483647 days|100000 years",
    ),
    "UUID": (
        "019482e4-1441-7aad-8127-eec99573b0a0|550e8400-e29b-41d4-a716-446655440000"
        "|f47ac10b-58cc-4372-a567-0e02b2c3d479|00000000-0000-0000-0000-000000000000"
        "|ffffffff-ffff-ffff-ffff-ffffffffffff",
        "",
    ),
    "JSON": (
        '{"a": {"b": [1, 2.50, "x"]}, "c": null, "d e": "é\\n", "f": true}|[1, [2, 3], {"a": 4}]'
        '|"text"|null|{}|[]|-1.5|{"a": 1, "c": "2"}',
        '{"a": 1, "a": 2}|18446744073709551616|[1e2, 1E-7, -0.0]|"\\ud83e\\udd86"',
    ),
}
for name, bits in INTEGER_BITS.items():
    # The wire holds 38 digits.
    most, unsigned_most = (min(2**power, 10**38) - 1 for power in (bits - 1, bits))
    TEXTS[name] = ("2|-1|7|0|100|1|-3", f"{most}|{-most - (bits < 128)}")
    TEXTS[f"U{name}"] = ("2|1|7|0|100|3", f"{unsigned_most}")


def literal(text: str, kind: str) -> str:
    if kind == "VARCHAR":
        return quote(text)
    # Without the cast, -2147483648 would be a BIGINT.
    if kind == "BOOLEAN" or (kind == "INTEGER" and len(text) < 10):
        return text
    return f"{quote(text)}::{spelled(kind)}"


def spelled(kind: str) -> str:
    return kind.replace(TIMESTAMPTZ, "TIMESTAMPTZ")


def null(kind: str) -> Argument:
    return Argument(f"NULL::{spelled(kind)}", kind)


@cache
def arguments(kind: str) -> tuple[Argument, ...]:
    """The most ordinary comes first. There is none for a type that cannot be generated."""
    ordinary, extreme = written(kind)
    found = [Argument(sql, kind) for sql in ordinary] + [Argument(s, kind, True) for s in extreme]
    return (*found, null(kind)) if found else ()


def ordinary_values(kind: str, count: int) -> list[str]:
    """Repeats them if the type has too few, and is empty if it has none."""
    return (written(kind)[0] * count)[:count]


def written(kind: str) -> tuple[list[str], list[str]]:
    """A type's ordinary and extreme values."""
    if kind in TEXTS:
        ordinary, extreme = ([literal(t, kind) for t in s.split("|") if s] for s in TEXTS[kind])
        return ordinary, extreme
    if kind.endswith("[]") and (items := ordinary_values(kind[:-2], 5)):
        a, b, c, d, e = items
        gap = null(kind[:-2]).sql
        lists = [[a, b, c], [c, a, gap, a, d], [b], [e, d, b], [gap]]
        far = written(kind[:-2])[1][:3]
        ordinary = [f"[{', '.join(items)}]" for items in lists] + [f"[]::{spelled(kind)}"]
        return ordinary, [f"[{', '.join(far)}]"] if far else []
    if found := re.fullmatch(r"MAP\((\w+), (.*)\)", kind):
        keys, values = (ordinary_values(part, 3) for part in found.groups())
        if keys and values:
            maps = [(keys, values), (keys[:1], [null(found[2]).sql]), (keys[::-1], values)]
            ordinary = [f"map([{', '.join(k)}], [{', '.join(v)}])" for k, v in maps]
            return [*ordinary, f"map([]::{found[1]}[], []::{spelled(found[2])}[])"], []
    if kind == STRUCT:
        pairs = [(2, "'x'"), (-1, "'é'"), (2, "NULL::VARCHAR"), ("NULL::INTEGER", "''"), (7, "'y'")]
        return [f"{{'a': {a}, 'b': {b}}}" for a, b in pairs], []
    return [], []
