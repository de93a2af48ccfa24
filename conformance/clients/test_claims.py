"""What SqlInfo and the type list claim, each held to a statement. Functions: test_escapes.py."""

import datetime as dt
from decimal import Decimal

import grpc
import pyarrow as pa
import pytest

from harness.messages import pb
from harness.protocol import refused

ID = "SELECT id FROM kinds"
ORDER = "SELECT o.id FROM orders o WHERE o.id < 4 AND"
PAIR = "SELECT count(*) FROM kinds k {} JOIN sales.orders s ON k.id = s.ticket"

# By id, statements with their one column: all of them work if the flag is set, and none if not.
FLAGS = {
    500: {"CREATE DATABASE fresh": []},
    501: {"CREATE SCHEMA fresh": []},
    502: {"CREATE TABLE fresh (a INTEGER)": []},
    515: {"SELECT b FROM (SELECT 1 AS a, 2 b)": [2]},
    516: {"SELECT words || NULL FROM kinds": [None, None]},
    518: {"SELECT k.id FROM kinds k ORDER BY 1": [1, 2]},
    520: {f"{ID} ORDER BY 0 - id": [2, 1]},
    521: {f"{ID} ORDER BY born": [1, 2]},
    523: {
        r"SELECT 'a_' LIKE 'a\_' ESCAPE '\'": [True],
        "SELECT 'a_' LIKE 'a!_' ESCAPE '!'": [True],
    },
    527: {"CREATE TABLE fresh (a INTEGER PRIMARY KEY)": []},
    532: {"SELECT ticket FROM lake.sales.orders": [7]},
    536: {f"{ID} WHERE id = 1 FOR UPDATE": [1]},
    537: {"{call fresh()}": []},
    539: {
        f"{ORDER} EXISTS (SELECT 1 FROM kinds k WHERE k.id = o.id + 2)": [0],
        f"{ORDER} 2 = (SELECT max(k.id) FROM kinds k WHERE k.id = o.id)": [2],
        f"{ORDER} o.id - 129 IN (SELECT k.i8 FROM kinds k WHERE k.id = o.id)": [1],
    },
    563: {"BEGIN": [], "COMMIT": [], "ROLLBACK": []},
    573: {"SAVEPOINT fresh": []},
    574: {"SELECT :name": [None]},
    576: {"{? = call pi()}": []},
}

# By id and bit, statements that work if the bit is set.
BITS = {
    (522, 0): {"SELECT count(*) FROM kinds GROUP BY born": [1, 1]},
    (522, 1): {f"{ID} GROUP BY id, born ORDER BY id": [1, 2]},
    # ODBC's minimum grammar.
    (525, 0): {
        "SELECT ALL (id + 1) * 2 FROM kinds WHERE NOT id <> 1 OR id < 0": [4],
        "SELECT DISTINCT k.id FROM kinds k, orders ORDER BY 1 DESC": [2, 1],
    },
    # ODBC's core grammar.
    (525, 1): {
        "SELECT count(DISTINCT customer) + sum(ALL id) FROM orders WHERE id BETWEEN 1 AND 3": [9],
        "SELECT min(id) FROM orders GROUP BY customer HAVING max(id) IN (1499, -1)": [9],
        f"{ID} WHERE words IS NULL AND 'a' NOT LIKE 'b%'": [2],
    },
    # Entry SQL-92.
    (526, 0): {
        """SELECT "K".id AS "Id" FROM kinds "K" WHERE 'it''s' LIKE 'it_s' AND f64 < 1E0""": [1],
        "SELECT 'a_' LIKE 'a!_' ESCAPE '!'": [True],
        f"{ID} UNION SELECT ticket FROM sales.orders ORDER BY 1": [1, 2, 7],
    },
    (528, 1): {PAIR.format("LEFT OUTER"): [2], PAIR.format("RIGHT OUTER"): [1]},
    (528, 2): {
        PAIR.format("FULL OUTER"): [3],
        "SELECT count(*) FROM a1b FULL JOIN (kinds k FULL JOIN a_b ON k.id < 0) ON k.id = 1": [3],
    },
    (538, 0): {f"{ORDER} o.id > (SELECT max(id) FROM kinds)": [3]},
    (538, 1): {f"{ORDER} o.id = 0 AND NOT EXISTS ({ID} WHERE id = 3)": [0]},
    (538, 2): {f"{ORDER} o.id NOT IN ({ID}) ORDER BY 1": [0, 3]},
    (538, 3): {
        f"{ORDER} o.id > ALL ({ID})": [3],
        f"{ORDER} o.id > ANY ({ID}) ORDER BY 1": [2, 3],
        f"{ORDER} o.id = SOME ({ID}) ORDER BY 1": [1, 2],
        f"{ORDER} o.id > ALL (SELECT i8 FROM kinds)": [],
    },
    (540, 0): {"SELECT 1 UNION SELECT 1": [1]},
    (540, 1): {"SELECT 1 UNION ALL SELECT 1": [1, 1]},
    (564, 1): {"SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED": []},
    (564, 2): {"SET TRANSACTION ISOLATION LEVEL READ COMMITTED": []},
}
BITMASKS = [522, 525, 526, 528, 533, 534, 535, 538, 540, 564]

