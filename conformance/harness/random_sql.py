"""Random queries of filters, joins, totals and limits over integer columns of the catalog.

They keep to SQL that means the same in SQLite, and each has one right set of rows.
"""

import itertools
import random
from dataclasses import dataclass

TABLES = {
    "ducklake_data_file": ["table_id", "data_file_id", "begin_snapshot", "end_snapshot"],
    "ducklake_table": ["table_id", "schema_id", "begin_snapshot", "end_snapshot"],
    "ducklake_column": ["table_id", "column_id", "parent_column", "end_snapshot"],
    "ducklake_snapshot": ["snapshot_id", "schema_version"],
}


@dataclass
class Source:
    sql: str
    columns: list[str]


class Queries:
    def __init__(self, seed: int) -> None:
        self.random, self.aliases = random.Random(seed), (f"r{n}" for n in itertools.count())

    def select(self, depth: int = 2) -> Source:
        source = self._joined(depth)
        rest = f"FROM {source.sql}"
        if self._chance(0.6):
            rest += f" WHERE {self._condition(source.columns)}"
        if self._chance(0.4):
            keys = self.random.choices(source.columns, k=self.random.randint(0, 2))
            totals = [self._total(source.columns) for _ in range(self.random.randint(1, 2))]
            outputs = keys + totals
            rest += f" GROUP BY {', '.join(keys)}" if keys else ""
            rest += f" HAVING {self._condition(outputs)}" if self._chance(0.4) else ""
        else:
            outputs = [self._value(source.columns) for _ in range(self.random.randint(1, 3))]
        outputs += [self._constant()] * self._chance(0.2)
        names = [f"c{n}" for n in range(len(outputs))]
        if self._chance(0.3):
            orders = ["NULLS FIRST", "NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"]
            rest += " ORDER BY " + ", ".join(f"{n} {self.random.choice(orders)}" for n in names)
            rest += f" LIMIT {self.random.randint(0, 9)} OFFSET {self.random.choice([0, 0, 2])}"
        listed = ", ".join(f"{output} AS {n}" for output, n in zip(outputs, names, strict=True))
        return Source(f"SELECT {listed} {rest}", names)

    def _joined(self, depth: int) -> Source:
        left = self._relation(depth)
        while self._chance(0.35) and left.sql.count(" JOIN ") < 2:
            right = self._relation(depth)
            kind = self.random.choice(["", "", "LEFT", "LEFT", "RIGHT", "FULL"])
            on = f"{self._key(left)} = {self._key(right)}"
            columns = left.columns + right.columns
            on += f" AND {self._condition(columns)}" if self._chance(0.4) else ""
            left = Source(f"{left.sql} {kind} JOIN {right.sql} ON {on}", columns)
        return left

    def _relation(self, depth: int) -> Source:
        name, columns = self.random.choice(list(TABLES.items()))
        if depth and self._chance(0.5):
            inner = self.select(depth - 1)
            name, columns = f"({inner.sql})", inner.columns
        alias = next(self.aliases)
        return Source(f"{name} {alias}", [f"{alias}.{column}" for column in columns])

    def _key(self, source: Source) -> str:
        return source.columns[0] if self._chance(0.6) else self.random.choice(source.columns)

    def _total(self, columns: list[str]) -> str:
        function = self.random.choice(["count", "sum", "min", "max"])
        return "count(*)" if self._chance(0.3) else f"{function}({self.random.choice(columns)})"

    def _value(self, columns: list[str]) -> str:
        column = self.random.choice(columns)
        forms = [f"({column} + 1)", f"coalesce({column}, {self._constant()})", *[column] * 6]
        return self.random.choice(forms)

    def _condition(self, columns: list[str], depth: int = 2) -> str:
        if depth and self._chance(0.35):
            a, b = (self._condition(columns, depth - 1) for _ in range(2))
            return self.random.choice([f"({a} AND {b})", f"({a} OR {b})", f"(NOT {a})"])
        tested = self._constant() if self._chance(0.1) else self._value(columns)
        other = self._value(columns) if self._chance(0.2) else self._constant()
        forms = [f"{op} {other}" for op in ("=", "<>", "<", "<=", ">", ">=")]
        forms += ["IS NULL", "IS NOT NULL", f"IN ({other}, {self._constant()})"]
        return f"({tested} {self.random.choice([*forms, f'BETWEEN {other} AND 12'])})"

    def _constant(self) -> str:
        return "CAST(NULL AS BIGINT)" if self._chance(0.05) else str(self.random.randint(0, 12))

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability
