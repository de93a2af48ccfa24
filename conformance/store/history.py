"""One lake's history, and its catalog's store as a killed `serve --follow` leaves it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from harness import program, seed
from harness.observe import eventually

LOGGED_COMMITS = 4

# Between them, these read rows of every commit, from both ends of the key space. `{}` stands for
# the schema of the catalog's own tables.
QUERIES = (
    "SELECT snapshot_id FROM {}.ducklake_snapshot ORDER BY ALL",
    "SELECT data_file_id, path FROM {}.ducklake_data_file ORDER BY ALL",
    "SELECT data_file_id, min_value FROM {}.ducklake_file_column_stats ORDER BY ALL",
    "SELECT n FROM t ORDER BY ALL",
)
SERVED = tuple(sql.format("ducklake") for sql in QUERIES)

Rows = list[tuple[Any, ...]]
# The answer to each query.
State = list[Rows]


@dataclass(frozen=True)
class History:
    source: str
    # Oldest first, as DuckDB gave them.
    states: list[State]
    # The store at the first state, and at the last.
    early: Path
    late: Path
    # The newest log file whose commit is also in a sorted table.
    flushed: str
    # The log files that alone hold the last commits, one each, oldest first.
    logged: list[str]

    def collectable(self) -> list[str]:
        """What SlateDB's collector deletes from the late store, given time.

        It keeps the newest manifest, the log from `flushed` on, and the empty log files with which
        writers fence each other.
        """
        older = [name for name in files(self.late, "wal") if name < self.flushed]
        commits = [name for name in older if (self.late / name).stat().st_size]
        return files(self.late, "manifest")[:-1] + commits


def files(store: Path, folder: str = "") -> list[str]:
    found = (store / folder).rglob("*")
    return sorted(str(file.relative_to(store)) for file in found if file.is_file())


def write(directory: Path) -> History:
    source, late = seed.source(directory), directory / "late"
    states: list[State] = []

    def commit(con: duckdb.DuckDBPyConnection) -> None:
        con.execute(f"INSERT INTO t VALUES ({len(states)})")
        own = "__ducklake_metadata_lake"
        states.append([con.sql(sql.format(own)).fetchall() for sql in QUERIES])

    with seed.attach(directory) as con:
        con.execute("CREATE TABLE t (n INTEGER)")
        commit(con)
        program.run("import", source, late)
        early = shutil.copytree(late, directory / "early")
        for _ in range(2):
            commit(con)
            program.run("import", source, late)
        flushed = files(late, "wal")[-1]
        with program.serve(late, "--follow", source, "--poll", "50ms") as writer:
            for _ in range(LOGGED_COMMITS):
                commit(con)
                eventually(lambda: writer.rows(SERVED[0]) == states[-1][0], "the commit")
    # A put that the kill cut short leaves a temporary file, which is no part of the store.
    for unfinished in late.rglob("*#*"):
        unfinished.unlink()
    return History(source, states, early, late, flushed, files(late, "wal")[-LOGGED_COMMITS:])