KEYWORDS = {
    "EXCLUDE": "SELECT * EXCLUDE (ticket), 1 FROM sales.orders",
    "EXPLAIN": "EXPLAIN SELECT 1",
    "ILIKE": "SELECT 1 WHERE 'A' ILIKE 'a'",
    "LIMIT": f"{ID} LIMIT 1",
    "OFFSET": f"{ID} OFFSET 1",
    "QUALIFY": f"{ID} QUALIFY row_number() OVER (ORDER BY id) = 1",
    "SAMPLE": f"{ID} USING SAMPLE 1",
    "SHOW": "SHOW SCHEMAS",
    "USE": "USE main",
}

# The protocol's SqlSupportsConvert, in order.
CONVERTIBLE = """BIGINT BINARY BIT CHAR DATE DECIMAL FLOAT INTEGER INTERVAL_DAY_TIME
    INTERVAL_YEAR_MONTH LONGVARBINARY LONGVARCHAR NUMERIC REAL SMALLINT TIME TIMESTAMP TINYINT
    VARBINARY VARCHAR""".split()  # noqa: SIM905
TEXTS = {"CHAR", "LONGVARCHAR", "VARCHAR"}
# For each of them but the texts and intervals: its type here, a value as text, and that value.
SAMPLES = {
    "BIGINT": ("BIGINT", "1", pa.scalar(1, pa.int64())),
    "INTEGER": ("INTEGER", "1", pa.scalar(1, pa.int32())),
    "SMALLINT": ("SMALLINT", "1", pa.scalar(1, pa.int16())),
    "TINYINT": ("TINYINT", "1", pa.scalar(1, pa.int8())),
    "FLOAT": ("DOUBLE", "1.0", pa.scalar(1, pa.float64())),
    "REAL": ("REAL", "1.0", pa.scalar(1, pa.float32())),
    **dict.fromkeys(["DECIMAL", "NUMERIC"], ("DECIMAL(9, 0)", "1", pa.scalar(Decimal(1)))),
    "BIT": ("BOOLEAN", "true", pa.scalar(True)),
    "DATE": ("DATE", "2026-01-31", pa.scalar(dt.date(2026, 1, 31))),
    "TIME": ("TIME", "00:00:00", pa.scalar(dt.time())),
    "TIMESTAMP": ("TIMESTAMP", "2026-01-31T00:00:00", pa.scalar(dt.datetime(2026, 1, 31))),
    **dict.fromkeys(["BINARY", "LONGVARBINARY", "VARBINARY"], ("BYTEA", "a", pa.scalar(b"a"))),
}

