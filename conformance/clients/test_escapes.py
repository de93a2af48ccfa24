"""The escapes of ODBC and JDBC, which both drivers send as typed, and the functions advertised.

SqlInfo's lists name the functions of `{fn ...}`, so each must have the meaning that ODBC specifies,
also where the plain function of that name has another.
"""

import datetime as dt
import math
from decimal import Decimal

import pytest

from harness import ipc
from harness.protocol import refused

# Calls, each with its value on the first row of `kinds`. There `words` is 'naïve 湖', `born` is
# Saturday 2026-01-31, `clock` is 12:34:56.789, and `moment` is that day at 12:34:56.000007.
NUMERIC = {
    "ABS(f64)": 0.25,
    "ACOS(0.5)": math.acos(0.5),
    "ASIN(0.5)": math.asin(0.5),
    "ATAN(f32 * 2e0)": math.atan(3),
    # ODBC leaves the order in doubt. Every common driver takes the ordinate first.
    "ATAN2(1e0, 2e0)": math.atan2(1, 2),
    "CEILING(money)": 1234568,
    "CEILING(-1.5)": -1,
    "COS(id)": math.cos(1),
    "COT(id)": 1 / math.tan(1),
    "DEGREES(id)": math.degrees(1),
    "EXP(id)": math.e,
    "FLOOR(f64)": -1,
    "LOG(100)": math.log(100),
    "LOG10(100)": 2,
    "MOD(i64, 10)": 3,
    "MOD(-3 - 4, 1 + 2)": -1,
    "PI()": math.pi,
    "POWER(2, 10)": 1024,
    "POWER(f64, 2)": 0.0625,
    "RADIANS(180)": math.pi,
    "ROUND(money, 1)": Decimal("1234567.9"),
    "ROUND(1250, -2)": 1300,
    "SIGN(money)": 1,
    "SIGN(f64)": -1,
    "SIGN(0)": 0,
    "SIN(id)": math.sin(1),
    "SQRT(2)": math.sqrt(2),
    "TAN(id)": math.tan(1),
    "TRUNCATE(money, 1)": Decimal("1234567.8"),
    "TRUNCATE(f64, 1)": -0.2,
    "TRUNCATE(1299, -2)": 1200,
}
STRING = {
    "ASCII(words)": 110,
    "BIT_LENGTH(words)": 80,
    "CHAR(65)": "A",
    "CHAR_LENGTH('é  ')": 3,
    "CHARACTER_LENGTH(words)": 7,
    "CONCAT(words, '!')": "naïve 湖!",
    # As SqlInfo 516 says.
    "CONCAT(words, NULL)": None,
    "INSERT(words, 2, 3, 'ic')": "nice 湖",
    "LCASE('ÀB')": "àb",
    "LEFT(words, 3)": "naï",
    # Trailing blanks do not count.
    "LENGTH(' é  ')": 2,
    "LOCATE('ve', words)": 4,
    "LOCATE('x', words)": 0,
    "LOCATE('a', 'banana', 3)": 4,
    "LOCATE('b', 'banana', 3)": 0,
    "LTRIM('  a ')": "a ",
    "OCTET_LENGTH(words)": 10,
    "POSITION('ve' IN words)": 4,
    "REPEAT('ab', 2)": "abab",
    "REPLACE('banana', 'an', 'o')": "booa",
    "RIGHT(words, 3)": "e 湖",
    "RTRIM(' a  ')": " a",
    "SPACE(3)": "   ",
    "SUBSTRING(words, 3, 2)": "ïv",
    "UCASE(words)": "NAÏVE 湖",
}
SYSTEM = {
    "CONVERT(money, SQL_VARCHAR)": "1234567.89",
    "DATABASE()": "lake",
    "IFNULL(NULL, id)": 1,
    "IFNULL(words, 'none')": "naïve 湖",
}
DATETIME = {
    "DAYNAME(born)": "Saturday",
    "DAYOFMONTH(born)": 31,
    "DAYOFWEEK(born)": 7,
    "DAYOFWEEK({d '2026-02-01'})": 1,
    "DAYOFYEAR({d '2026-02-01'})": 32,
    "EXTRACT(MONTH FROM moment)": 1,
    "HOUR(clock)": 12,
    "HOUR(zoned)": 10,
    "MINUTE(moment)": 34,
    "MONTH(born)": 1,
    "MONTHNAME(moment)": "January",
    "QUARTER({d '2026-04-01'})": 2,
    "SECOND(clock)": 56,
    "TIMESTAMPADD(SQL_TSI_DAY, id, moment)": dt.datetime(2026, 2, 1, 12, 34, 56, 7),
    "TIMESTAMPDIFF(SQL_TSI_HOUR, born, moment)": 12,
    "WEEK(born)": 5,
    "YEAR(born)": 2026,
    "YEAR({d '9999-12-31'})": 9999,
}
# Calls with no fixed value, each with what its value must satisfy.
VARYING_NUMERIC = {"RAND()": lambda value: 0 <= value < 1}
VARYING_DATETIME = {
    **dict.fromkeys(["CURDATE()", "CURRENT_DATE()"], lambda value: type(value) is dt.date),
    **dict.fromkeys(["CURTIME()", "CURRENT_TIME()"], lambda value: type(value) is dt.time),
    **dict.fromkeys(["NOW()", "CURRENT_TIMESTAMP()"], lambda value: isinstance(value, dt.datetime)),
}

START = dt.datetime(2026, 1, 31, 12, 34, 56)
# Each unit, and the time that lies 3 of it after the start. A month's last day is not overrun.
THREE_UNITS_LATER = {
    "SECOND": START + dt.timedelta(seconds=3),
    "MINUTE": START + dt.timedelta(minutes=3),
    "HOUR": START + dt.timedelta(hours=3),
    "DAY": START + dt.timedelta(days=3),
    "WEEK": START + dt.timedelta(weeks=3),
    "MONTH": START.replace(month=4, day=30),
    "QUARTER": START.replace(month=10),
    "YEAR": START.replace(year=2029),
}


def value(client, expression):
    return client.value(f"SELECT {expression} FROM kinds WHERE id = 1")


def stamp(time):
    return f"{{ts '{time}'}}"


@pytest.mark.parametrize(
    ("id_", "calls"),
    [
        (509, NUMERIC | VARYING_NUMERIC),
        (510, STRING),
        (511, SYSTEM),
        (512, DATETIME | VARYING_DATETIME),
    ],
    ids=["numeric", "string", "system", "datetime"],
)
def test_the_advertised_functions_are_those_that_are_checked_here(sql_info, id_, calls):
    # LOCATE_2 is ODBC's name for LOCATE with two arguments.
    advertised = set(sql_info[id_]) - {"LOCATE_2"}
    assert advertised == {call.partition("(")[0] for call in calls}


@pytest.mark.parametrize(
    ("call", "expected"), (NUMERIC | STRING | SYSTEM | DATETIME).items(), ids=str
)
def test_a_function_has_the_meaning_that_odbc_specifies(reader, call, expected):
    if isinstance(expected, float):
        expected = pytest.approx(expected, rel=1e-12)
    assert value(reader, f"{{fn {call}}}") == expected


@pytest.mark.parametrize("call", VARYING_NUMERIC | VARYING_DATETIME)
def test_a_function_whose_value_varies(reader, call):
    assert (VARYING_NUMERIC | VARYING_DATETIME)[call](value(reader, f"{{fn {call}}}"))


def test_functions_give_null_for_null(reader):
    calls = [
        *("UCASE(words)", "LENGTH(words)", "LOCATE('a', words, 2)", "INSERT(words, 1, 1, 'a')"),
        *("SPACE(i8)", "MOD(i32, 2)", "SIGN(f64)", "DAYOFWEEK(born)", "DAYNAME(born)"),
        *("TIMESTAMPADD(SQL_TSI_DAY, i8, {d '2026-01-01'})", "CONVERT(words, SQL_INTEGER)"),
        *(f"TIMESTAMPDIFF(SQL_TSI_{unit}, born, moment)" for unit in ("DAY", "MONTH")),
    ]
    items = ", ".join(f"{{fn {call}}}" for call in calls)
    assert reader.rows(f"SELECT {items} FROM kinds WHERE id = 2") == [(None,) * len(calls)]


