"""Plays a random history again on another lake, with Lakeflight or DuckDB taking each step."""

import re
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from harness import program, raw_tables
from harness.contents import scratch
from harness.history import DISTRUST_BOUNDS, History, State
from harness.history_steps import METADATA
from harness.observe import eventually

from .targets import Target, attach, patiently

MAINTENANCE = ("merge_files", "flush", "rewrite")
FLAGS = ("--poll", "100ms")
# What DuckDB declines to do for the way that rows happen to lie. None would change a row.
DECLINED = (
    "Failed to read inlined-data aggregates",
    "no stats are available",
    "has no NOT NULL constraint",
    "already has a NOT NULL constraint",
    "different hive partition path",
)


@dataclass
class Step:
    kind: str
    statements: list[str]
    snapshot: int
    """The newest one of the original lake, after this step."""
    tables: State


class Script:
    """What DuckDB did in a history, and what each table held after each step."""

    def __init__(self, seed: int, length: int, directory: Path) -> None:
        self.added, self.source = directory / "added", f"sqlite:{directory}/lake.sqlite"
        with closing(History(seed, self.source, directory)) as history:
            self.steps: list[Step] = []
            start = history.statements.index(f"{history.attach_sql};") + 2
            pending: list[str] = []
            for line in history.statements[start:]:
                if line.startswith("-- snapshot"):
                    snapshot = int(line.split()[-1])
                    self.steps.append(Step("opening", pending, snapshot, history.states[snapshot]))
                    pending = []
                else:
                    pending.append(line)
            for step in self.steps:
                step.tables = dict(step.tables)
            for _ in range(length):
                start, kind = len(history.statements), history.step()
                done = [sql for sql in history.statements[start:] if not sql.startswith("--")]
                self.steps.append(Step(kind, done, max(history.states), dict(history.current)))
            self.has_vectors = history.steps.vectors
            self.has_text_partitions = history.steps.has_text_partitions
            self.has_widened = history.kinds["widen"] > 0
            self.has_buckets = any("bucket(" in sql for sql in history.statements)


class Replay:
    def __init__(self, script: Script, lake: Target) -> None:
        self.script, self.lake = script, lake
        self.states: dict[int, State] = {}
        """The tables at each snapshot of this lake that can still be read."""
        self.originals: dict[int, int] = {}
        """The original lake's snapshot for each of ours."""
        self.con: duckdb.DuckDBPyConnection | None = None
        self.source, self.is_ours, self.head = "", True, 0
        lake.start(*FLAGS)

    def close(self) -> None:
        if self.con:
            self.con.close()
        self.lake.stop()

    def hand_to_duckdb(self) -> None:
        """Beside a source, one DuckDB stays attached, so that its caches are put to the test."""
        if self.is_ours and not self.con:
            self.source = self.lake.source()
            self.con = attach(self.source)
            self.con.execute(f"SET threads = 1; {DISTRUST_BOUNDS}")
        self.is_ours = False

    def hand_to_lakeflight(self) -> None:
        if self.is_ours or not (con := self.con):
            return
        self.is_ours = True
        if self.lake.kind == "owned":
            self.close()
            self.con, self.lake.address = None, f"{self.lake.address}+"
            program.run("import", self.source, self.lake.address)
            program.run("promote", self.lake.address, "--yes")
            self.lake.start(*FLAGS)
        else:
            wanted = patiently(lambda: raw_tables.joined(con))
            eventually(
                lambda: raw_tables.rows_of(self.lake.sql.query(raw_tables.SERVED_JOIN)) == wanted,
                "the server to see what DuckDB wrote",
            )

    def is_faulty_in_duckdb(self, sql: str) -> bool:
        """On PostgreSQL, its flush can delete the wrong rows of a partition by text, whoever wrote
        them. test_maintenance pins that fault."""
        is_flush = sql.startswith("CALL ducklake_flush_inlined_data")
        return is_flush and self.lake.kind == "postgres" and self.script.has_text_partitions

    def take(self, step: Step) -> None:
        statements = [own for sql in step.statements if (own := self.translated(sql))]
        print(f"-- {'Lakeflight' if self.is_ours else 'DuckDB'}", *statements, sep="\n")
        if not self.is_ours:
            before = self.delete_files()
            patiently(lambda: self.run_in_duckdb(statements))
            # A deletion vector that replaces a delete file loses when each row went.
            if self.script.has_vectors and step.kind != "expire" and before - self.delete_files():
                self.states = {snapshot: {} for snapshot in self.states}
        elif statements:
            self.lake.execute(*statements)
        live = {own for (own,) in self.listed("SELECT snapshot_id FROM {}.ducklake_snapshot")}
        new = sorted(own for own in live if own > self.head)
        print(f"-- snapshots {new}")
        assert len(new) <= 1 or step.kind in MAINTENANCE
        self.head = max(live)
        self.states = {own: tables for own, tables in self.states.items() if own in live}
        if not new and self.states[self.head]:
            assert self.states[self.head] == step.tables, "a change made no snapshot"
        self.states |= dict.fromkeys(new or [self.head], step.tables)
        self.originals |= dict.fromkeys(new, step.snapshot)

    def translated(self, sql: str) -> str:
        """The statement with this lake's paths and snapshots, or nothing if it is done."""
        sql = sql.replace(str(self.script.added), str(self.lake.data / "added"))
        if sql.startswith("COPY"):
            Path(sql.split("'")[-2]).parent.mkdir(parents=True)
            scratch().execute(sql)
            return ""
        if self.is_ours and "::" in sql:
            # Lakeflight has no cast to that type, and takes text for such a column.
            sql = sql.replace("TIME WITH TIME ZONE", "VARCHAR")
        if found := re.search(r"versions => \[(.*)\]", sql):
            named = set(map(int, found[1].split(",")))
            ours = [own for own in self.states if self.originals[own] in named and own < self.head]
            return sql.replace(found[0], f"versions => {ours}") if ours else ""
        return sql

    def run_in_duckdb(self, statements: list[str]) -> None:
        assert self.con
        try:
            for sql in statements:
                self.con.execute(sql).fetchall()
        except duckdb.Error as error:
            with suppress(duckdb.TransactionException):
                self.con.execute("ROLLBACK")
            if not any(reason in str(error) for reason in DECLINED):
                raise

    def listed(self, query: str) -> set[tuple[int]]:
        """Asks whoever has the turn. `{}` stands for the place of the catalog's tables."""
        if self.is_ours or not (con := self.con):
            return set(self.lake.sql.rows(query.format("ducklake")))
        return set(patiently(lambda: con.execute(query.format(METADATA)).fetchall()))

    def delete_files(self) -> set[tuple[int]]:
        return self.listed("SELECT delete_file_id FROM {}.ducklake_delete_file")
