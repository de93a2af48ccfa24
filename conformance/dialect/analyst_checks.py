"""Puts the analysts' queries and views to DuckDB and to the server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.served_lake import Lake

from . import analyst_lake
from .answers import Comparison, compare
from .sessions import DUCKDB, sessions_on


def named_statements(file: str) -> dict[str, str]:
    """Each statement of the file follows a comment that is its name."""
    text = Path(__file__).with_name(file).read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- (\w+)\n", text, flags=re.MULTILINE)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {name: sql.strip().removesuffix(";") for name, sql in pairs}


QUERIES = named_statements("analyst_queries.sql")
VIEWS = named_statements("analyst_views.sql")


@contextmanager
def lake_in(directory: Path) -> Iterator[Lake]:
    """Builds the tables and views, unless an earlier call left them there."""
    kept = (directory / "lake.sqlite").exists()
    lake = Lake(directory.resolve())
    with lake.con:
        if not kept:
            analyst_lake.build(lake)
            lake.run("BEGIN", *VIEWS.values(), "COMMIT")
        views = lake.value(
            "SELECT list(view_name) FROM duckdb_views() WHERE database_name = 'lake'"
        )
        if set(views or ()) != set(VIEWS):
            raise SystemExit(f"the lake in {directory} is unfinished or out of date: remove it")
        yield lake


def comparisons(
    lake: Lake, names: str = ".*", flags: Sequence[str] = DUCKDB
) -> Iterator[tuple[str, Comparison]]:
    """The queries under `flags`, then the views under the default dialect."""
    with sessions_on(lake, flags) as sessions:
        for name, sql in QUERIES.items():
            if re.fullmatch(names, name):
                yield name, compare(lake.con, sessions.typed, sql)
        for name in VIEWS:
            if re.fullmatch(names, name):
                yield name, compare(lake.con, sessions.default, f"SELECT * FROM {name}")
