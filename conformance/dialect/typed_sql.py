"""Generates well-typed queries in DuckDB's SQL over the tables of `typed_lake`.

Each has one right answer. An order that matters ends with the unique `id`, a float is summed only
as its absolute value so that nothing cancels, and keys are of kinds whose equal values look alike.
"""

import random
import re
from dataclasses import dataclass

from .typed_expressions import SLOT, Expression, Expressions
from .typed_forms import Level

AGGREGATES = [
    "count(*)",
    "count(<any>)",
    "count_if(<bool>)",
    "sum(<exact>)",
    "sum(<bool>)",
    "sum(abs(<float>))",
    "avg(<int>)",
    "avg(abs(<number>))",
    "min(<key>)",
    "max(<key>)",
    "bool_and(<bool>)",
    "bool_or(<bool>)",
    "bit_xor(<int>)",
]
"""These are window functions too."""

GROUP_AGGREGATES = [
    *AGGREGATES,
    "count(DISTINCT <key>)",
    "sum(DISTINCT <int>)",
    "median(<int>)",
    "quantile_disc(<exact>, 0.25)",
    "arg_max(<key>, id)",
    "first(<any> ORDER BY id)",
    "list(<any> ORDER BY id DESC)",
    "string_agg(<text>, '|' ORDER BY id)",
]
RANKS = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"]
POSITIONS = ["row_number()", "ntile(3)", "lag(<any>)", "lead(<int>, 2, 0)"]
PICKS = ["first_value(<any>)", "last_value(<any>)", "nth_value(<any>, 2)"]
FRAMES = [
    "",
    " ROWS UNBOUNDED PRECEDING",
    " ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
]
DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST", " ASC NULLS LAST"]
JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"]
SET_OPERATORS = ["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]


@dataclass(frozen=True)
class Statement:
    number: int
    sql: str
    ordered: bool
    expressions: tuple[tuple[str, Expression], ...]
    """The outermost expressions of single rows, each after the table that it reads."""


def statement(seed: int, number: int) -> Statement:
    """The same whatever other statements are generated."""
    query = Query(random.Random(f"{seed}/{number}"))
    shapes = {
        query.projection: 8,
        query.filter: 3,
        query.grouping: 3,
        query.ordering: 1,
        query.window: 2,
        query.join: 2,
        query.subquery: 1,
        query.set_operation: 1,
    }
    (shape,) = query.rng.choices(list(shapes), list(shapes.values()))
    sql = shape()
    return Statement(number, sql, shape == query.ordering, tuple(query.expressions))


class Query:
    """Writes one query, and keeps its expressions."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.expressions: list[tuple[str, Expression]] = []

    def draw(self, kind: str, depth: int, table: str = "", level: Level = Level.ARROW) -> str:
        """Columns are qualified if a table is named. Brackets anything looser than `level`."""
        expression = Expressions(self.rng, table and f"{table}.").draw(kind, depth)
        self.expressions.append((table or "t", expression))
        return f"({expression})" if expression.level < level else expression.sql

    def key(self, kind: str = "key") -> str:
        """Never a bare number, which GROUP BY and ORDER BY would take for a position."""
        sql = self.draw(kind, self.rng.randint(1, 2))
        return self.key(kind) if re.fullmatch(r"[-()\d.]+", sql) else sql

    def call(self, templates: list[str]) -> str:
        return SLOT.sub(
            lambda slot: self.draw(slot[1], self.rng.randint(0, 2), level=Level.OR),
            self.rng.choice(templates),
        )

    def sometimes(self, chance: float) -> bool:
        return self.rng.random() < chance

    def sort_key(self) -> str:
        return self.key("sortable") + self.rng.choice(DIRECTIONS)

    def matching_kinds(self) -> tuple[str, str]:
        """Two kinds that have a common type."""
        if self.sometimes(0.3):
            family = self.rng.choice(["int|decimal|plain", "moment"])
            return family, family
        kind = Expressions(self.rng).kind("key")
        return kind, kind

    def projection(self) -> str:
        return f"SELECT id, {self.draw('any', self.rng.randint(1, 4))} AS v FROM t"

    def filter(self) -> str:
        return f"SELECT id FROM t WHERE {self.draw('bool', self.rng.randint(1, 4))}"

    def grouping(self) -> str:
        value = self.call(GROUP_AGGREGATES)
        if self.sometimes(0.2):
            value += f" FILTER (WHERE {self.draw('bool', 1)})"
        where = f" WHERE {self.draw('bool', 1)}" if self.sometimes(0.2) else ""
        if self.sometimes(0.2):
            return f"SELECT {value} AS v FROM t{where}"
        key = self.key()
        by = self.rng.choice([key, "1", "k", "ALL", "ROLLUP (k)"])
        having = " HAVING count(*) > 1" if self.sometimes(0.15) else ""
        return f"SELECT {key} AS k, {value} AS v FROM t{where} GROUP BY {by}{having}"

    def ordering(self) -> str:
        keys = ", ".join(self.sort_key() for _ in range(self.rng.randint(1, 2)))
        limit = self.rng.choice(["", " LIMIT 5", " LIMIT 7 OFFSET 3"])
        return f"SELECT id FROM t ORDER BY {keys}, id{limit}"

    def window(self) -> str:
        partition = f"PARTITION BY {self.key()} " if self.sometimes(0.5) else ""
        order = f"ORDER BY {self.sort_key()}"
        # Ranks and the default frame treat peers alike, so they need no total order.
        functions, rest = self.rng.choice(
            [
                (RANKS, ""),
                (AGGREGATES, ""),
                (POSITIONS, ", id"),
                (AGGREGATES + PICKS, ", id" + self.rng.choice(FRAMES)),
            ]
        )
        return f"SELECT id, {self.call(functions)} OVER ({partition}{order}{rest}) AS v FROM t"

    def link(self) -> str:
        """A condition on a row of each table."""
        left, right = self.matching_kinds()
        operator = self.rng.choice(["=", "=", "=", "<", ">=", "IS NOT DISTINCT FROM"])
        ours, other = (
            self.draw(kind, self.rng.randint(0, 2), table, Level.OTHER)
            for kind, table in ((left, "t"), (right, "u"))
        )
        if self.sometimes(0.3):
            extra = self.draw("bool", 1, self.rng.choice("tu"), Level.NOT)
            return f"{ours} {operator} {other} AND {extra}"
        return f"{ours} {operator} {other}"

    def join(self) -> str:
        join = self.rng.choice(JOINS)
        columns = "t.id"
        if join not in ("SEMI JOIN", "ANTI JOIN"):
            columns += f", u.id AS other, {self.draw('any', 1, 'u')} AS v"
        return f"SELECT {columns} FROM t {join} u ON {self.link()}"

    def subquery(self) -> str:
        negation = self.rng.choice(["", "NOT "])
        if self.sometimes(0.3):
            return f"SELECT id FROM t WHERE {negation}EXISTS (SELECT 1 FROM u WHERE {self.link()})"
        if self.sometimes(0.3):
            return f"SELECT id, (SELECT count(*) FROM u WHERE {self.link()}) AS v FROM t"
        left, right = self.matching_kinds()
        needle, values = self.draw(left, 1, "t", Level.OTHER), self.draw(right, 1, "u")
        return f"SELECT id FROM t WHERE {needle} {negation}IN (SELECT {values} FROM u)"

    def set_operation(self) -> str:
        left, right = self.matching_kinds()
        first = f"SELECT {self.draw(left, self.rng.randint(0, 2), 't')} AS v FROM t"
        second = f"SELECT {self.draw(right, self.rng.randint(0, 2), 'u')} FROM u"
        return f"{first} {self.rng.choice(SET_OPERATORS)} {second}"
