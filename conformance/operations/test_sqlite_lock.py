"""However slow the host, a SQLite source is unlocked before DuckDB's commit gives up on it.

A wait is measured in pages that were read meanwhile, each of which takes a known least time. So a
slow machine can only make a wait look shorter.
"""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import program
from harness.observe import eventually

from .commands import LIVE, select
from .slow_reads import SECONDS_A_PAGE, SlowReads

# The cap is 3 seconds, and DuckDB waits for 5.
LONGEST_WAIT = 4
# A read of them all takes at least 7 seconds.
PAGES = 350
MARKS = "SELECT count(*) FROM ducklake_metadata WHERE key = 'mark'"


@pytest.fixture
def writer(lake):
    """A connection to the lake, whose statistics have grown by PAGES."""
    with closing(sqlite3.connect(lake.file, isolation_level=None, timeout=120)) as lite:
        lite.execute(f"""
            WITH RECURSIVE ids(id) AS (SELECT 1 UNION SELECT id + 1 FROM ids LIMIT {PAGES})
            INSERT INTO ducklake_file_column_stats (data_file_id, table_id, column_id, min_value)
            SELECT 0, 1, 1 + id, hex(zeroblob(1500)) FROM ids""")
        yield lite


@pytest.fixture
def slow(lake, tmp_path):
    return SlowReads(lake.file, tmp_path)


def commit(writer, slow):
    """Returns how long it waited for the lock."""
    before = slow.pages()
    writer.execute("BEGIN EXCLUSIVE")
    waited = (slow.pages() - before) * SECONDS_A_PAGE
    writer.execute("INSERT INTO ducklake_metadata (key, value) VALUES ('mark', '')")
    writer.execute("COMMIT")
    return waited


def test_an_import_lets_a_writer_in_and_then_finishes_or_asks_for_wal_mode(lake, writer, slow):
    slow.start()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(
            program.run, "import", lake.source, lake.catalog, env=slow.env, check=False
        )
        commits = 0
        # This goes on to the end, so an import that starts again at each commit must give up.
        while True:
            pages = slow.pages() + 25
            eventually(lambda pages=pages: run.done() or slow.pages() > pages, "more reads")
            if run.done():
                break
            assert commit(writer, slow) < LONGEST_WAIT
            commits += 1
            assert commits < 100
    assert commits
    if run.result().returncode:
        assert "WAL" in run.result().stderr
    else:
        assert select(lake.catalog, MARKS)[0][0] <= commits
        assert select(lake.catalog, "SELECT count(*) FROM ducklake_file_column_stats")[0][0] > PAGES


def test_the_fast_path_lets_a_writer_in_during_one_long_statement(lake, writer, slow):
    with program.serve(lake.catalog, "--follow", lake.source, *LIVE, env=slow.env) as follower:
        slow.start()
        lake.con.execute("INSERT INTO t FROM range(40, 60)")
        eventually(lambda: slow.pages() > 25, "a sync")
        assert commit(writer, slow) < LONGEST_WAIT
        slow.stop()
        eventually(lambda: follower.rows(MARKS) == [(1,)], "both commits")
        assert follower.rows("SELECT count(*) FROM t") == [(59,)]
