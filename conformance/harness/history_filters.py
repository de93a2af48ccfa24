"""Random filters over a recorded table, which mean the same in DuckDB and DataFusion."""

from random import Random

from harness.contents import Contents, children, ident, scratch
from harness.duck import quote

# These are only tested for NULL: the two engines spell or order their values differently.
UNORDERED = ("BLOB", "JSON", "INTERVAL", "TIME WITH TIME ZONE")


def random_query(rng: Random, contents: Contents) -> str:
    """A filtered query with `{table}` left to fill in. Its constants are values of the table."""
    first, second = (rng.choice(list(contents.columns)) for _ in range(2))
    condition = predicate(rng, contents, first)
    if rng.random() < 0.3:
        condition += f" {rng.choice(['AND', 'OR'])} {predicate(rng, contents, second)}"
    selected = rng.choice(["id", "count(*) AS n", f"id, {ident(second)} AS other"])
    return f"SELECT {selected} FROM {{table}} WHERE {condition}"


def predicate(rng: Random, contents: Contents, column: str) -> str:
    term, kind = ident(column), scratch().sqltype(contents.columns[column])
    while kind.id == "struct" and rng.random() < 0.8:
        field, kind = rng.choice(list(children(kind).items()))
        term += f"[{quote(field)}]"
    seen = []
    if kind.id not in ("struct", "list", "map") and str(kind) not in UNORDERED:
        distinct = contents.select(f"SELECT DISTINCT {term} AS v FROM t").rows
        seen = sorted(text for (text,) in distinct if text is not None)
    if not seen or rng.random() < 0.15:
        return f"{term} IS {rng.choice(['NULL', 'NOT NULL'])}"
    a, b = (literal(rng.choice(seen), str(kind)) for _ in range(2))
    tests = [f"{operator} {a}" for operator in ("=", "=", "<>", "<", "<=", ">", ">=")]
    return f"{term} {rng.choice([*tests, f'IN ({a}, {b})', f'BETWEEN {a} AND {b}'])}"


def literal(text: str, kind: str) -> str:
    if kind in ("UBIGINT", "HUGEINT", "UHUGEINT"):
        return f"CAST('{text}' AS DECIMAL(38,0))"
    if kind.startswith(("DECIMAL", "FLOAT", "DOUBLE", "DATE")):
        return f"CAST('{text}' AS {kind})"
    return text if kind.endswith(("INT", "INTEGER", "BOOLEAN")) else quote(text)
