"""Every table at every snapshot of a random history equals what DuckDB saw at the time.

CONFORMANCE_SEEDS chooses the histories, for example `0-199` or `7,12`.
"""

import os
from random import Random

import pytest

from harness import postgres, program
from harness.adbc import FAILURES
from harness.history import History
from harness.history_filters import random_query
from harness.served_lake import reading

STEPS = 40
# Chosen so that every partition transform, delete format and kind of maintenance occurs.
DEFAULT_SEEDS = "0,1,10,21"


def seeds():
    for part in os.environ.get("CONFORMANCE_SEEDS", DEFAULT_SEEDS).split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


def checks(rng, source, contents):
    """Queries on one table, whole, counted and filtered, each with its answer."""
    yield f"SELECT * FROM {source}", contents
    count = "SELECT count(*) AS n FROM {table}"
    for query in (count, random_query(rng, contents), random_query(rng, contents)):
        yield query.replace("{table}", source), contents.select(query.replace("{table}", "t"))


@pytest.mark.parametrize("seed", list(seeds()))
def test_every_table_at_every_snapshot(seed, tmp_path):
    compare(seed, f"sqlite:{tmp_path}/lake.sqlite", tmp_path)


def test_a_history_in_postgresql(tmp_path):
    """Its inlined rows are stored in other forms: strings as bytes, dates as text."""
    with postgres.running() as database:
        compare(2, f"postgres:{database}", tmp_path)


def compare(seed, source, tmp_path):
    history = History(seed, source, tmp_path)
    for _ in range(STEPS):
        history.step()
    history.close()
    script = tmp_path / "history.sql"
    script.write_text(history.script())
    print(history.script())  # pytest shows this on failure
    program.run("import", source, tmp_path / "catalog")

    rng, failures = Random(seed), []
    with reading(tmp_path / "catalog") as reader:
        for snapshot, tables in [*history.states.items(), ("latest", history.current)]:
            at = "" if snapshot == "latest" else f" AT (VERSION => {snapshot})"
            for table, contents in tables.items():
                for sql, expected in checks(rng, table + at, contents):
                    try:
                        reader.check(sql, expected)
                    except (AssertionError, *FAILURES) as error:
                        failures.append(f"table {table}, snapshot {snapshot}: {sql}\n{error}")
                        break
        for snapshot in history.expired:
            table = next(iter(history.current))
            refusal = reader.refusal(f"SELECT * FROM {table} AT (VERSION => {snapshot})")
            assert refusal.code == "OutOfRange"
    if failures:
        heading = f"seed {seed} ({script}): {len(failures)} wrong tables, starting with"
        pytest.fail("\n\n".join([heading, *failures[:3]]), pytrace=False)
