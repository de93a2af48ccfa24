"""Random statements whose only difficulty is what their names mean.

The generator does not resolve names. It keeps a rough list of what is in scope, draws names that
are likely to collide, and leaves the verdict to DuckDB. So many statements are wrong, as intended:

    SELECT b * -1 AS a FROM t WHERE a > 2 ORDER BY a, 1      -- the column, then the alias
    SELECT a FROM t JOIN u ON t.a = u.a                      -- ambiguous

Whatever its names turn out to mean, a statement has one right answer. It computes only with
integers, and every order that matters ends in enough keys to be total.

These shapes are left out, because DuckDB's answer is a fault or a gap and not a rule:

- `* REPLACE (... AS a)` over two columns called `a`: the second vanishes from the result.
- An alias on a join in brackets: it is ignored if the join has USING.
- What DuckDB calls unsupported: a later use of a scalar subquery's alias, a window's alias in a
  scalar subquery, a FULL JOIN in a correlated subquery, and QUALIFY with GROUP BY ALL.

These are left out, because they need more than names:

- A table's name as a value, which is the whole row as a struct.
- A subquery or an ON that names a table to the left of its join, which makes the join lateral.
- Structs as operands, join keys or sort keys.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

# Each column has a sum and an order of its own. The ranges overlap, so that any two columns have
# keys that match and keys that do not. `orders.customer` and `w.t` are named like tables.
SETUP = """
CREATE TABLE t (a BIGINT, b BIGINT, c BIGINT);
INSERT INTO t VALUES (1, 5, 3), (2, 3, NULL), (3, 8, 1), (4, 3, 6), (NULL, 2, 4);
CREATE TABLE u (b BIGINT, a BIGINT, d BIGINT);
INSERT INTO u VALUES (3, 2, 7), (1, 3, 4), (8, 3, 2), (NULL, 6, 5);
CREATE TABLE "Mixed" ("A" BIGINT, "Two Words" BIGINT, "cD" BIGINT, d BIGINT);
INSERT INTO "Mixed" VALUES (3, 6, 1, 4), (4, 2, NULL, 9), (6, 7, 5, 2), (7, 1, 2, NULL);
CREATE TABLE customer (id BIGINT, c BIGINT);
INSERT INTO customer VALUES (1, 6), (2, 9), (5, 3), (7, NULL);
CREATE TABLE orders (id BIGINT, customer BIGINT, b BIGINT);
INSERT INTO orders VALUES (2, 5, 7), (3, 1, 3), (4, 1, 5), (8, NULL, 1), (9, 6, 6);
CREATE TABLE w (a BIGINT, f BIGINT, s STRUCT(a BIGINT, f BIGINT), t STRUCT(a BIGINT, "G" BIGINT));
INSERT INTO w VALUES
    (2, 8, {a: 7, f: 1}, {a: 4, G: 9}),
    (4, 1, {a: 3, f: NULL}, {a: 9, G: 2}),
    (8, 4, {a: 1, f: 6}, {a: 5, G: 3}),
    (9, 3, NULL, {a: 2, G: 7});
CREATE SCHEMA other;
CREATE TABLE other.t (a BIGINT, e BIGINT);
INSERT INTO other.t VALUES (2, 9), (5, 4), (9, 1);
"""


@dataclass(frozen=True)
class Column:
    # Empty for an output that nothing should refer to.
    name: str
    # A struct's fields. An integer has none.
    fields: tuple[str, ...] = ()


def _integers(*names: str) -> list[Column]:
    return [Column(name) for name in names]


TABLES = {
    ("main", "t"): _integers("a", "b", "c"),
    ("main", "u"): _integers("b", "a", "d"),
    ("main", "Mixed"): _integers("A", "Two Words", "cD", "d"),
    ("main", "customer"): _integers("id", "c"),
    ("main", "orders"): _integers("id", "customer", "b"),
    ("main", "w"): [*_integers("a", "f"), Column("s", ("a", "f")), Column("t", ("a", "G"))],
    ("other", "t"): _integers("a", "e"),
}
STRUCT_NAMES = ["s", "t"]
COLUMN_ALIASES = ["a", "b", "c", "d", "f", "id", "x", "y", "X", "a_1", "Two Words"]
TABLE_ALIASES = ["p", "q", "r", "P", "s", "t", "u", "customer", "My Table"]
CTE_NAMES = ["t", "u", "q", "Q", "customer", "mixed"]
JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


@dataclass(frozen=True)
class Statement:
    sql: str
    # Whether the rows have only one right order.
    ordered: bool


@dataclass
class Relation:
    name: str
    columns: list[Column]
    # Only a table without an alias can be reached through its schema.
    schema: str | None = None


@dataclass
class Source:
    """A FROM clause, or a part of one."""

    sql: str
    relations: list[Relation]
    # What `*` gives.
    columns: list[Column]


@dataclass
class Query:
    sql: str
    columns: list[Column]
    ordered: bool = False


@dataclass
class Context:
    """Where a query stands in its statement."""

    ctes: dict[str, list[Column]] = field(default_factory=dict)
    # How many more levels of subqueries there may be.
    depth: int = 2
    outermost: bool = True
    # To the right of a join, a name that is not the query's own column could be a lateral one.
    own_columns_only: bool = False

    def inner(self) -> "Context":
        return replace(self, depth=self.depth - 1, outermost=False)


@dataclass
class Scope:
    source: Source
    context: Context
    aliases: list[str] = field(default_factory=list)
    # Across a correlation, the other query's relations.
    neighbours: list[Relation] = field(default_factory=list)


def statement(seed: int, number: int) -> Statement:
    """One statement of a seed's series. It does not depend on those before it."""
    query = Generator(random.Random(f"{seed}/{number}")).query(Context())
    return Statement(query.sql, query.ordered)