@pytest.mark.parametrize("unit", THREE_UNITS_LATER)
def test_timestampadd_takes_each_unit(reader, unit):
    call = f"{{fn TIMESTAMPADD(SQL_TSI_{unit}, id + 2, {stamp(START)})}}"
    assert value(reader, call) == THREE_UNITS_LATER[unit]


@pytest.mark.parametrize("unit", THREE_UNITS_LATER)
def test_timestampdiff_counts_whole_units_in_either_direction(reader, unit):
    # From the 1st, so that no month is too short.
    start = dt.datetime(2026, 1, 1)
    later = {
        "MONTH": start.replace(month=4),
        "QUARTER": start.replace(month=10),
        "YEAR": start.replace(year=2029),
    }.get(unit, start + (THREE_UNITS_LATER[unit] - START))
    instant = dt.timedelta(microseconds=1)
    pairs = [(start, later), (later, start), (start + instant, later), (later, start + instant)]
    calls = (f"{{fn TIMESTAMPDIFF(SQL_TSI_{unit}, {stamp(a)}, {stamp(b)})}}" for a, b in pairs)
    assert reader.rows(f"SELECT {', '.join(calls)}") == [(3, -3, 2, -2)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{d '2026-01-31'}", dt.date(2026, 1, 31)),
        ("{t '12:34:56'}", dt.time(12, 34, 56)),
        ("{ts '2026-01-31 12:34:56.000007'} = moment", True),
        ("{ts '9999-12-31 23:59:59'}", dt.datetime(9999, 12, 31, 23, 59, 59)),
        ("{D '2026-01-31'} = born AND {T '12:00:00'} < clock", True),
        ("{ TS '2026-01-31 10:00:00' } = zoned", True),
        ("{FN ucase({Fn Left(words, {fn MOD(7, 5)})})}", "NA"),
        ("2 * {fn MOD(7, 4)} * {fn DAYOFWEEK(born)}", 42),
        # A fraction of a second is in billionths.
        ("{fn TIMESTAMPADD(SQL_TSI_FRAC_SECOND, -7000, moment)}", START),
        (f"{{fn TIMESTAMPDIFF(SQL_TSI_FRAC_SECOND, {stamp(START)}, moment)}}", 7000),
        ("{fn TIMESTAMPADD(SQL_TSI_HOUR, -1, born)}", dt.datetime(2026, 1, 30, 23)),
        ("{fn TIMESTAMPDIFF(SQL_TSI_DAY, born, {d '9999-12-31'})}", 2912412),
        ("{t '00:00:00'} <= {fn CURTIME()} AND {fn NOW()} < {ts '9999-12-31 00:00:00'}", True),
        # JDBC lets the prefix of a type be left out.
        ("{fn CONVERT('12', INTEGER)}", 12),
        ("{fn CONVERT(money, SQL_DOUBLE)}", 1234567.89),
        ("{fn CONVERT(money, SQL_FLOAT)}", 1234567.89),
        ("{fn CONVERT(money, SQL_DECIMAL)}", Decimal("1234567.89")),
        ("{fn CONVERT(id, SQL_WVARCHAR)}", "1"),
        ("{fn CONVERT(moment, SQL_TYPE_DATE)}", dt.date(2026, 1, 31)),
        ("{fn CONVERT(born, SQL_TYPE_TIMESTAMP)}", dt.datetime(2026, 1, 31)),
        # What only looks like an escape is left alone.
        ("'{fn UCASE(x)}' /* {oj */", "{fn UCASE(x)}"),
        ("{d: 1, fn: 2, oj: 3}", {"d": 1, "fn": 2, "oj": 3}),
        ("{escape: {ts: {fn UCASE('a')}}}", {"escape": {"ts": "A"}}),
        # Outside an escape, a function keeps its own meaning.
        ("length('a ') + log(100) = 4 AND concat('a', NULL) = 'a'", True),
    ],
    ids=str,
)
def test_an_escape_in_an_expression(reader, expression, expected):
    assert value(reader, expression) == expected


