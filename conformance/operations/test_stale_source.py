"""Commits that leave little trace in the source must reach a follower all the same."""

import signal
from contextlib import contextmanager

import pytest

from harness import duck, postgres_tls, program, raw_tables
from harness.observe import eventually

from .commands import LIVE, copy_fixture, synced


@contextmanager
def paused(server):
    """Makes all that happens in the block fall between two polls. The source must be at rest."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


# None adds a row to a table that grows with the lake, so no count gives it away.
@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM t WHERE n = 40",
        "DELETE FROM t WHERE n < 20",
        "ALTER TABLE u DROP COLUMN spare",
    ],
    ids=["an inlined row", "a whole file", "a column"],
)
def test_a_commit_is_seen_though_its_snapshot_is_expired_before_the_next_poll(lake, change):
    lake.con.execute("INSERT INTO t VALUES (40); CREATE TABLE u (n INT, spare INT)")
    with program.serve(lake.catalog, "--follow", lake.source, *LIVE) as writer:
        with paused(writer):
            lake.con.execute(change)
            [(snapshot,)] = lake.con.execute("SELECT max(snapshot_id) FROM snapshots()").fetchall()
            lake.con.execute("CREATE SCHEMA later")
            lake.con.execute(f"CALL ducklake_expire_snapshots('lake', versions => [{snapshot}])")
        eventually(lambda: synced(writer), "a sync")
    assert "up to date" in program.run("import", lake.source, lake.catalog).stdout


def test_a_migration_which_makes_no_snapshot_is_seen(tmp_path):
    catalog, _ = copy_fixture("ducklake-0.3", tmp_path)
    source = f"sqlite:{catalog.with_name('lake.sqlite')}"
    with program.serve(catalog, "--follow", source, *LIVE) as writer:
        with paused(writer), duck.connect("sqlite_scanner") as con:
            con.execute(f"ATTACH {duck.quote(f'ducklake:{source}')} (AUTOMATIC_MIGRATION true)")
        eventually(lambda: synced(writer), "a sync")
    assert "up to date" in program.run("import", source, catalog).stdout


def test_a_commit_is_seen_on_a_hot_standby_though_its_snapshot_of_transactions_stays():
    """A standby shows only the oldest open transaction and the newest ended one."""
    option = "SELECT value FROM ducklake_metadata WHERE key = '{}'"
    insert = "INSERT INTO ducklake_metadata (key, value) VALUES ('{}', 'seen')"
    transactions = "SELECT txid_current_snapshot()"
    with postgres_tls.running() as primary:
        # Prepared transactions stay open without a connection each. Vacuum would take ids.
        for setting in "max_prepared_transactions = 2", "autovacuum = off":
            primary.execute(f"ALTER SYSTEM SET {setting}")
        primary.stop()
        primary.start()
        with primary.attach("postgres") as con:
            con.execute("CREATE TABLE t AS SELECT 1 AS n")
            wanted = raw_tables.joined(con)
        with postgres_tls.running(primary) as standby:
            for name in "oldest", "middle":
                primary.execute(f"BEGIN; {insert.format(name)}; PREPARE TRANSACTION '{name}'")
            primary.execute(insert.format("newest"))
            eventually(lambda: standby.execute(option.format("newest")), "the standby")
            with program.serve(f"postgres:{standby.owner} dbname=postgres", *LIVE) as follower:
                assert raw_tables.rows_of(follower.query(raw_tables.SERVED_JOIN)) == wanted
                before = standby.execute(transactions)
                primary.execute("COMMIT PREPARED 'middle'")
                eventually(lambda: standby.execute(option.format("middle")), "the standby")
                assert standby.execute(transactions) == before
                eventually(lambda: follower.rows(option.format("middle")), "the commit", 30)
