"""A DuckLake that a test writes with DuckDB, then imports, serves and reads through ADBC."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import duck, program
from harness.adbc import Session
from harness.contents import Contents

METADATA = "__ducklake_metadata_lake"
"""Where DuckDB shows the catalog's own tables."""

NO_INLINING = "DATA_INLINING_ROW_LIMIT 0"

UNITS = {"": 1, "K": 1e3, "M": 1e6, "KB": 2**10, "MB": 2**20, "GB": 2**30}


def metric(plan: str, name: str) -> int:
    """The sum of `name=N` over a plan. DataFusion rounds, as in `1.25 K` and `15.2 MB`."""
    found = re.findall(rf"\b{name}=([\d.]+)(?: ?([KM]|[KMG]B)\b)?", plan)
    if not found:
        raise AssertionError(f"no {name} in\n{plan}")
    return sum(round(float(n) * UNITS[unit]) for n, unit in found)


@contextmanager
def reading(catalog: Path, *flags: object, cwd: Path | None = None) -> Iterator[Session]:
    with program.serve(catalog, *flags, cwd=cwd) as server, server.session() as session:
        yield session


class Lake:
    """A SQLite DuckLake in `directory`, with its files in data/."""

    def __init__(self, directory: Path, options: str = "") -> None:
        self.directory = directory
        self.con = duck.sqlite_lake(directory, options)
        self.con.execute("SET threads = 1")

    def run(self, *statements: str) -> int:
        """Runs the statements in DuckDB, and returns the latest snapshot."""
        for sql in statements:
            self.con.execute(sql).fetchall()
        return int(self.value(f"SELECT max(snapshot_id) FROM {METADATA}.ducklake_snapshot"))

    def edit(self, script: str) -> None:
        duck.edit(self.directory / "lake.sqlite", script)

    def value(self, sql: str) -> Any:
        ((only,),) = self.con.execute(sql).fetchall()
        return only

    def answer(self, sql: str) -> Contents:
        return Contents.of(self.con, sql)

    def table_id(self, name: str) -> int:
        tables = f"{METADATA}.ducklake_table"
        return int(self.value(f"SELECT max(table_id) FROM {tables} WHERE table_name = '{name}'"))

    def files(self, table: str, kind: str = "data_file") -> list[Path]:
        """A table's live files of kind `data_file` or `delete_file`, oldest first."""
        listed = f"ducklake_list_files('lake', '{table}')"
        query = f"SELECT {kind} FROM {listed} WHERE {kind} IS NOT NULL ORDER BY 1"
        return [Path(path) for (path,) in self.con.execute(query).fetchall()]

    @contextmanager
    def serve(self, *flags: object, cwd: Path | None = None) -> Iterator[Session]:
        catalog = self.directory / "catalog"
        program.run("import", f"sqlite:{self.directory / 'lake.sqlite'}", catalog)
        with reading(catalog, *flags, cwd=cwd) as reader:
            yield reader
