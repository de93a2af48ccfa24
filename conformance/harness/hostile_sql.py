"""Seeded statements that are short to write and costly to run, over the tables of `seed`.

In the grammar, `{name}` stands for any one line of the rule of that name.
"""

import random
import re
from collections.abc import Callable

_RULES = {
    "count": """
        0
        1
        -1
        3
        255
        8193
        60000
        1000000
        30000000
        2147483647
        2147483648
        -2147483648
        4294967296
        99999999999999
        -99999999999999
        4611686018427387904
        9223372036854775807
        -9223372036854775808
    """,
    "odd": """
        18446744073709551615
        18446744073709551616
        99999999999999999999999999999999999999
        0.00000000000000000000000000000000000001
        0.5
        1e308
        -1e308
        5e-324
        1e999
        CAST('NaN' AS DOUBLE)
        CAST('-Infinity' AS DOUBLE)
        CAST(-128 AS TINYINT)
        CAST(-2147483648 AS INT)
        NULL
    """,
    "constant": """
        {count}
        {count}
        {count}
        {count}
        (1000000 * 1000000)
        {odd}
    """,
    # A constant is folded as the statement is planned, and a column is not.
    "int": """
        {count}
        {count}
        n
        (n % 2 + {count})
    """,
    "number": """
        {int}
        {int}
        {odd}
    """,
    "text": """
        ''
        'a,b'
        '湖'
        CAST(n AS VARCHAR)
        {long_text}
    """,
    "long_text": """
        repeat('x', 60000)
        repeat('湖,', 20000)
        repeat(CAST(n % 10 AS VARCHAR), 3000)
    """,
    "list": """
        [1, 2, 3]
        [n, NULL]
        range(0)
        {long_list}
    """,
    "long_list": """
        range(60000)
        range(n % 2, 3000)
    """,
    "unit": """
        microsecond
        second
        day
        month
        year
    """,
    "interval": """
        INTERVAL '1 {unit}'
        INTERVAL '{count} {unit}'
    """,
    "time": """
        DATE '0001-01-01'
        DATE '9999-12-31'
        TIMESTAMP '1700-01-01'
        TIMESTAMP '2262-04-11'
        to_timestamp_seconds({int})
        CAST(CAST({int} AS INT) AS DATE)
    """,
    "type": """
        DECIMAL({count}, {count})
        DECIMAL(38, {count})
        DECIMAL(76, 38)
        VARCHAR({count})
        TIMESTAMP({count})
        FLOAT({count})
        TINYINT
        DATE
        TIME
        TIMESTAMP
        INTERVAL
    """,
    "scalar": """
        repeat({text}, {int})
        lpad({text}, {int})
        lpad({text}, {int}, {text})
        rpad({text}, {int}, {text})
        left({text}, {int})
        right({text}, {int})
        substr({text}, {int}, {int})
        substr_index({text}, ',', {int})
        split_part({text}, ',', {int})
        overlay({text} PLACING {text} FROM {int} FOR {int})
        chr({int})
        to_hex({int})
        regexp_count({text}, 'x', {int})
        regexp_instr({text}, 'x', {int}, {int})
        regexp_like({text}, '(x{{count}}){{count}}')
        round({number}, {int})
        trunc({number}, {int})
        power({number}, {number})
        log({number}, {number})
        factorial({int})
        gcd({int}, {int})
        lcm({int}, {int})
        abs({number})
        ceil({number})
        -({number})
        {number} {operator} {number}
        {int} << {int}
        {int} >> {int}
        CAST({number} AS {type})
        TRY_CAST({number} AS {type})
        CAST(NULL AS INT[{count}])
        TRY_CAST({list} AS BIGINT[{count}])
        arrow_cast(NULL, 'FixedSizeBinary({count})')
        arrow_cast({list}, 'FixedSizeList({count}, Int64)')
        arrow_cast({number}, 'Decimal128(38, {count})')
        range({int})
        range({int}, {int}, {int})
        generate_series({int}, {int}, {int})
        range({time}, {time}, {interval})
        generate_series({time}, {time}, {interval})
        array_repeat({text}, {int})
        array_repeat({list}, {int})
        array_repeat(NULL, {int})
        array_resize({list}, {int})
        array_resize(['a'], {int}, {text})
        array_slice({list}, {int}, {int}, {int})
        array_element({list}, {int})
        array_position({list}, 1, {int})
        array_length({list}, {int})
        array_remove_n({list}, 1, {int})
        array_replace_n({list}, 1, 2, {int})
        make_date({int}, {int}, {int})
        make_time({int}, {int}, {int})
        from_unixtime({int})
        to_timestamp({number})
        to_date({int})
        {time} + {interval}
        {time} - {time}
        {interval} + {interval}
        date_bin({interval}, {time}, {time})
        date_trunc('{unit}', {time})
        date_part('{unit}', {time})
        to_char({time}, '%Y %s')
        CAST({time} AS VARCHAR)
    """,
    "operator": """
        +
        -
        *
        /
        %
    """,
    "aggregate": """
        approx_percentile_cont(n, 0.5, {constant})
        approx_percentile_cont_with_weight(n, {number}, 0.5, {constant})
        approx_percentile_cont(n, {constant})
        percentile_cont(n, {constant})
        nth_value(n, {constant} ORDER BY n)
        sum({number})
        sum(DISTINCT {number})
        avg({number})
        median({number})
        stddev({number})
        corr({number}, {number})
        bit_xor({int})
        approx_distinct({int})
    """,
    "ranking": """
        ntile({constant})
        lag(n, {constant})
        lead(n, {constant}, {number})
        lag(nullif(n, 2), {constant}) IGNORE NULLS
        lead(nullif(n, 2), {constant}) IGNORE NULLS
        nth_value(n, {constant})
        last_value(n)
        count(*)
        min(n)
    """,
    "frame": """
        ROWS
        RANGE
        GROUPS
    """,
    "side": """
        PRECEDING
        FOLLOWING
    """,
    "window": """
        ()
        (ORDER BY n)
        (PARTITION BY n % 3 ORDER BY n DESC)
        (ORDER BY n {frame} BETWEEN {count} PRECEDING AND {count} FOLLOWING)
        (ORDER BY n DESC {frame} BETWEEN {count} {side} AND {count} {side})
        (ORDER BY to_timestamp_seconds(n) RANGE {interval} PRECEDING)
    """,
    "few": """
        (SELECT id AS n FROM orders WHERE id < 5)
        (SELECT snapshot_id AS n FROM ducklake_snapshot)
        (SELECT value AS n FROM range(3))
    """,
    "many": """
        numbers
        (SELECT n FROM numbers WHERE n < 40000)
        (SELECT value AS n FROM range(60000))
    """,
    "rows": """
        {few}
        {few}
        {many}
    """,
    "limit": """
        LIMIT {constant}
        LIMIT {count} OFFSET {count}
        LIMIT 1 OFFSET {count}
    """,
    "numbers": """
        SELECT {scalar} FROM {few} t
        SELECT {scalar} FROM {few} t
        SELECT {scalar} FROM {few} t
        SELECT {scalar} FROM {rows} t
        SELECT count(*) FROM {rows} t WHERE ({scalar}) IS NULL
        SELECT {aggregate} FROM {rows} t
        SELECT {aggregate} FROM {rows} t GROUP BY n % 1000
        SELECT {aggregate} OVER {window} FROM {few} t
        SELECT {ranking} OVER {window} FROM {rows} t
        {clause}
        {clause}
    """,
    "clause": """
        SELECT DISTINCT customer FROM orders ORDER BY customer {limit}
        SELECT n % 7 AS k, max(n) AS m FROM {rows} t GROUP BY 1 ORDER BY m DESC {limit}
        SELECT DISTINCT n FROM {rows} t {limit}
        SELECT * FROM (SELECT n FROM {rows} t ORDER BY n DESC {limit}) {limit}
        SELECT n FROM {few} t UNION ALL SELECT n FROM {rows} t {limit}
        SELECT * FROM {few} a LEFT JOIN {rows} b ON a.n = b.n {limit}
        SELECT n, row_number() OVER (ORDER BY n) FROM {rows} t {limit}
        SELECT n FROM {rows} t QUALIFY rank() OVER (PARTITION BY n % 2 ORDER BY n) <= {constant}
        SELECT n FROM {few} t GROUP BY {count} ORDER BY {count}
        SELECT count(*) FROM range({count}, {count}, {count})
        SELECT * FROM generate_series({count}, {count}) {limit}
        SELECT count(*) FROM range(TIMESTAMP '1700-01-01', TIMESTAMP '2262-01-01', {interval})
        SELECT count(*) FROM orders AT (VERSION => {constant})
        SELECT count(*) FROM table_changes('orders', {constant}, {constant})
        SELECT count(*) FROM ducklake_data_file WHERE table_id BETWEEN {constant} AND {constant}
        SELECT count(*) FROM orders WHERE id > {constant} AND amount < {constant}
    """,
    "large": """
        {long_text}
        {long_list}
        replace({long_text}, 'x', {long_text})
        regexp_replace({long_text}, '.', {long_text}, 'g')
        array_to_string({long_list}, {long_text})
        string_to_array({long_text}, NULL)
        array_resize([{long_text}], 60000, {long_text})
        array_repeat({long_list}, 50)
        (SELECT array_agg(n) FROM {many} u)
        (SELECT max(payload) FROM skewed)
    """,
    "gathering": """
        array_agg(n)
        array_agg({long_text})
        array_agg(DISTINCT n)
        string_agg(CAST(n AS VARCHAR), ',')
        string_agg('a', repeat('x', 60000))
        median(n)
        count(DISTINCT n)
    """,
    "growth": """
        SELECT {large} FROM {rows} t
        SELECT n, {large} AS v FROM {many} t ORDER BY n DESC
        SELECT DISTINCT n, {large} FROM {many} t
        SELECT {gathering} OVER {window} FROM {many} t
        SELECT {gathering} FROM {many} t GROUP BY n % 2
        SELECT * FROM (SELECT {large} AS v FROM {few} t) a, {many} b
        SELECT * FROM (SELECT n, {large} AS v FROM {few} t) a JOIN {many} b ON a.n = b.n % 2
        SELECT v, unnest(range(60000)) FROM (SELECT {large} AS v FROM {few} t)
        SELECT lag(CAST(n AS VARCHAR), 1000000, repeat('x', 60000)) OVER {window} FROM {many} t
        SELECT levenshtein({long_text}, {long_text}) FROM {rows} t
    """,
    "kind_of_join": """
        JOIN
        LEFT JOIN
        RIGHT JOIN
        FULL JOIN
        LEFT SEMI JOIN
        LEFT ANTI JOIN
    """,
    "condition": """
        a.n + b.n < 0
        a.n < b.n
        a.n <> b.n
        a.n = b.n + 1 OR a.n = b.n - 1
        a.n % 1 = b.n % 1
        a.n % 2 = b.n % 2 AND a.n + b.n < 0
        CAST(a.n AS VARCHAR) LIKE CAST(b.n AS VARCHAR) || '%x'
    """,
    "joins": """
        SELECT count(*) FROM {many} a {kind_of_join} {many} b ON {condition}
        SELECT a.n FROM {many} a {kind_of_join} {many} b ON {condition} ORDER BY 1 DESC
        SELECT count(*) FROM {many} a WHERE EXISTS (SELECT 1 FROM {many} b WHERE {condition})
        SELECT count(*) FROM {many} a WHERE n NOT IN (SELECT n FROM {many} b WHERE {condition})
        SELECT count(*) FROM {many} a WHERE n > ALL (SELECT -n FROM {many} b)
        SELECT count(DISTINCT a.n * 1000000 + b.n) FROM {many} a, {many} b
        SELECT max(a.n + b.n + c.n) FROM {many} a, {rows} b, {many} c
    """,
    "recursive_part": """
        SELECT 1 UNION ALL SELECT a FROM r
        SELECT 1 UNION SELECT a + 1 FROM r
        SELECT 1 UNION ALL SELECT a + 1 FROM r WHERE a < {count}
        SELECT 1 UNION ALL SELECT 1
        SELECT 1 UNION ALL SELECT a FROM r, {rows} t
        SELECT 1 UNION ALL SELECT unnest([a, a]) FROM r
        SELECT 'x' UNION ALL SELECT a || a FROM r
        SELECT 'x' UNION ALL SELECT replace(a, 'x', repeat('x', 1000)) FROM r
        SELECT [1] UNION ALL SELECT array_concat(a, a) FROM r
    """,
    "recursion": """
        WITH RECURSIVE r(a) AS ({recursive_part}) SELECT count(a) FROM r
        WITH RECURSIVE r(a) AS ({recursive_part}) SELECT * FROM r {limit}
    """,
    # From a number `a` to another, by a way that is written or planned with `a` more than once.
    "twice": """
        a + a
        a * a % 7
        CASE WHEN a > 1 THEN a - 1 ELSE a END
        CASE a WHEN 1 THEN a ELSE a + 1 END
        greatest(a, a - 1, 1 - a)
        nullif(a, a + 1)
        named_struct('x', a, 'y', a)['x']
        {copied}
    """,
    # These name `a` once, so they can also be nested in one expression.
    "copied": """
        coalesce(a, 1)
        nvl(a, 1)
        CAST(a BETWEEN 0 AND 5 AS BIGINT)
        CAST(a IN (1, 2, 3) AS BIGINT)
        CAST(array_has([1, 2, 3], a) AS BIGINT)
        CAST(CAST(a AS VARCHAR) ~ '1|2|3|4' AS BIGINT)
        CAST(a <> ANY([1, 2]) AS BIGINT)
        CAST(1 > ALL([a]) AS BIGINT)
        CAST(a > ANY(SELECT 0) AS BIGINT)
    """,
    # From a value `a` to one of twice its size, or of a type of twice the size.
    "larger": """
        a || a
        concat(a, a)
        encode(CAST(a AS VARCHAR), 'hex')
        [a, a]
        struct(a, a)
        map(['x', 'y'], [a, a])
    """,
    "last_use": """
        SELECT a FROM @ WHERE a > 0
        SELECT a FROM @ WHERE a BETWEEN 1 AND 9 OR a IS NULL
        SELECT a FROM @ ORDER BY a LIMIT 3
        SELECT max(a) FROM @
        SELECT a FROM @ GROUP BY a HAVING a > 0
        SELECT id FROM @ JOIN orders ON id = a
        SELECT id FROM orders LEFT JOIN @ ON id < a AND a > 0
        SELECT id FROM orders WHERE id IN (SELECT a FROM @ WHERE a > 0)
        EXPLAIN SELECT a FROM @ WHERE a > 0
    """,
}
_GRAMMAR = {name: [s.strip() for s in text.strip().splitlines()] for name, text in _RULES.items()}


