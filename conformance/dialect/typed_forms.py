"""The grammar of generated expressions: for each kind of value, the ways to write one.

In a form, `<int>` is a slot for an expression of that kind, and `<a|b>` for one of either.
"""

from enum import IntEnum
from typing import NamedTuple


class Level(IntEnum):
    """How tightly DuckDB's parser binds a form, loosest first."""

    ARROW = 0
    OR = 1
    AND = 2
    NOT = 3
    IS = 4
    COMPARE = 5
    LIKE = 6
    OTHER = 7
    ADD = 8
    MULTIPLY = 9
    POWER = 10
    ZONE = 11
    SIGN = 12
    CAST = 13
    ATOM = 14


class Form(NamedTuple):
    template: str
    level: Level


def forms(level: Level, templates: str) -> list[Form]:
    """The templates are separated by semicolons."""
    return [Form(template.strip(), level) for template in templates.split(";")]


def atoms(templates: str) -> list[Form]:
    return forms(Level.ATOM, templates)


def casts(source: str, targets: str, *, may_fail: bool = False) -> list[Form]:
    """A cast that some row would fail is only written with TRY_CAST."""
    found = []
    for target in targets.split("; "):
        found += atoms(f"TRY_CAST(<{source}> AS {target})")
        if not may_fail:
            found += atoms(f"CAST(<{source}> AS {target})")
            found += forms(Level.CAST, f"<{source}>::{target}")
    return found


TYPES = {
    "bool": "BOOLEAN",
    "int": "INTEGER",
    "decimal": "DECIMAL(9, 2)",
    "float": "DOUBLE",
    "text": "VARCHAR",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "instant": "TIMESTAMPTZ",
    "interval": "INTERVAL",
    "ints": "INTEGER[]",
    "texts": "VARCHAR[]",
    "struct": "STRUCT(a INTEGER, z VARCHAR)",
    "map": "MAP(VARCHAR, INTEGER)",
    "json": "JSON",
}
"""The kinds that a query may select, and the type of each one's NULL."""

UNIONS = {
    "number": "int|int|decimal|float",
    "exact": "int|decimal",
    "moment": "date|timestamp|instant",
    "any": "|".join(TYPES) + "|bool|int|int|decimal|float|text|text",
    # What may become text. The sign of a zero or a NaN depends on the processor and the plan.
    "printable": "|".join(TYPES).replace("float", "plain") + "|int|decimal|plain",
    # Equal values of these kinds look alike, so it does not matter which stands for a group.
    # That is not so for intervals, where a month equals 30 days.
    "key": "bool|int|int|small|decimal|plain|text|text|date|time|timestamp|instant|ints|struct",
    "sortable": "key|key|key|interval|texts",
}

WORDS = {
    "compare": "=; <>; !=; ==; <; <=; >; >=",
    "not": "; NOT ",
    "part": "year; quarter; month; week; day; dow; isodow; doy; hour; minute; second; millisecond",
    "unit": "year; quarter; month; week; day; hour; minute; second",
    "span": "YEAR; MONTH; WEEK; DAY; HOUR; MINUTE; SECOND",
    "spanpart": "year; month; day; hour; minute; second",
    "pattern": r"'a%'; '%b%'; '_b_'; '%'; ''; '%ë'; '___'; 'A%'; '%\%%'; 'a\b'; '%o_W%'",
    "regex": r"'a'; '^[A-Z]'; '[aeiou]+'; '\w+'; '(.)(.)'; '\s'; 'ë|語'; '.*b.*'",
    "format": "'%Y-%m-%d'; '%d/%m/%y %H:%M'; '%a %-d %b'; '%j %U'; '%I:%M:%S %p'; '%B %Y'; '%f'",
    "path": "'$'; '$.a'; '$.b'; '$.a.b'; '$.a.b[1]'; '$[0]'; '$.b[#-1]'; 'a'; 'c'; '/b/0'",
    "zone": "'UTC'; 'America/New_York'; 'Asia/Kolkata'",
}
"""Slots that are filled with one of these as it is written."""