NESTED = {"LIST", "MAP", "STRUCT"}
# By code in the type list: what goes between a literal's prefix and suffix, and its value.
LITERALS = {
    -7: ("true", pa.scalar(True)),
    -6: ("1", pa.scalar(1, pa.int8())),
    -5: ("1", pa.scalar(1, pa.int64())),
    **dict.fromkeys([-4, -3, -2], ("00FF", pa.scalar(b"\x00\xff"))),
    **dict.fromkeys([-1, 1, 12], ("a", pa.scalar("a"))),
    **dict.fromkeys([2, 3], ("1", pa.scalar(Decimal(1)))),
    4: ("1", pa.scalar(1, pa.int32())),
    5: ("1", pa.scalar(1, pa.int16())),
    # To ODBC, FLOAT has double precision, and REAL has single.
    **dict.fromkeys([6, 8], ("1.5", pa.scalar(1.5))),
    7: ("1.5", pa.scalar(1.5, pa.float32())),
    10: ("2 days", pa.scalar(pa.MonthDayNano([0, 2, 0]))),
    91: ("2026-01-31", pa.scalar(dt.date(2026, 1, 31))),
    92: ("12:34:56", pa.scalar(dt.time(12, 34, 56))),
    93: ("2026-01-31 12:34:56", pa.scalar(dt.datetime(2026, 1, 31, 12, 34, 56))),
}


@pytest.fixture(scope="module")
def types(reader):
    return reader.run(pb.CommandGetXdbcTypeInfo()).to_pylist()


def column(client, sql):
    """The first column of the result, or the error's message."""
    try:
        return [row[0] for row in client.rows(sql)]
    except grpc.RpcError as error:
        return error.details()


def same(actual, expected):
    """Whether two scalars are equal but for a decimal's size, a time's unit or the zone."""
    return actual.type.id == expected.type.id and actual.cast(expected.type) == expected


@pytest.mark.parametrize("id_", FLAGS)
def test_a_flag_is_set_exactly_if_its_statements_work(reader, sql_info, id_):
    results = {sql: column(reader, sql) for sql in FLAGS[id_]}
    if sql_info[id_]:
        assert results == FLAGS[id_]
    else:
        assert all(isinstance(result, str) for result in results.values()), results


@pytest.mark.parametrize("id_", BITMASKS)
def test_each_bit_that_is_set_works(reader, sql_info, id_):
    for bit in range(32):
        if sql_info[id_] >> bit & 1:
            assert (id_, bit) in BITS, "no statement shows this claim"
            assert {sql: column(reader, sql) for sql in BITS[id_, bit]} == BITS[id_, bit]


def test_each_keyword_works_or_must_be_quoted_as_a_name(reader, sql_info):
    for keyword in sql_info[508]:
        if keyword in KEYWORDS:
            reader.run(KEYWORDS[keyword])
        else:
            assert isinstance(column(reader, f"SELECT 1 FROM a1b {keyword}"), str), keyword
            assert column(reader, f'SELECT 1 FROM a1b "{keyword}"') == [1]


def test_names_are_as_advertised(reader, sql_info):
    # 1 is case-insensitive.
    assert (sql_info[503], sql_info[505]) == (1, 1)
    quote = sql_info[504]
    assert reader.value(f"SELECT TICKET FROM Sales.{quote}ORDERS{quote}") == 7
    for extra in sql_info[514]:
        assert reader.run(f"SELECT 1 AS a{extra}b").column_names == [f"a{extra}b"]
    assert not sql_info[519]
    assert reader.value("SELECT a1b.with_digit FROM a1b a1b") == 1


def test_nulls_sort_as_advertised(reader, sql_info):
    # 3 is last in either direction.
    assert sql_info[507] == 3
    for direction in ("ASC", "DESC"):
        assert column(reader, f"{ID} ORDER BY born {direction}") == [1, 2]
        window = f"SELECT row_number() OVER (ORDER BY born {direction}) FROM kinds ORDER BY id"
        assert column(reader, window) == [1, 2]


