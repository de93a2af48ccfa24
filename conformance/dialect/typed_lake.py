"""The tables `t` and `u` that generated statements read. They have the same columns.

`id` is unique and never NULL. The numbers are small enough that most arithmetic does not overflow.
"""

import random

from harness.duck import quote

ROWS = {"t": 24, "u": 9}

# For each column: its kind in `typed_forms`, its type, and its values as text, between bars.
COLUMNS = {
    "b": ("bool", "BOOLEAN", "true|false"),
    "i8": ("int", "TINYINT", "0|1|-1|2|7|-5|11"),
    "i16": ("int", "SMALLINT", "0|1|-2|3|12|-45|150"),
    "i32": ("int", "INTEGER", "0|1|-1|7|-7|100|2024|-30000"),
    "i64": ("int", "BIGINT", "0|1|-3|10|255|86400|-1000003|3000000000"),
    "n": ("small", "INTEGER", "0|1|2|3|5|-1|-2"),
    "d2": ("decimal", "DECIMAL(9, 2)", "0|1|0.5|-0.5|2.5|-1.25|19.99|1234.56"),
    "d5": ("decimal", "DECIMAL(20, 5)", "0|7|1.5|-2.5|0.00001|3.14159|-98765.4321"),
    "f32": ("float", "FLOAT", "0|1|0.1|-1.5|2.5|100.25|-0.001"),
    "f64": ("float", "DOUBLE", "0|1|0.1|0.5|-2.5|3.5|1e-7|-123.456|1e15"),
    "s": (
        "text",
        "VARCHAR",
        "|a|abc|ABC|Hello World| pad |a,b,,c|50%_off|Zoë|ñandú|日本語|a\\b|🦆x",
    ),
    "digits": ("numeral", "VARCHAR", "0|1|12|-7|12.0|2.5|-0.5| 42 |1e2|+3|1_000|0x1F|true|x|"),
    "stamp": (
        "datelike",
        "VARCHAR",
        "2024-02-29|2023-02-29|2024-1-5|2021-01-03 04:05:06|2020-12-31T23:59:59.5|"
        "2024-03-10 01:30:00+02|12:30|07:08:09.25|3 days|soon",
    ),
    "d": ("date", "DATE", "1970-01-01|1969-12-31|2000-02-29|2021-01-03|2024-01-31|2024-12-30"),
    "tm": ("time", "TIME", "00:00:00|12:00:00|07:08:09.25|23:59:59.999999|18:30:00"),
    "ts": (
        "timestamp",
        "TIMESTAMP",
        "1970-01-01 00:00:00|1969-12-31 23:59:59.5|2000-02-29 12:00:00|2024-01-31 00:00:00|"
        "2021-01-03 04:05:06.789|2024-12-30 23:59:59.999999",
    ),
    "tz": (
        "instant",
        "TIMESTAMPTZ",
        "1970-01-01 00:00:00+00|1965-06-15 08:00:00-05|2024-01-31 00:00:00+00|"
        "2024-03-10 07:30:00.25+00|2023-12-31 23:30:00-02",
    ),
    # DuckDB writes no negative interval to Parquet, and keeps only milliseconds.
    "iv": (
        "interval",
        "INTERVAL",
        "0 days|1 day|3 days|1 month|30 days|9 days 12 hours|36 hours|1 year 2 months 1.5 seconds",
    ),
    "li": ("ints", "INTEGER[]", "[]|[0]|[1, 2, 3]|[3, NULL, -1]|[2, 2, 7, 2]|[NULL]|[1, 2]"),
    "ls": ("texts", "VARCHAR[]", "[]|[a]|[b, a, abc]|[Zoë, NULL, '']|[日本語, 'x y', a, a]"),
    "st": (
        "struct",
        "STRUCT(a INTEGER, z VARCHAR)",
        "{a: 1, z: abc}|{a: 0, z: ''}|{a: -4, z: NULL}|{a: NULL, z: Zoë}|{a: NULL, z: NULL}",
    ),
    "m": ("map", "MAP(VARCHAR, INTEGER)", "{}|{a=1}|{b=-2, a=0}|{abc=NULL, Zoë=7}"),
    "j": (
        "json",
        "JSON",
        '{}|null|7|"abc"|[1, "a", null]|{"a":1,"b":"Zoë"}|{"a": {"b": [1, 2.50]}, "c": true}|'
        '{"a":null,"b":[-3,{"a":"日本語"}]}|{"b": "12", "a": -0.5}',
    ),
}


def creation(table: str) -> str:
    """Every column holds a NULL and, if the table is long enough, each of its values."""
    rng, count = random.Random(table), ROWS[table]
    columns = [[str(number) for number in range(1, count + 1)]]
    for _, _, values in COLUMNS.values():
        choices = ["NULL", *map(quote, values.split("|"))]
        cells = (choices * count)[:count]
        rng.shuffle(cells)
        columns.append(cells)
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))
    casts = ", ".join(f"{name}::{sql_type} AS {name}" for name, (_, sql_type, _) in COLUMNS.items())
    return (
        f"CREATE TABLE {table} AS SELECT id, {casts} "
        f"FROM (VALUES {rows}) AS given(id, {', '.join(COLUMNS)})"
    )