LITERALS = {
    "bool": atoms("true; false"),
    "int": atoms("0; 1; 2; 3; 7; 10; 100") + forms(Level.SIGN, "-1; -2; -7"),
    "small": atoms("0; 1; 2; 3; 4") + forms(Level.SIGN, "-1; -2"),
    "decimal": atoms("0.0; 0.5; 1.5; 2.50; 0.125; 10.01") + forms(Level.SIGN, "-0.5; -2.5"),
    "float": atoms("0e0; 1e0; 2.5e0; 1e-1; 1e3") + forms(Level.CAST, "1.5::FLOAT; 0.1::FLOAT"),
    "text": atoms("''; 'a'; 'b'; 'abc'; ' '; ','; 'Zoë'; 'ß'; '日本'; 'it''s'; 'Hello World'"),
    "numeral": atoms("'1'; '12.0'; '2.5'; '-3.5'; ' 7'; '1e1'; 'abc'; 't'"),
    "datelike": atoms("'2024-02-29'; '2024-02-30'; '2001-02-03 04:05:06'; '10:20:30'; '2 hours'"),
    "date": atoms("DATE '2024-01-31'; DATE '2000-02-29'; DATE '1969-12-31'"),
    "time": atoms("TIME '00:00:00'; TIME '12:00:00'; TIME '23:15:30.5'"),
    "timestamp": atoms("TIMESTAMP '2024-01-31 00:00:00'; TIMESTAMP '1999-12-31 23:59:59.25'"),
    "instant": atoms("TIMESTAMPTZ '2024-01-31 00:00:00+00'; TIMESTAMPTZ '2010-06-01 12:00:00+02'"),
    "interval": atoms(
        """INTERVAL 1 DAY; INTERVAL 1 MONTH; INTERVAL 90 MINUTE; INTERVAL '2 days 3 hours';
        INTERVAL '-1 year'; INTERVAL '-36 hours'; INTERVAL '0.5 seconds'"""
    ),
    "ints": atoms("[1, 2, 3]; [2]; [0, NULL, -1]"),
    "texts": atoms("['a', 'b']; ['Zoë', NULL, '']"),
    "struct": atoms("{'a': 1, 'z': 'abc'}"),
    "map": atoms("MAP {'a': 1, 'b': 2}"),
    "json": forms(Level.CAST, """'{"a": [1, 2], "b": "x"}'::JSON; '[0, null]'::JSON"""),
}

COMPARABLE = [
    ("number", "number"),
    ("int", "int"),
    ("text", "text"),
    ("moment", "moment"),
    *((kind, kind) for kind in ("bool", "time", "interval", "ints", "texts", "struct")),
]


def comparisons(left: str, right: str) -> list[Form]:
    a, b = f"<{left}>", f"<{right}>"
    return [
        *forms(Level.COMPARE, f"{a} <compare> {b}"),
        *forms(Level.IS, f"{a} IS <not>DISTINCT FROM {b}"),
        *forms(Level.LIKE, f"{a} <not>BETWEEN {b} AND {b}; {a} <not>IN ({b}, {b})"),
    ]


def choices(kind: str) -> list[Form]:
    """The forms that pick one of several values."""
    x = f"<{kind}>"
    return atoms(
        f"""CASE WHEN <bool> THEN {x} ELSE {x} END; coalesce({x}, {x}); if(<bool>, {x}, {x});
        CASE <int> WHEN <int> THEN {x} WHEN <small> THEN {x} END"""
    )


def extremes(kind: str, other: str) -> list[Form]:
    x, y = f"<{kind}>", f"<{other}>"
    return atoms(f"greatest({x}, {y}); least({y}, {x}); nullif({x}, {y}); ifnull({y}, {x})")