def _expand(rng: random.Random, text: str) -> str:
    return re.sub(r"\{([a-z_]+)\}", lambda rule: _expand(rng, rng.choice(_GRAMMAR[rule[1]])), text)


def nested(first: str, step: str, last: str, depth: int) -> str:
    """`step` applied `depth` times over, as subqueries. In `step` and `last`, @ is the input."""
    for _ in range(depth):
        first = step.replace("@", f"({first})")
    return last.replace("@", f"({first})")


def chained(first: str, step: str, last: str, depth: int) -> str:
    """The same, as `WITH` queries that each read the one before."""
    steps = [first, *(step.replace("@", f"s{at}") for at in range(depth))]
    named = ", ".join(f"s{at} AS ({sql})" for at, sql in enumerate(steps))
    return f"WITH {named} {last.replace('@', f's{depth}')}"


def within_itself(expression: str, depth: int) -> str:
    """An expression of `a`, with itself in the place of `a`, `depth` times over."""
    whole = "a"
    for _ in range(depth):
        whole = re.sub(r"\ba\b", whole, expression)
    return whole


def sorted_and_cast(keys: int) -> str:
    """Each key is sorted in three forms, which gives 3 ** `keys` orders to keep track of."""
    names = [f"k{at}" for at in range(keys)]
    inner = ", ".join(f"CAST(id % {at + 2} AS INT) AS k{at}" for at in range(keys))
    casts = ", ".join(f"CAST({k} AS BIGINT) AS {k}b, CAST({k} AS DOUBLE) AS {k}d" for k in names)
    listed = ", ".join(names)
    return f"SELECT {listed}, {casts} FROM (SELECT {inner} FROM orders ORDER BY {listed} LIMIT 9)"


