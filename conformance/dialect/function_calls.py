"""Generates the calls of a scalar function: from each overload and each example, an ordinary call
and its variations, with the arguments as constants and as columns."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import duckdb

from .answers import Failure, their_answer
from .function_batches import CONSTANT, PER_ROW, UNNESTING, Call, Column, Shape, column
from .function_catalog import Function, is_operator
from .function_parameters import STARTS, choices, meaningful, signatures
from .function_values import Argument

Arguments: TypeAlias = tuple[Argument, ...]

UNNESTS = "generate_subscripts|regexp_split_to_table"
UNTYPED_NULL = Argument("NULL", "")
MIXTURES = 6


class Family(NamedTuple):
    """An ordinary call, and others of the same types that are worth a try if it is answered."""

    first: Call
    variations: list[Call]
    constant: Call | None = None
    """The first call with constants alone, if it has columns."""


def examples(function: Function) -> list[Call]:
    return [Call(example, shape_of(function)) for example in function.examples]


def shape_of(function: Function) -> Shape:
    return UNNESTING if function.matches(UNNESTS) else CONSTANT


def families(con: duckdb.DuckDBPyConnection, function: Function) -> Iterator[Family]:
    for start in dict.fromkeys(starts(con, function)):
        varied = {start: ""} | dict(variations(function, start))
        constant = call_of(function, start, (), "")
        for positions in column_positions(function, start):
            calls = [call_of(function, given, positions, trait) for given, trait in varied.items()]
            yield Family(calls[0], calls[1:], constant if positions else None)


def starts(con: duckdb.DuckDBPyConnection, function: Function) -> Iterator[Arguments]:
    own = rf"{re.escape(function.name)}\((.*)\)"
    lists = [found[1] for e in function.examples if (found := re.fullmatch(own, e, re.IGNORECASE))]
    for text in lists + STARTS.get(function.name, []):
        if written := split(text):
            yield tuple(Argument(sql, type_of(con, sql)) for sql in written)
    for types in signatures(function):
        if is_operator(function.name) and not types:
            continue
        start: list[Argument] = []
        for position, kind in enumerate(types):
            # Equal arguments would hide a swap.
            offered = choices(function, position, kind)
            unused = (value for value in offered if value not in start and not value.extreme)
            start.append(next(unused, offered[0]))
        yield tuple(start)


def split(text: str) -> list[str]:
    """The arguments in a list of them. Empty if its brackets do not pair, as in `a) + f(b`."""
    found, depth = [""], 0
    # The comma of `lambda x, y:` separates no arguments.
    for token in re.findall(r"'[^']*'|lambda [\w, ]+:|.", text):
        depth += (token in "([{") - (token in ")]}")
        if depth < 0:
            return []
        if token == "," and depth == 0:
            found.append("")
        else:
            found[-1] += token
    return [argument.strip() for argument in found if argument.strip()]


def type_of(con: duckdb.DuckDBPyConnection, sql: str) -> str:
    """Empty for what is no value by itself: a lambda, a named argument or a bare NULL."""
    answer = their_answer(con, f"SELECT typeof(({sql}))")
    return "" if isinstance(answer, Failure) or sql == "NULL" else str(answer[0][0])


def variations(function: Function, start: Arguments) -> Iterator[tuple[Arguments, str]]:
    """One argument at a time, and then a few mixtures of all. Each comes with its trait."""
    offered = [alternatives(function, position, given) for position, given in enumerate(start)]
    for position, values in enumerate(offered):
        for value in [*values, UNTYPED_NULL]:
            # The same number or moment is one trait, whatever its type.
            trait = f"{position} " + re.sub(r"::\w+|'", "", value.sql)
            yield (*start[:position], value, *start[position + 1 :]), trait
    chance = random.Random(f"{function.name}{start}")
    for number in range(MIXTURES if len(start) > 1 else 0):
        yield tuple(map(chance.choice, offered)), f"mixture {number}"


def alternatives(function: Function, position: int, given: Argument) -> list[Argument]:
    kind = re.sub(r"DECIMAL\(\d+,\d+\)", "DECIMAL(9,3)", given.type) or "LAMBDA"
    return choices(function, position, kind) or [given]


def column_positions(function: Function, start: Arguments) -> list[tuple[int, ...]]:
    """Which arguments are columns: none, all, and just the first that is data. The last is how
    most queries call a function, and DuckDB takes some formats and options only as constants."""
    if function.matches(UNNESTS):
        return [()]
    possible = tuple(position for position, given in enumerate(start) if given.type)
    data = tuple(at for at in possible if not meaningful(function, at, start[at].type))
    return list(dict.fromkeys([(), possible, (data or possible)[:1]]))


def call_of(function: Function, given: Arguments, positions: tuple[int, ...], trait: str) -> Call:
    written = [argument.sql for argument in given]
    columns: list[Column] = []
    for position in positions:
        if given[position].type:
            written[position] = column(len(columns))
            columns.append(Column(given[position].type, (given[position].sql,)))
    shape = PER_ROW if columns else shape_of(function)
    extreme = any(argument.extreme for argument in given)
    return Call(function.applied(written), shape, tuple(columns), extreme, trait)