# A kind has families of forms, which are equally likely, so that its many functions do not crowd
# out its few operators.
FAMILIES: dict[str, list[list[Form]]] = {
    "bool": [
        forms(Level.OR, "<bool> OR <bool>")
        + forms(Level.AND, "<bool> AND <bool>")
        + forms(Level.NOT, "NOT <bool>"),
        [form for pair in COMPARABLE for form in comparisons(*pair)],
        comparisons("number", "number")
        + forms(
            Level.COMPARE,
            """<int> <compare> '7'; <decimal> <compare> '2.5'; <moment> <compare> '2024-01-31';
            <time> <compare> '12:00:00'; <bool> = <int>""",
        ),
        forms(Level.IS, "<any> IS <not>NULL; <bool> IS <not>TRUE; <bool> IS <not>FALSE")
        + forms(
            Level.LIKE,
            """<text> <not>LIKE <pattern>; <text> <not>ILIKE <pattern>; <text> LIKE <text>;
            <text> LIKE '%!%%' ESCAPE '!'; <text> <not>SIMILAR TO <regex>;
            <int> <not>IN (1, 7, NULL); <int> <not>IN (0, 1, 2, 3, 7)""",
        )
        + forms(Level.ARROW, "<json> ->> <path> = '1'"),
        atoms(
            """starts_with(<text>, <text>); ends_with(<text>, <text>); contains(<text>, <text>);
            regexp_matches(<text>, <regex>); list_contains(<ints>, <int>); json_valid(<text>);
            list_has_any(<texts>, <texts>); map_contains(<map>, <text>); isfinite(<float>);
            json_exists(<json>, <path>)"""
        )
        + casts("number", "BOOLEAN")
        + casts("numeral|json", "BOOLEAN", may_fail=True),
    ],
    "int": [
        forms(Level.ADD, "<int> + <int>; <int> - <int|small>")
        + forms(Level.MULTIPLY, "<int> * <int|small>; <int> // <int>; <int> % <int>")
        + forms(Level.SIGN, "-<int>"),
        forms(Level.OTHER, "<int> & <int>; <int> | <int>; <int> >> <small>")
        + forms(Level.ADD, "<date> - <date>")
        + atoms("abs(<int>); sign(<exact>); round(<int>, <small>)")
        + extremes("int", "int"),
        casts("int|bool|decimal", "BIGINT")
        + casts("number|numeral|json", "TINYINT; SMALLINT; INTEGER; BIGINT", may_fail=True),
        atoms(
            """length(<text>); strlen(<text>); strpos(<text>, <text>); ascii(<text>);
            len(<ints|texts>); <ints>[<small>]; list_position(<ints>, <int>); list_max(<ints>);
            CAST(list_sum(<ints>) AS BIGINT); (<struct>).a; <map>[<text>];
            CAST(cardinality(<map>) AS BIGINT);
            CAST(json_array_length(<json>) AS BIGINT)"""
        ),
        atoms(
            """year(<moment>); month(<moment>); day(<moment>); dayofweek(<moment>); week(<moment>);
            hour(<time|timestamp|interval>); date_part('<part>', <moment>); epoch_ms(<timestamp>);
            extract(<part> FROM <moment>); extract(<spanpart> FROM <interval>);
            date_diff('<unit>', <moment>, <moment>); date_sub('<unit>', <timestamp>, <timestamp>)"""
        ),
    ],
    # An INTEGER near zero, for a position, a length or a count.
    "small": [forms(Level.ADD, "<small> + <small>; <small> - <small>") + atoms("abs(<small>)")],
    "decimal": [
        forms(Level.ADD, "<decimal> + <exact>; <exact> - <decimal>")
        + forms(Level.MULTIPLY, "<decimal> * <exact>")
        + forms(Level.SIGN, "-<decimal>"),
        atoms(
            """abs(<decimal>); round(<decimal>); round(<decimal>, 1); round(<decimal>, -1);
            floor(<decimal>); ceil(<decimal>); trunc(<decimal>)"""
        )
        + extremes("decimal", "exact"),
        casts("exact|bool", "DECIMAL(18, 3); DECIMAL(24, 1)")
        + casts("number|numeral", "DECIMAL(4, 1); DECIMAL(12, 0); DECIMAL", may_fail=True),
    ],
    # With the operators whose result is a float for only some types of operand.
    "float": [
        forms(Level.ADD, "<float> + <number>; <number> - <float>")
        + forms(Level.MULTIPLY, "<float> * <number>")
        + forms(Level.SIGN, "-<float>"),
        forms(Level.MULTIPLY, "<number> / <number>; <int> / <int>; <number> // <number>")
        + forms(Level.MULTIPLY, "<number> % <number>")
        + forms(Level.POWER, "<number> ^ <small>; <number> ** <small>"),
        atoms(
            """abs(<float>); round(<float>); round(<float>, <small>); floor(<float>); ceil(<float>);
            sqrt(abs(<number>)); ln(abs(<number>) + 1); epoch(<moment|interval>);
            list_avg(<ints>)"""
        )
        + extremes("float", "number"),
        casts("number|bool", "FLOAT; DOUBLE")
        + casts("numeral|json", "FLOAT; DOUBLE", may_fail=True),
    ],
    # A float that is neither a NaN nor a zero. It has no leaves, so the guard is always there.
    "plain": [atoms("nullif(nullif(<float>, 0), 'NaN'::DOUBLE)")],
    "text": [
        forms(Level.OTHER, "<text> || <text>; <text> || <int|decimal|bool|date|plain>")
        + atoms("concat(<text>, <int|text|timestamp|plain>); concat_ws('-', <text>, <text|int>)"),
        casts("printable", "VARCHAR"),
        atoms(
            """upper(<text>); lower(<text>); trim(<text>); ltrim(<text>, <text>); rtrim(<text>);
            reverse(<text>); left(<text>, <small>); right(<text>, <small>); md5(<text>);
            substring(<text>, <small>); substr(<text>, <small>, <small>); <text>[<small>];
            <text>[<small>:<small>]; replace(<text>, <text>, <text>); repeat(<text>, <small>);
            lpad(<text>, <small>, '*'); rpad(<text>, 6, 'é-'); split_part(<text>, <text>, <small>);
            regexp_replace(<text>, <regex>, '#'); regexp_replace(<text>, <regex>, '', 'g');
            regexp_extract(<text>, <regex>); translate(<text>, 'abë', 'xy'); (<text>).upper();
            printf('%s:%d', <text>, <int>); format('{} and {}', <text>, <int>)"""
        )
        + extremes("text", "text"),
        atoms(
            """strftime(<moment>, <format>); dayname(<moment>); monthname(<moment>);
            <texts>[<small>]; array_to_string(<ints|texts>, '/'); (<struct>).z; <struct>['z'];
            json_extract_string(<json>, <path>); json_type(<json>)"""
        )
        + forms(Level.ARROW, "<json> ->> <path>"),
    ],
    "date": [
        forms(Level.ADD, "<date> + <small>; <date> - <small>; <small> + <date>"),
        atoms("last_day(<date|timestamp>); make_date(2024, abs(<small>) + 1, 28)")
        + extremes("date", "date"),
        casts("moment", "DATE") + casts("datelike", "DATE", may_fail=True),
    ],
    "time": [
        forms(Level.ADD, "<time> + <interval>; <time> - <interval>"),
        casts("timestamp", "TIME") + casts("datelike", "TIME", may_fail=True),
    ],
    "timestamp": [
        forms(
            Level.ADD,
            """<date|timestamp> + <interval>; <date|timestamp> - <interval>; <date> + <time>;
            <interval> + <timestamp>""",
        ),
        atoms(
            """date_trunc('<unit>', <date|timestamp>); time_bucket(INTERVAL 6 HOUR, <timestamp>);
            try_strptime(<datelike>, '%Y-%m-%d')"""
        )
        + forms(Level.ZONE, "<instant> AT TIME ZONE <zone>")
        + extremes("timestamp", "date|timestamp"),
        casts("moment", "TIMESTAMP") + casts("datelike", "TIMESTAMP", may_fail=True),
    ],
    "instant": [
        forms(Level.ADD, "<instant> + <interval>; <instant> - <interval>"),
        atoms("date_trunc('<unit>', <instant>); to_timestamp(<int>)")
        + forms(Level.ZONE, "<timestamp> AT TIME ZONE <zone>"),
        casts("moment", "TIMESTAMPTZ") + casts("datelike", "TIMESTAMPTZ", may_fail=True),
    ],
    "interval": [
        forms(Level.ADD, "<interval> + <interval>; <interval> - <interval>")
        + forms(Level.MULTIPLY, "<interval> * <small>; <small> * <interval>; <interval> / <small>")
        + forms(Level.SIGN, "-<interval>"),
        forms(Level.ADD, "<timestamp> - <timestamp>; <instant> - <instant>")
        + atoms(
            """age(<timestamp>, <timestamp>); INTERVAL (<small>) <span>; to_days(<small>);
            to_hours(<small>)"""
        )
        + casts("datelike", "INTERVAL", may_fail=True),
    ],
    "ints": [
        atoms(
            """[<int>, <int>]; <ints>[<small>:<small>]; list_sort(<ints>); list_reverse(<ints>);
            list_reverse_sort(<ints>); list_append(<ints>, <int>); list_concat(<ints>, <ints>);
            range(<small>); generate_series(<small>, <small>); map_values(<map>);
            list_sort(list_distinct(<ints>))"""
        )
        + forms(Level.OTHER, "<ints> || <ints>")
        + casts("ints", "BIGINT[]")
        + casts("texts", "INTEGER[]", may_fail=True),
        atoms(
            """list_transform(<ints>, lambda x: x + <int>); list_filter(<ints>, lambda x: <bool>);
            list_transform(<ints>, lambda x, i: x // i); [x % 2 FOR x IN <ints> IF x > <small>];
            list_filter(<ints>, lambda x: x <compare> <number>);
            list_transform(<texts>, x -> length(x))"""
        ),
    ],
    "texts": [
        atoms(
            """[<text>, <text>]; string_split(<text>, <text>); regexp_extract_all(<text>, <regex>);
            list_sort(<texts>); <texts>[<small>:]; map_keys(<map>); json_keys(<json>);
            list_transform(<texts>, lambda x: x || <text>); [upper(x) FOR x IN <texts>];
            list_filter(<texts>, lambda x: x LIKE <pattern>)"""
        )
        + casts("ints", "VARCHAR[]"),
    ],
    "struct": [
        atoms("{'a': <int>, 'z': <text>}; struct_pack(a := <int>, z := <text>)")
        + casts("struct", "STRUCT(a BIGINT, z VARCHAR)"),
    ],
    "map": [atoms("MAP {'a': <int>, 'Zoë': <int>}; map(['b', 'a'], [<int>, <int>])")],
    "json": [
        forms(Level.ARROW, "<json> -> <path>") + atoms("json_extract(<json>, <path>)"),
        atoms(
            """to_json(<printable>); json_object('a', <printable>, 'b', <text>);
            json_array(<int>, <printable>); json_merge_patch(<json>, <json>)"""
        )
        + casts("ints|struct|map", "JSON"),
    ],
}