class Generator:
    def __init__(self, source: random.Random) -> None:
        self.random = source

    def query(self, context: Context) -> Query:
        ctes = []
        if context.depth and self._chance(0.2 if context.outermost else 0.08):
            for name in self.random.sample(CTE_NAMES, self.random.choice([1, 1, 2])):
                body = self.query(context.inner())
                names, columns = self._column_list(body.columns)
                ctes.append(f"{self._spell(name)}{names} AS ({body.sql})")
                context = replace(context, ctes={**context.ctes, name.lower(): columns})
        union = self._chance(0.14 if context.outermost else 0.06)
        query = self._union(context) if union else self._select(context)
        return replace(query, sql=f"WITH {', '.join(ctes)} {query.sql}") if ctes else query

    def _union(self, context: Context) -> Query:
        by_name, width = self._chance(0.35), self.random.randint(1, 3)
        branches = []
        for _ in range(self.random.choice([2, 2, 2, 3])):
            scope = self._scope(context.inner() if context.depth else context)
            count = self.random.randint(1, 3) if by_name else width
            outputs = [self._output(scope, named=True) for _ in range(count)]
            branches.append(_selecting(outputs, f"FROM {scope.source.sql}"))
        named = [column for branch in branches for column in branch.columns]
        columns = list({_key(c): c for c in named}.values()) if by_name else branches[0].columns
        operator = self.random.choice(["UNION", "UNION ALL"]) + " BY NAME" * by_name
        sql = f" {operator} ".join(branch.sql for branch in branches)
        if not self._chance(0.7 if context.outermost else 0.2):
            return Query(sql, columns)
        name = self.random.choice(named).name
        if self._chance(0.1) and not context.own_columns_only:
            name = self.random.choice(COLUMN_ALIASES)
        return self._sorted(Query(sql, columns), self._spell(name), context)

    def _select(self, context: Context) -> Query:
        scope = self._scope(context)
        return self._grouped(scope) if self._chance(0.3) else self._ungrouped(scope)

    def _ungrouped(self, scope: Scope) -> Query:
        context, outputs = scope.context, []
        windowed = self._chance(0.15)
        for _ in range(self.random.choice([1, 2, 2, 3])):
            if self._chance(0.22):
                outputs.append(self._star(scope))
            elif windowed and self._chance(0.3):
                outputs.append(self._aliased(self._window(scope), scope))
            else:
                outputs.append(self._output(scope, named=not context.outermost))
        has_subquery = context.outermost and not windowed and self._chance(0.12)
        if has_subquery:
            outputs.append(Query(f"{self._scalar(scope)} AS found", _integers("found")))
        rest = f"FROM {scope.source.sql}{self._where(scope)}"
        if windowed:
            rest += self._qualify(scope)
        query = _selecting(outputs, rest)
        if any(column.fields for column in query.columns):
            return query
        # DataFusion cannot plan a correlated subquery beside DISTINCT ON, whatever its names.
        if not windowed and not has_subquery and self._chance(0.12):
            key = self._sort_key(scope, query)
            query = _selecting(outputs, rest, f"DISTINCT ON ({key}) ")
            return self._sorted(query, key, context)
        if self._chance(0.06):
            # Any other key might have several values for one distinct row.
            key = self._spell(self.random.choice(scope.aliases)) if scope.aliases else "1"
            return self._sorted(_selecting(outputs, rest, "DISTINCT "), key, context)
        if self._chance(0.5 if context.outermost else 0.12):
            return self._sorted(query, self._sort_key(scope, query), context)
        return query

    def _grouped(self, scope: Scope) -> Query:
        context, outputs, keys = scope.context, [], []
        # What a later clause can say of a group.
        terms = []
        for _ in range(self.random.choice([0, 1, 1, 1, 2])):
            column, name = self._column(scope)
            value = self._arithmetic(column) if self._chance(0.4) else column
            spellings = [value, column]
            if self._chance(0.85):
                plain = value == column and self._chance(0.5)
                outputs.append(
                    Query(value, _integers(name)) if plain else self._aliased(value, scope)
                )
                spellings.append(str(len(outputs)))
                label = outputs[-1].columns[0].name
                if label and not context.own_columns_only:
                    spellings += [self._spell(label)] * 2
            keys.append(column if context.own_columns_only else self.random.choice(spellings))
            terms += [column] if context.own_columns_only else [column, value, self._spell(name)]
        if keys and self._chance(0.05) and not context.own_columns_only:
            keys.append(self._arithmetic(self._name(scope)))
        for _ in range(self.random.choice([1, 1, 2])):
            outputs.append(self._aliased(self._total(scope), scope))

        def term() -> str:
            if self._chance(0.45) and not context.own_columns_only:
                return self._spell(self.random.choice(self._usable(scope.aliases, scope)))
            return self.random.choice(terms) if terms and self._chance(0.5) else self._total(scope)

        if self._chance(0.2):
            outputs.append(self._aliased(self._arithmetic(term()), scope))
        rest = f"FROM {scope.source.sql}{self._where(scope, aliases=0.08)}"
        every = self._chance(0.08) and not context.own_columns_only
        if keys:
            rest += f" GROUP BY {'ALL' if every else ', '.join(keys)}"
        if self._chance(0.5):
            rest += f" HAVING {self._compared(term())}"
        if keys and not every and self._chance(0.08):
            rest += f" QUALIFY count(*) OVER (ORDER BY {term()} NULLS LAST) <= 2"
        query = _selecting(outputs, rest)
        if keys and self._chance(0.5 if context.outermost else 0.1):
            key = self._arithmetic(term()) if self._chance(0.4) else term()
            return self._sorted(query, key, context)
        return query

    def _sorted(self, query: Query, key: str, context: Context) -> Query:
        """Sorts by a key and then by every output, so that rows which tie look the same."""
        direction = self.random.choice(["", " DESC"])
        keys = [key + direction, *(str(n + 1) for n in range(len(query.columns)))]
        # Only a limit makes the order of a subquery visible.
        limit = "" if context.outermost else " LIMIT 3"
        order = ", ".join(f"{key} NULLS LAST" for key in keys)
        return Query(f"{query.sql} ORDER BY {order}{limit}", query.columns, ordered=True)

    def _sort_key(self, scope: Scope, query: Query) -> str:
        if self._chance(0.1):
            return str(self.random.randint(1, len(query.columns) + 1))
        name = self._name(scope, aliases=0.45)
        if self._chance(0.25) and not scope.context.own_columns_only:
            labels = [column.name for column in query.columns if column.name not in ("", "found")]
            name = self._spell(self.random.choice(self._usable(labels, scope)))
        return self._arithmetic(name) if self._chance(0.4) else name

    def _output(self, scope: Scope, named: bool) -> Query:
        if self._chance(0.35):
            column, name = self._column(scope)
            return Query(column, _integers(name))
        value = self._name(scope, aliases=0.3)
        if self._chance(0.15):
            value = f"{value} + {self._name(scope)}"
        elif self._chance(0.6):
            value = self._arithmetic(value)
        if named or self._chance(0.85):
            return self._aliased(value, scope)
        return Query(value, _integers(""))

    def _aliased(self, value: str, scope: Scope) -> Query:
        hidden = [column.name for column in scope.source.columns if not column.fields]
        names = hidden if hidden and self._chance(0.45) else COLUMN_ALIASES
        name = self.random.choice(names)
        # Such a name never stands alone, so it is only there to mislead `s.f`.
        if scope.context.outermost and self._chance(0.04):
            name = self.random.choice(STRUCT_NAMES)
            return Query(f"{value} AS {name}", _integers(""))
        scope.aliases.append(name)
        return Query(f"{value} AS {self._spell(name)}", _integers(name))

    def _star(self, scope: Scope) -> Query:
        source, sql = scope.source, "*"
        columns = source.columns
        relation = self.random.choice(source.relations)
        if self._chance(0.4):
            sql, columns = f"{self._spell(relation.name)}.*", relation.columns
        names = [column.name for column in columns if not column.fields]
        if len(names) > 1 and self._chance(0.3):
            name = self.random.choice(names)
            spelled = self._spell(name)
            same = [n for n, column in enumerate(columns) if _key(column) == name.lower()]
            holders = [r for r in source.relations if name.lower() in map(_key, r.columns)]
            # A USING key takes no table here: the other table's copy would stand in for it.
            if sql == "*" and len(same) == len(holders) and _distinct(source) and self._chance(0.3):
                holder, position = self.random.choice(list(zip(holders, same, strict=True)))
                spelled, same = f"{self._spell(holder.name)}.{spelled}", [position]
            sql += f" EXCLUDE ({spelled})"
            columns = [column for n, column in enumerate(columns) if n not in same]
        single = [column.name for column in _unrepeated(columns) if not column.fields]
        if single and self._chance(0.25):
            name = self.random.choice(single)
            sql += f" REPLACE ({self._arithmetic(self._name(scope))} AS {self._spell(name)})"
            scope.aliases.append(name)
        return Query(sql, columns)

    def _where(self, scope: Scope, aliases: float = 0.4) -> str:
        conditions = []
        if self._chance(0.35):
            conditions.append(self._compared(self._name(scope, aliases)))
        if scope.context.outermost and self._chance(0.2):
            conditions.append(self._correlated_condition(scope))
        return f" WHERE {' AND '.join(conditions)}" if conditions else ""

    def _qualify(self, scope: Scope) -> str:
        if self._chance(0.2):
            order = self._total_order(scope)
            return f" WINDOW win AS ({order}) QUALIFY row_number() OVER win <= 2"
        sql = f" QUALIFY {self._window(scope)} <= {self.random.randint(1, 3)}"
        if self._chance(0.4):
            sql += f" AND {self._compared(self._name(scope, aliases=0.6))}"
        return sql

    def _window(self, scope: Scope) -> str:
        if self._chance(0.5):
            return f"row_number() OVER ({self._total_order(scope)})"
        name = self._name(scope, aliases=0.5)
        if self._chance(0.5):
            return f"count(*) OVER (ORDER BY {name} NULLS LAST)"
        return f"min({self._name(scope, aliases=0.3)}) OVER (PARTITION BY {name})"

    def _total_order(self, scope: Scope) -> str:
        keys = [self._name(scope, aliases=0.5)]
        for relation in scope.source.relations:
            for column in relation.columns:
                path = f"{_quoted(relation.name)}.{_quoted(column.name)}"
                keys += [f"{path}.{_quoted(name)}" for name in column.fields] or [path]
        return "ORDER BY " + ", ".join(f"{key} NULLS LAST" for key in keys)

    def _correlated_condition(self, outer: Scope) -> str:
        if self._chance(0.2):
            return self._compared(self._scalar(outer))
        inner = self._inner_scope(outer)
        value, _ = self._column(inner)
        output = self._aliased(value, inner).sql if self._chance(0.4) else value
        subquery = f"(SELECT {output} {self._correlation(inner, outer)})"
        if self._chance(0.35):
            return f"{self._name(outer)} IN {subquery}"
        return f"{self.random.choice(['', '', 'NOT '])}EXISTS {subquery}"

    def _scalar(self, outer: Scope) -> str:
        inner = self._inner_scope(outer)
        return f"(SELECT {self._total(inner)} {self._correlation(inner, outer)})"

    def _inner_scope(self, outer: Scope) -> Scope:
        context = replace(outer.context, depth=0, outermost=False, own_columns_only=True)
        names = [relation.name for relation in outer.source.relations]
        if "customer" in names and self._chance(0.5):
            # Here `customer.id` begins with a column, and yet it means the outer table.
            columns = TABLES["main", "orders"]
            source = Source("orders", [Relation("orders", columns, "main")], columns)
        elif self._chance(0.25):
            source = self._relation(context, self.random.choice(names))
        else:
            source = self._source(context, joins=int(self._chance(0.15)))
            source.sql = source.sql.replace("FULL JOIN", "LEFT JOIN")
        return Scope(source, context, neighbours=outer.source.relations)

    def _correlation(self, inner: Scope, outer: Scope) -> str:
        """An equality whose left side is the subquery's, and whose right may be either query's."""
        seen = replace(
            outer, aliases=outer.aliases + inner.aliases, neighbours=inner.source.relations
        )
        left, right = self._column(inner)[0], self._name(seen, aliases=0.25)
        return f"FROM {inner.source.sql} WHERE {left} = {right}"

    def _scope(self, context: Context) -> Scope:
        joins = [0, 0, 0, 0, 1, 1, 1, 2, 2, 3] if context.outermost else [0, 0, 0, 1]
        source = self._source(context, self.random.choice(joins))
        if self._chance(0.05):
            last = self._relation(replace(context, own_columns_only=True), taken=source.relations)
            source = _side_by_side(f"{source.sql}, {last.sql}", source, last)
        return Scope(source, context)

    def _source(self, context: Context, joins: int, taken: Sequence[Relation] = ()) -> Source:
        source = self._relation(context, taken=taken)
        to_the_right = replace(context, own_columns_only=True)
        while joins:
            nested = int(joins > 1 and self._chance(0.35))
            right = self._source(to_the_right, nested, [*taken, *source.relations])
            if nested:
                right.sql = f"({right.sql})"
            source = self._join(source, right, context)
            joins -= 1 + nested
        return source

    def _join(self, left: Source, right: Source, context: Context) -> Source:
        kind, theirs = self.random.choice(JOINS), set(map(_key, right.columns))
        shared = list({_key(c): c for c in left.columns if _key(c) in theirs}.values())
        keys = [column for column in shared if not column.fields]
        if keys == shared and self._chance(0.25 if keys else 0.02):
            return _merged(f"{left.sql} NATURAL {kind} {right.sql}", left, right, keys)
        if self._chance(0.7 if keys else 0.02):
            if not keys:
                keys = _integers(self.random.choice(COLUMN_ALIASES))
            keys = self.random.sample(keys, min(len(keys), self.random.choice([1, 1, 1, 2])))
            names = ", ".join(self._spell(column.name) for column in keys)
            return _merged(f"{left.sql} {kind} {right.sql} USING ({names})", left, right, keys)
        both = _side_by_side(f"{left.sql} CROSS JOIN {right.sql}", left, right)
        if self._chance(0.9):
            scope = Scope(both, context)
            first, second = (self._column(scope, side.relations)[0] for side in (left, right))
            both.sql = f"{left.sql} {kind} {right.sql} ON {first} = {second}"
        return both

    def _relation(
        self, context: Context, alias: str | None = None, taken: Sequence[Relation] = ()
    ) -> Source:
        schema: str | None = None
        if context.depth and self._chance(0.2):
            query = self.query(context.inner())
            sql, name, columns = f"({query.sql})", "", query.columns
        elif context.ctes and self._chance(0.6):
            name, columns = self.random.choice(list(context.ctes.items()))
            sql = self._spell(name)
        else:
            schema, name = self.random.choices(list(TABLES), [4, 4, 3, 2, 2, 3, 1])[0]
            sql, columns = self._spell(name), TABLES[schema, name]
            if schema != "main" or name.lower() in context.ctes or self._chance(0.1):
                sql = f"{self._spell(schema)}.{sql}"
        used = {relation.name.lower() for relation in taken} if self._chance(0.93) else set()
        if alias is None and (not name or name.lower() in used or self._chance(0.3)):
            alias = self.random.choice([a for a in TABLE_ALIASES if a.lower() not in used])
        if alias is not None:
            names, columns = self._column_list(columns)
            sql, name, schema = f"{sql} AS {self._spell(alias)}{names}", alias, None
        return Source(sql, [Relation(name, columns, schema)], columns)

    def _column_list(self, columns: list[Column]) -> tuple[str, list[Column]]:
        """Perhaps new names for the first columns, and the columns as the query above sees them."""
        leading = next((n for n, column in enumerate(columns) if column.fields), len(columns))
        if not leading or not self._chance(0.2):
            return "", _numbered(columns)
        count = self.random.randint(1, min(leading, 3))
        if count == len(columns) and self._chance(0.1):
            count += 1
        names = self.random.choices(COLUMN_ALIASES, k=count)
        renamed = [*_integers(*names), *columns[count:]][: len(columns)]
        return f"({', '.join(map(self._spell, names))})", _numbered(renamed)

    def _name(self, scope: Scope, aliases: float = 0.0) -> str:
        """A column, an alias, or now and then a name that may well not exist."""
        if not scope.context.own_columns_only:
            if scope.aliases and self._chance(aliases):
                return self._spell(self.random.choice(self._usable(scope.aliases, scope)))
            if self._chance(0.04):
                tables = [relation.name for relation in scope.source.relations]
                table = self.random.choice([*tables, *tables, "t", "u", "s"])
                prefix = self.random.choice([[], [], [table], [table], ["main", table]])
                return ".".join(map(self._spell, [*prefix, self.random.choice(COLUMN_ALIASES)]))
        return self._column(scope)[0]

    def _column(self, scope: Scope, among: Sequence[Relation] = ()) -> tuple[str, str]:
        """A way to write an integer column or field, which may be ambiguous, and its label."""
        relation = self.random.choice(among or scope.source.relations)
        column = self.random.choice(relation.columns or _integers("a"))
        path = [column.name, *([self.random.choice(column.fields)] if column.fields else [])]
        repeated = sum(_key(other) == _key(column) for other in scope.source.columns) > 1
        if self._chance(0.9 if repeated else 0.35) or self._is_row(path, scope):
            path.insert(0, relation.name)
            if relation.schema and self._chance(0.2):
                path.insert(0, relation.schema)
        return ".".join(map(self._spell, path)), path[-1]

    def _usable(self, names: list[str], scope: Scope) -> list[str]:
        return [name for name in names if not self._is_row([name], scope)] or ["x"]

    def _is_row(self, path: list[str], scope: Scope) -> bool:
        """Whether a bare name could mean a whole row of a table."""
        name = ".".join(path).lower()
        own = name in map(_key, scope.source.columns)
        relations = [*scope.neighbours, *([] if own else scope.source.relations)]
        return any(relation.name.lower() == name for relation in relations)

    def _total(self, scope: Scope) -> str:
        if self._chance(0.12):
            return "count(*)"
        function = self.random.choice(["count", "sum", "sum", "min", "max"])
        return f"{function}({self._name(scope, aliases=0.12)})"

    def _arithmetic(self, value: str) -> str:
        # A negative factor turns the order round, which shows what a sort key meant.
        return self.random.choice([f"{value} + 2", f"{value} * -1", f"{value} * -1 + 9"])

    def _compared(self, value: str) -> str:
        operator = self.random.choice(["<", "<=", ">", ">=", "<>"])
        return f"{value} {operator} {self.random.randint(2, 5)}"

    def _spell(self, name: str) -> str:
        """The name, now and then in another case or in quotes, neither of which should matter."""
        if self._chance(0.12):
            name = self.random.choice([name.lower(), name.upper()])
        return f'"{name}"' if self._chance(0.06) else _quoted(name)

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f'"{name}"'