def test_a_statement_may_be_as_long_as_advertised_and_no_longer(reader, sql_info):
    sql = "SELECT 1 --".ljust(sql_info[557], "-")
    assert reader.value(sql) == 1
    with refused("RESOURCE_EXHAUSTED"):
        reader.run(sql + "-")


def test_a_select_may_have_as_many_tables_as_advertised_and_no_more(reader, sql_info):
    def select(count):
        return "SELECT 1 FROM " + ", ".join(f"(SELECT 1) t{n}" for n in range(count))

    assert sql_info[560], "0 claims that there is no limit"
    assert reader.value(select(sql_info[560])) == 1
    with refused("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"):
        reader.run(select(sql_info[560] + 1))


def test_cancel_query_is_advertised_exactly_if_it_is_an_action(reader, sql_info):
    actions = {action.type for action in reader.stream("ListActions", [pb.Empty()], pb.ActionType)}
    assert sql_info[9] == ("CancelQuery" in actions)


def test_each_advertised_conversion_works(reader, sql_info):
    assert sql_info[517]
    for source, targets in sql_info[517]:
        source, calls, expected = CONVERTIBLE[source], [], []
        for target in (CONVERTIBLE[target] for target in targets):
            # A text stands for a value of the other side.
            kind, text, _ = SAMPLES.get(source) or SAMPLES.get(target) or ("", "a", None)
            operand = f"'{text}'" if source in TEXTS else f"CAST('{text}' AS {kind})"
            calls.append(f"{{fn CONVERT({operand}, SQL_{target})}} AS to_{target}")
            expected.append(pa.scalar(text) if target in TEXTS else SAMPLES[target][2])
        result = reader.run(f"SELECT {', '.join(calls)}")
        for call, (actual,), wanted in zip(calls, result.columns, expected, strict=True):
            assert same(actual, wanted), f"{call} is {actual!r}"


def test_each_flat_type_takes_its_literal_and_a_cast_to_its_name(reader, types):
    for row in (row for row in types if row["type_name"] not in NESTED):
        text, expected = LITERALS[row["data_type"]]
        literal = f"{row['literal_prefix'] or ''}{text}{row['literal_suffix'] or ''}"
        size = f"({row['column_size']}, 0)" if row["create_params"] else ""
        sql = f"SELECT CAST({literal} AS {row['type_name']}{size})"
        assert same(reader.run(sql)[0][0], expected), sql


def test_each_type_can_be_searched_as_advertised(reader, types):
    fields = reader.run("SELECT * FROM kinds LIMIT 0").schema
    names = {f.metadata[b"ARROW:FLIGHT:SQL:TYPE_NAME"].decode(): f.name for f in fields}
    # 2 allows all but LIKE, and 3 allows that too.
    operators = {0: [], 2: ["=", "<=", ">="], 3: ["=", "<=", ">=", "LIKE"]}
    tests = {
        f"{names[row['type_name']]} {operator} {names[row['type_name']]}_again"
        for row in types
        for operator in operators[row["searchable"]]
    }
    # Two columns, so that the planner cannot fold the comparison away.
    again = ", ".join(f"{name} AS {name}_again" for name in names.values())
    sql = f"""SELECT {", ".join(tests)}
        FROM kinds, (SELECT {again} FROM kinds WHERE id = 1) WHERE id = 1"""
    (results,) = reader.rows(sql)
    assert dict(zip(tests, results, strict=True)) == dict.fromkeys(tests, True)


def test_no_nested_type_has_the_code_of_a_flat_one(types):
    nested = {row["data_type"] for row in types if row["type_name"] in NESTED}
    flat = {row["data_type"] for row in types if row["type_name"] not in NESTED}
    assert nested
    assert not nested & {0, *flat}
