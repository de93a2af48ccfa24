"""Generates the calls of an aggregate, over small tables of VALUES."""

import itertools
import re
from collections.abc import Iterator
from functools import cache

from .function_batches import Call, Column, Shape, column
from .function_calls import Family
from .function_catalog import Function
from .function_parameters import SIZED, choices, signatures
from .function_values import null, ordinary_values, written

ORDINARY, NULLS, SINGLE, EXTREME = (1,) * 7, (2, 2), (3,), (4, 4)
"""Each kind of group, as its rows' column `g`."""
# Which of its type's values the ordinary rows have. The first column has one mode. The second
# has no ties, since `arg_max` may break them either way.
PICKS = [(0, 1, None, 2, 0, 3, 4), (3, 0, 1, None, 4, 2, 5)]

# Their answer depends on the order of the rows, so they are given one.
ORDERED = "list|array_agg|string_agg|group_concat|listagg|first|last|any_value|arbitrary"
# The second argument is a column too. Every other further argument is a constant.
PAIRED = "arg_?m(in|ax).*|m(in|ax)_by|corr|covar_.*|regr_.*|wavg|weighted_avg|json_group_object"
WINDOWS_ONLY = (
    "row_number|(dense_|percent_)?rank|rank_dense|cume_dist|ntile|lag|lead|fill"
    "|(first|last|nth)_value"
)

WHOLE = Shape(groups=ORDINARY)
ONE_ROW = Shape(groups=SINGLE)
ALL_NULL = Shape(groups=NULLS)
EMPTY = Shape(clauses="WHERE g = 0", groups=SINGLE)
EXTREMES = Shape(groups=EXTREME)
GROUPED = Shape("g", "GROUP BY g", ORDINARY + NULLS + SINGLE)
WINDOWED = Shape("i", "", ORDINARY + NULLS + SINGLE)

RUNNING = "OVER (PARTITION BY g ORDER BY i)"
FRAMES = [
    RUNNING,
    "OVER (PARTITION BY g ORDER BY i ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)",
    "OVER (PARTITION BY g ORDER BY i ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
]


def examples(function: Function) -> list[Call]:
    """An aggregate's example names columns, as in `arg_max(A, B)`. Where it is a formula of other
    functions, it says what this one means and is no call of it."""
    shape = ONE_ROW if function.matches(ORDERED) else WHOLE
    columns = (data("INTEGER", 0, shape), data("INTEGER", 1, shape))
    return [
        Call(re.sub(r"\b[Ax]\b", column(0), re.sub(r"\b[By]\b", column(1), text)), shape, columns)
        for text in function.examples
        if text.startswith(f"{function.name}(")
    ]


@cache
def data(kind: str, position: int, shape: Shape) -> Column:
    values, gap = ordinary_values(kind, 6), null(kind).sql
    cells = {
        ORDINARY[0]: [gap if pick is None else values[pick] for pick in PICKS[position]],
        NULLS[0]: [gap, gap],
        SINGLE[0]: values[:1],
        EXTREME[0]: (written(kind)[1] + values)[:2],
    }
    return Column(kind, tuple(cell for g in dict.fromkeys(shape.groups) for cell in cells[g]))


def families(function: Function) -> Iterator[Family]:
    width = 0 if function.name == "ntile" else 2 if function.matches(PAIRED) else 1
    for types in signatures(function):
        # A type with few values cannot fill a column without ties.
        if width == 2 and len(set(ordinary_values(types[1], 6))) < 6:
            continue
        offered = [choices(function, at, kind) for at, kind in enumerate(types)][width:]
        # A constant is a count or an offset, for which an extreme value would allocate.
        constants = [[value.sql for value in values if not value.extreme] for values in offered]
        usual = [values[0] for values in constants]
        first, *others = uses(function, types[:width], usual)
        for at, values in enumerate(constants):
            for value in values[1:]:
                given = [*usual[:at], value, *usual[at + 1 :]]
                others += itertools.islice(uses(function, types[:width], given), 1)
        yield Family(first, others)


def uses(function: Function, types: tuple[str, ...], constants: list[str]) -> Iterator[Call]:
    """The ways to aggregate the same arguments, the plainest first."""
    arguments = ", ".join([*map(column, range(len(types))), *constants])

    def call(shape: Shape, inside: str = "{}", after: str = "") -> Call:
        columns = tuple(data(kind, at, shape) for at, kind in enumerate(types))
        text = f"{function.name}({inside.format(arguments)}) {after}".rstrip()
        return Call(text, shape, columns, shape == EXTREMES, f"{shape} {text}")

    if function.matches(WINDOWS_ONLY):
        yield from (call(WINDOWED, after=frame) for frame in FRAMES)
        if types:
            yield call(WINDOWED, "{} IGNORE NULLS", RUNNING)
        elif function.matches(".*rank.*|cume_dist"):
            yield call(WINDOWED, after="OVER (ORDER BY g)")
        return
    ordered = function.matches(ORDERED)
    plain = "{} ORDER BY i" if ordered else "{}"
    yield call(WHOLE, plain)
    yield call(GROUPED, plain)
    yield from (call(shape) for shape in (ONE_ROW, ALL_NULL, EMPTY))
    yield call(WHOLE, "{} ORDER BY i DESC")
    yield call(GROUPED, plain, "FILTER (WHERE i <> 1 AND i <> 9)")
    yield call(WINDOWED, after=FRAMES[-1])
    # In each of the rest, several values are the most frequent.
    if function.name != "mode":
        distinct = f"DISTINCT {{}} ORDER BY {column(0)}" if ordered else "DISTINCT {}"
        yield from (call(shape, distinct) for shape in (WHOLE, GROUPED))
        yield from (call(WINDOWED, after=frame) for frame in FRAMES[:-1])
        if not function.matches(SIZED):
            yield call(EXTREMES, plain)
