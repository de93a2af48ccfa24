"""After `kill -9` a catalog is whole or not served, nothing acknowledged is lost, and a rerun
converges."""

import os
import re
import shutil
from collections import Counter
from random import Random

import pytest

from harness import duck, program, raw_tables
from harness.history import History

from . import kills
from .commands import (
    LIVE,
    copy_fixture,
    entries,
    in_small_batches,
    select,
    served_tables,
    synced,
    verify,
)

KILLS = int(os.environ.get("CONFORMANCE_KILLS", 8))
SEED = int(os.environ.get("CONFORMANCE_KILL_SEED", 0))
# A rerun is killed too, until one is left to finish.
KILLS_IN_A_ROW = 3


@pytest.fixture
def rng(request):
    return Random(f"{SEED} {request.node.name}")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A source with more rows than an import writes at a time, and its catalog."""
    directory = tmp_path_factory.mktemp("wide")
    columns = ", ".join(f"range AS c{number}" for number in range(150))
    with duck.sqlite_lake(directory) as con:
        con.execute(f"""
            CREATE TABLE t AS SELECT {columns} FROM range(0);
            ALTER TABLE t SET PARTITIONED BY (c0);
            INSERT INTO t SELECT {columns} FROM range(60)""")
        wanted = raw_tables.of_source(con)
    program.run("import", directory / "lake.sqlite", directory / "catalog")
    assert served_tables(directory / "catalog") == wanted
    return directory / "lake.sqlite", directory / "catalog"


def state_of(catalog, whole):
    try:
        found = entries(catalog)
    except RuntimeError as error:
        refusal = re.search(r"unfinished|no catalog", str(error))
        assert refusal, error
        return refusal[0]
    assert found == whole
    return "whole"


def kill_and_rerun(rng, command, catalog, reset, judge, verify_flags=()):
    """`judge` names the state that a kill left, and fails if it is a wrong one."""
    reset()
    files = kills.files_made(catalog, *command)
    finished, left, reruns = judge(), Counter(), 0
    while left.total() < KILLS:
        reset()
        for _ in range(min(KILLS_IN_A_ROW, KILLS - left.total())):
            if not kills.interrupt(rng, catalog, files, *command):
                break
            left[judge()] += 1
        else:
            program.run(*command)
        assert judge() == finished
        assert verify(catalog, *verify_flags)["errors"] == 0
        reruns += 1
    print(f"\n{command[0]}: {KILLS} kills left {dict(left)}; {reruns} catalogs converged")
    assert left.keys() - {finished}, "no kill came before the end"
    return finished


@pytest.mark.parametrize("command", ["import", "restore"])
def test_a_new_catalog(command, wide, rng, tmp_path):
    (source, reference), catalog = wide, tmp_path / "catalog"
    whole = entries(reference)
    if command == "restore":
        program.run("backup", reference, source := tmp_path / "backup")
        # Enough batches for several commits of the restore's position.
        source.write_bytes(b"".join(in_small_batches(source, 70)))
    finished = kill_and_rerun(
        rng,
        (command, source, catalog),
        catalog,
        reset=lambda: shutil.rmtree(catalog, ignore_errors=True),
        judge=lambda: state_of(catalog, whole),
    )
    assert finished == "whole"


def test_an_upgrade(rng, tmp_path):
    catalog, flags = copy_fixture("rocklake/basic", tmp_path)
    tables = "customers", "readings", "sales.orders", "sales.events"
    script = ";".join([*(f"SELECT * FROM {t} ORDER BY 1" for t in tables), raw_tables.SERVED_JOIN])

    def answers():
        printed = program.run("sql", catalog, "--format", "csv", *flags, stdin=script).stdout
        return sorted(printed.splitlines())

    def reset():
        shutil.rmtree(catalog.parent)
        copy_fixture("rocklake/basic", tmp_path)

    def judge():
        assert (entries(catalog), answers()) == before
        return "to finish" if program.run("upgrade", catalog, check=False).returncode else "done"

    before = entries(catalog), answers()
    command = "upgrade", catalog, "--yes"
    assert kill_and_rerun(rng, command, catalog, reset, judge, flags) == "done"


class Synced:
    """A history with its catalog, which may only move forward through the source's states."""

    def __init__(self, directory):
        self.source, self.catalog = f"sqlite:{directory}/lake.sqlite", directory / "catalog"
        self.history = History(SEED, self.source, directory)
        self.states = [raw_tables.joined(self.history.con)]
        self.acknowledged = 0
        program.run("import", self.source, self.catalog)

    def change(self):
        """Takes steps until one shows in the join."""
        while raw_tables.joined(self.history.con) == self.states[-1]:
            self.history.step()
        self.states.append(raw_tables.joined(self.history.con))

    def acknowledge(self):
        self.acknowledged = len(self.states) - 1

    def judge(self):
        found = Counter(select(self.catalog, raw_tables.SERVED_JOIN))
        assert found in self.states, "the catalog is no state of the source"
        at = self.states.index(found)
        assert at >= self.acknowledged, "an acknowledged commit was lost"
        # What a reader has seen must stay, too.
        self.acknowledged = at
        return "the new state" if found == self.states[-1] else "an older state"

    def converge(self):
        program.run("import", self.source, self.catalog)
        assert served_tables(self.catalog) == raw_tables.of_source(self.history.con)
        assert verify(self.catalog)["errors"] == 0
        self.history.close()


def test_a_repeated_import(rng, tmp_path):
    lake, left = Synced(tmp_path), Counter()
    command = "import", lake.source, lake.catalog
    lake.change()
    files = kills.files_made(lake.catalog, *command)
    lake.acknowledge()
    runs = 0
    while left.total() < KILLS:
        runs += 1
        lake.change()
        if kills.interrupt(rng, lake.catalog, files, *command):
            left[lake.judge()] += 1
        else:
            lake.acknowledge()
            assert lake.judge() == "the new state"
    lake.converge()
    print(f"\nrepeated import: {KILLS} kills left {dict(left)}; {runs - KILLS} runs ended first")


def test_a_follower(rng, tmp_path):
    lake, left = Synced(tmp_path), Counter()
    for number in range(KILLS):
        moment = ["at its log line", "in a write", "at the source's commit"][number % 3]
        with program.serve(lake.catalog, "--follow", lake.source, *LIVE) as writer:
            # It listens only once it has caught up.
            lake.acknowledge()
            files = kills.file_count(lake.catalog)
            head = max(lake.history.states)
            while max(lake.history.states) == head:
                lake.change()

            def has_logged(writer=writer):
                return any(line["snapshot"] == max(lake.history.states) for line in synced(writer))

            if moment == "at its log line":
                kills.wait_until(has_logged, writer.process)
            elif moment == "in a write":
                kills.wait_until(lambda n=files: kills.file_count(lake.catalog) > n, writer.process)
            if moment != "at its log line":
                kills.linger(rng)
            writer.process.kill()
            assert writer.process.wait() == -9, writer.log()
            logged = has_logged()
        if logged:
            lake.acknowledge()
        left[f"{lake.judge()}, {'logged' if logged else 'not logged'}"] += 1
    lake.converge()
    print(f"\nfollower: {KILLS} kills left {dict(left)}")
    assert left["the new state, logged"]