def _key(column: Column) -> str:
    return column.name.lower()


def _unrepeated(columns: list[Column]) -> list[Column]:
    keys = [_key(column) for column in columns]
    return [column for column in columns if keys.count(_key(column)) == 1]


def _distinct(source: Source) -> bool:
    """Whether no two relations have the same name."""
    return len({relation.name.lower() for relation in source.relations}) == len(source.relations)


def _numbered(columns: list[Column]) -> list[Column]:
    """Tells repeated names apart as a subquery does: `a`, `a_1`, `a_2`."""
    numbered: list[Column] = []
    for column in columns:
        name, suffix = column.name, 0
        while name.lower() in map(_key, numbered):
            suffix += 1
            name = f"{column.name}_{suffix}"
        numbered.append(replace(column, name=name))
    return numbered


def _selecting(outputs: list[Query], rest: str, distinct: str = "") -> Query:
    listed = ", ".join(output.sql for output in outputs)
    columns = [column for output in outputs for column in output.columns]
    return Query(f"SELECT {distinct}{listed} {rest}", columns)


def _side_by_side(sql: str, left: Source, right: Source) -> Source:
    return Source(sql, left.relations + right.relations, left.columns + right.columns)


def _merged(sql: str, left: Source, right: Source, keys: list[Column]) -> Source:
    """A join that shows each of its keys once."""
    rest = list(right.columns)
    for key in keys:
        same = [column for column in rest if _key(column) == _key(key)]
        if same:
            rest.remove(same[0])
    return Source(sql, left.relations + right.relations, left.columns + rest)