@pytest.mark.parametrize("clause", ["{escape MARK}", "{ESCAPE MARK}", "ESCAPE MARK"])
@pytest.mark.parametrize(("mark", "other"), ["\\!", "!\\"])
def test_like_takes_any_escape_character(reader, clause, mark, other):
    texts = r"(VALUES ('a_b'), ('a1b'), ('5%'), ('50'), ('\x'), ('!x')) t(text)"
    clause = clause.replace("MARK", f"'{mark}'")
    for pattern, match in [
        (f"a{mark}_b", "a_b"),
        (f"_{mark}%", "5%"),
        (f"{mark}{mark}_", f"{mark}x"),
        (f"{other}_", f"{other}x"),
    ]:
        sql = f"SELECT text FROM {texts} WHERE text LIKE '{pattern}' {clause}"
        assert reader.rows(sql) == [(match,)], pattern


@pytest.mark.parametrize(
    ("tables", "counts"),
    [
        ("{oj orders o LEFT OUTER JOIN kinds k ON o.id = k.id}", (1500, 2)),
        ("{OJ kinds k RIGHT OUTER JOIN orders o ON o.id = k.id}", (1500, 2)),
        ("{oj kinds k FULL OUTER JOIN orders o ON o.id = -k.id}", (1502, 2)),
        ("a1b, {oj kinds k LEFT OUTER JOIN orders o ON o.id = {fn MOD(k.id, 2)}}", (2, 2)),
        ("{oj {oj a1b LEFT JOIN kinds k ON k.id = 1} LEFT JOIN orders o ON o.id < 3}", (3, 3)),
        ("{oj a1b LEFT JOIN {oj kinds k LEFT JOIN orders o ON o.id < 0} ON k.id = 1}", (1, 1)),
    ],
)
def test_an_outer_join_escape(reader, tables, counts):
    assert reader.rows(f"SELECT count(*), count(k.id) FROM {tables}") == [counts]


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("{fn LOCATE(?, ?)}", ["n", "banana"], 3),
        ("{fn LOCATE(?, 'banana', ?)}", ["a", 3], 4),
        ("{fn INSERT(?, ?, ?, ?)}", ["abcd", 2, 1, "xy"], "axycd"),
        ("{fn TIMESTAMPADD(SQL_TSI_DAY, ?, born)} = {d '2026-02-02'}", [2], True),
        ("words LIKE ? {escape '!'}", ["naïve!_湖"], False),
        ("'a_b' LIKE ? {escape '!'}", ["a!_b"], True),
    ],
    ids=str,
)
def test_parameters_keep_their_order_inside_an_escape(reader, expression, values, expected):
    handle = reader.prepare(f"SELECT {expression} FROM kinds WHERE id = 1").handle
    handle = reader.bind(handle, ipc.parameters(*([value] for value in values)))
    assert ipc.rows(reader.execute(handle)) == [(expected,)]


def test_nested_escapes_do_not_multiply_their_arguments(reader):
    expression = "id"
    for _ in range(20):
        expression = f"{{fn LOCATE('a', 'banana', {expression})}}"
    assert value(reader, expression) == 2


@pytest.mark.parametrize(
    "expression",
    [
        "{fn UCASE(words)",
        "{fn UCASE()}",
        "{fn UCASE(words, words)}",
        "{fn LOCATE(words)}",
        "{fn NO_SUCH(words)}",
        "{fn CONVERT(words)}",
        "{fn CONVERT(words, SQL_NO_SUCH)}",
        "{fn CONVERT(words, SQL_INTEGER)}",
        "{fn TIMESTAMPADD(SQL_TSI_AGE, 1, moment)}",
        "{fn TIMESTAMPADD(SQL_TSI_YEAR, 4294967296, moment)}",
        "{fn}",
        "{d '2026-02-30'}",
        "{escape '!'}",
        "words LIKE 'a' {escape '!!'}",
        "1}",
    ],
)
def test_a_bad_escape_is_refused(reader, expression):
    with refused("INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"):
        value(reader, expression)
