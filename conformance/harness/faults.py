"""The client's side of the fault stage in docker/test: `python -m harness.faults STEP`.

The table `ledger` holds 0 to n - 1 in every state of the lake, so a lost, doubled or mixed row
shows in any one answer.
"""

import argparse
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from harness import adbc, onlookers, seed
from harness.observe import eventually, metric
from harness.s3 import Access
from harness.target import Target, from_environment

LAKE = Path("/lake")
# Steps are separate processes, so they share what they know through files.
COMMITTED, OUTAGE, WATCHING = (Path("/tmp") / name for name in ("committed", "outage", "watching"))
TOTALS = "SELECT count(*) AS size, count(DISTINCT n) AS kinds, max(n) AS top FROM ledger"
HEAD = "SELECT max(snapshot_id) FROM ducklake.ducklake_snapshot"


def replicas() -> list[Target]:
    first = from_environment()
    assert first, "CONFORMANCE_URL is not set"
    return [first, replace(first, url=first.second_url)]


def lag(replica: Target) -> float:
    return metric(f"http://{urlsplit(replica.url).hostname}:9090/metrics", "lakeflight_lag_seconds")


def size_in(answer: adbc.Answer) -> int | None:
    """None if the store is unavailable, which is an error until a test has stopped it."""
    if isinstance(answer, str):
        assert adbc.code_of(answer) == "Unavailable" and OUTAGE.exists(), answer
        return None
    [totals] = answer.to_pylist()
    assert totals["size"] == totals["kinds"] == totals["top"] + 1, totals
    return totals["size"]


def ask(replica: Target, sql: str) -> adbc.Answer:
    with replica.session() as session:
        return session.attempt(sql)


def commit(files: bool = True) -> None:
    """Adds rows in the catalog and in files, then moves them about."""
    with seed.attach(LAKE, "s3://lake/data/", Access.from_environment()) as con:
        con.execute("CREATE TABLE IF NOT EXISTS ledger (n BIGINT)")
        con.execute("CALL lake.set_option('data_inlining_row_limit', 10, table_name => 'ledger')")
        size = int(COMMITTED.read_text()) if COMMITTED.exists() else 0
        for rows in (3, 20, 20) if files else (3,):
            con.execute(f"INSERT INTO ledger FROM range({size}, {size + rows})")
            size += rows
        if files:
            con.execute("CALL ducklake_flush_inlined_data('lake')").fetchall()
            con.execute("CALL ducklake_merge_adjacent_files('lake', 'ledger')").fetchall()
            con.execute("INSERT INTO ledger VALUES (?)", [size])
            size += 1
    COMMITTED.write_text(str(size))
    print(f"The source has {size} rows")


def has_all(replica: Target) -> bool:
    answer = ask(replica, TOTALS)
    if isinstance(answer, str) or not answer["size"][0].as_py():
        return False
    return size_in(answer) == int(COMMITTED.read_text()) and lag(replica) < 5


def caught_up() -> None:
    """Waits until each replica has every commit, and says so in its metrics."""
    for replica in replicas():
        eventually(partial(has_all, replica), f"every row at {replica.url}", patience=180)
        # Fills the cache for `lagging`.
        ask(replica, HEAD)
    print("Both replicas have them")


def behind() -> None:
    """With no writer, the replicas still answer, from an older state."""
    for replica in replicas():
        size = size_in(ask(replica, TOTALS))
        assert size and size < int(COMMITTED.read_text()), size


def lagging() -> None:
    """With no store, the replicas show their lag, and answer from their caches."""
    eventually(lambda: min(map(lag, replicas())) > 8, "a lag at both replicas")
    for replica in replicas():
        answer = ask(replica, HEAD)
        assert not isinstance(answer, str), answer


def watch() -> None:
    """Queries both replicas until `unwatch`. No answer may be wrong, or older than the last."""
    WATCHING.touch()
    last = threading.local()

    def look(ask: onlookers.Ask) -> int | None:
        size = size_in(ask(TOTALS))
        if size is not None:
            assert size >= getattr(last, "size", 0), f"back from {last.size} rows to {size}"
            last.size = size
        return size

    first, second = replicas()
    with onlookers.looking(first, look) as one, onlookers.looking(second, look) as two:
        eventually(lambda: not WATCHING.exists(), "the end of the stage", patience=1800)
    counts = Counter("unavailable" if size is None else "right" for size in one + two)
    print(f"Answers during the faults: {dict(counts)}, in {len({*one, *two} - {None})} states")
    assert len(set(one) - {None}) > 1 and len(set(two) - {None}) > 1


STEPS: dict[str, Callable[[], None]] = {
    "commit": commit,
    "commit-inlined": partial(commit, files=False),
    "caught-up": caught_up,
    "behind": behind,
    "expect-outage": OUTAGE.touch,
    "lagging": lagging,
    "watch": watch,
    "unwatch": WATCHING.unlink,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="+", choices=STEPS)
    for step in parser.parse_args().steps:
        STEPS[step]()