def summed_ranks(ranks: int) -> str:
    """Each rank is sorted, and their sum is so under every permutation of them."""
    windows = [f"count(id + {at}) OVER (ORDER BY id)" for at in range(ranks)]
    return f"SELECT {' + '.join(windows)} FROM orders"


def grouped(sets: str, keys: int) -> str:
    """In `sets`, @ is a list of that many columns."""
    columns = ", ".join(f"id + {at} AS k{at}" for at in range(keys))
    sets = sets.replace("@", ", ".join(f"k{at}" for at in range(keys)))
    return f"SELECT count(*) FROM (SELECT id, {columns} FROM orders) GROUP BY {sets}"


def _doubling(rng: random.Random) -> str:
    depth = rng.choice([8, 16, 24, 30, 45])
    first = "SELECT n AS a FROM {few} t"
    step = rng.choice(
        ["SELECT {twice} AS a FROM @"] * 3 + ["SELECT {twice} AS a FROM @ GROUP BY 1"]
    )
    shape = rng.choice([nested, chained])
    match rng.randrange(12):
        case 0:
            inner = within_itself(_expand(rng, "{copied}"), depth // 2)
            return _expand(rng, f"SELECT {inner} FROM ({first})")
        case 1:
            first = rng.choice(["SELECT 'x' AS a", "SELECT customer AS a FROM orders"])
            return shape(
                first, _expand(rng, "SELECT {larger} AS a FROM @"), "SELECT a FROM @", depth
            )
        case 2:
            links = _expand(rng, rng.choice([" {operator} 1", " || 'x'", "::BIGINT", " IS NULL"]))
            return _expand(rng, f"SELECT a{links * depth * 20} FROM ({first})")
        case 3:
            shape = chained
            step = rng.choice(
                ["SELECT a FROM @ UNION ALL SELECT a FROM @", "SELECT x.a + y.a AS a FROM @ x, @ y"]
            )
            depth //= 4
    first, step, last = (_expand(rng, part) for part in (first, step, "{last_use}"))
    return shape(first, step, last, depth)


def _combinations(rng: random.Random) -> str:
    size = rng.choice([3, 12, 20, 31, 63, 64])
    sets = grouped(rng.choice(["CUBE(@)", "id, CUBE(@)", "ROLLUP(@), ROLLUP(@)"]), size)
    return rng.choice([sets, sets, sorted_and_cast(size), summed_ranks(size)])


def _rule(name: str) -> Callable[[random.Random], str]:
    return lambda rng: _expand(rng, f"{{{name}}}")


# Taken in turn, so that a short run has every kind. Few are of those that run into the timeout.
_KINDS = [
    *[_rule("numbers")] * 11,
    *[_doubling] * 3,
    *[_rule("growth")] * 3,
    _rule("joins"),
    _rule("recursion"),
    _combinations,
]


def statement(seed: int, number: int) -> str:
    """It depends on nothing else, so that one statement of a long run can be made again."""
    return _KINDS[number % len(_KINDS)](random.Random(f"{seed}/{number}"))
