"""What a sync writes, which path it takes, what it refuses, and how it bears an outage."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import duck, program, raw_tables
from harness.observe import eventually, metric

from .commands import (
    LIVE,
    assert_writes_nothing,
    catch_up,
    converge,
    failure,
    listing,
    select,
    synced,
    verify,
)

COUNT = "SELECT count(*) FROM t"
# In order, each on the lake that those before it leave.
CHANGES = [
    ("INSERT INTO t FROM range(40, 60)", "fast"),
    ("INSERT INTO t VALUES (60), (61)", "fast"),
    ("DELETE FROM t WHERE n = 60", "fast"),
    ("DELETE FROM t WHERE n < 12", "fast"),
    ("UPDATE t SET n = -n WHERE n = 45", "fast"),
    ('CREATE TABLE "a,b:""c" AS SELECT range AS n FROM range(20)', "fast"),
    ('ALTER TABLE "a,b:""c" RENAME TO u', "fast"),
    ("INSERT INTO u FROM range(20)", "fast"),
    ("INSERT INTO u FROM range(30)", "fast"),
    ("ALTER TABLE t ADD COLUMN note VARCHAR", "fast"),
    ("CREATE VIEW v AS FROM t", "fast"),
    ("CALL ducklake_merge_adjacent_files('lake', 'u')", "full"),
    ("CALL ducklake_flush_inlined_data('lake')", "full"),
    ("DROP TABLE u", "fast"),
    ("CALL ducklake_expire_snapshots('lake', versions => [1, 2])", "full"),
    # These make no snapshot.
    ("CALL lake.set_option('parquet_compression', 'zstd')", "fast"),
    ("CALL lake.set_option('parquet_compression', 'gzip')", "fast"),
    ("CALL lake.set_option('parquet_version', 2, table_name => 't')", "fast"),
    ("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)", "fast"),
]


def follow(lake, *flags):
    return program.serve(lake.catalog, "--follow", lake.source, *LIVE, *flags)


def lag(server):
    return metric(server.metrics_url, "lakeflight_lag_seconds")


def await_polls(server, count):
    """The lag falls only when a poll has found the catalog equal to its source."""
    lags = [lag(server)]

    def enough():
        lags.append(lag(server))
        return sum(b < a for a, b in zip(lags, lags[1:], strict=False)) >= count

    eventually(enough, f"{count} polls")


def is_healthy(server, *flags):
    return program.run("health", server.url, *flags, check=False).returncode == 0


def test_a_repeated_import_writes_nothing(lake):
    before = listing(lake.directory)
    assert "up to date" in program.run("import", lake.source, lake.catalog).stdout
    assert listing(lake.directory) == before

    lake.con.execute("CALL lake.set_option('parquet_compression', 'zstd')")
    assert "1 written or removed" in program.run("import", lake.source, lake.catalog).stdout
    option = "SELECT value FROM ducklake_metadata WHERE key = 'parquet_compression'"
    assert select(lake.catalog, option) == [("zstd",)]


def test_an_idle_poll_writes_nothing(lake):
    with follow(lake) as writer, program.serve(lake.catalog, *LIVE) as replica:
        lake.con.execute("INSERT INTO t VALUES (40)")
        catch_up(replica, lake.con)
        await_polls(writer, 3)
        assert_writes_nothing(lake.directory, lambda: await_polls(writer, 10))

        # A source that looks changed is compared, and found equal.
        def touch():
            lake.file.touch()
            touched = lake.file.stat().st_mtime_ns
            await_polls(writer, 5)
            assert lake.file.stat().st_mtime_ns == touched

        assert_writes_nothing(lake.catalog, touch)
        assert len(synced(writer)) == 1


def test_the_check_for_writes_notices_a_commit_and_a_new_writer(lake):
    def commit():
        lake.con.execute("INSERT INTO t VALUES (40)")
        catch_up(writer, lake.con)

    def take_over():
        with follow(lake):
            pass

    with follow(lake) as writer:
        for action in commit, take_over:
            with pytest.raises(AssertionError, match="the log grew"):
                assert_writes_nothing(lake.catalog, action)


def test_plain_commits_take_the_fast_path_and_maintenance_the_full_one(lake):
    taken = []
    with follow(lake) as writer:
        for sql, _ in CHANGES:
            before = len(synced(writer))
            lake.con.execute(sql).fetchall()
            lines = eventually(lambda before=before: synced(writer)[before:], f"a sync of {sql}")
            converge(writer, raw_tables.of_source(lake.con))
            taken.append((sql, lines[0]["path"]))
    assert taken == CHANGES
    # The fast path missed nothing, inlined rows included, and kept the totals right.
    assert "up to date" in program.run("import", lake.source, lake.catalog).stdout
    assert verify(lake.catalog)["findings"] == []


def test_lakeflights_longer_lists_of_changes_take_the_fast_path(lake):
    statements = [
        *["INSERT INTO t FROM range(40, 60)"] * 2,
        "CALL lake.merge_adjacent_files()",
        "DELETE FROM t WHERE n = 41",
        "UPDATE t SET n = -n WHERE n > 41",
        "CALL lake.rewrite_data_files(delete_threshold => 0.1)",
    ]
    flags = ("--writable", "--dialect", "duckdb")
    with follow(lake) as follower, program.serve(lake.source, *flags) as writer:
        for sql in statements:
            before = len(synced(follower))
            writer.query(sql)
            lines = eventually(lambda before=before: synced(follower)[before:], f"a sync of {sql}")
            assert lines[0]["path"] == "fast", sql
    assert "up to date" in program.run("import", lake.source, lake.catalog).stdout


def test_another_or_an_older_lake_is_refused_and_fences_nobody(lake, tmp_path):
    older = shutil.copy(lake.file, tmp_path / "older.sqlite")
    forked = shutil.copy(lake.file, tmp_path / "forked.sqlite")
    with duck.connect("sqlite_scanner") as con:
        con.execute(f"ATTACH {duck.quote(f'ducklake:sqlite:{forked}')} AS fork")
        con.execute("INSERT INTO fork.t VALUES (-1); INSERT INTO fork.t VALUES (-2)")
    with duck.sqlite_lake(tmp_path / "other") as con:
        con.execute("CREATE TABLE t (n BIGINT);" + "INSERT INTO t VALUES (1);" * 5)
    lake.con.execute("INSERT INTO t VALUES (40)")

    def offer_each():
        for source, reason in [
            (tmp_path / "other" / "lake.sqlite", "different lake"),
            (forked, "different lake"),
            (older, "is older than"),
        ]:
            assert reason in failure("import", source, lake.catalog)
            assert reason in failure("serve", lake.catalog, "--follow", source)

    with follow(lake) as writer:
        await_polls(writer, 3)
        assert_writes_nothing(lake.catalog, offer_each)
        lake.con.execute("INSERT INTO t VALUES (41)")
        catch_up(writer, lake.con)
        assert writer.rows(COUNT) == [(41,)]


@pytest.mark.parametrize("form", ["ducklake:sqlite:{}", "{}"])
def test_a_source_is_served_without_a_catalog(lake, form, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    before = listing(lake.directory)
    with program.serve(form.format(lake.file), *LIVE, cwd=empty) as server:
        assert server.rows(COUNT) == [(39,)]
        assert listing(lake.directory) == before
        lake.con.execute("DELETE FROM t WHERE n < 15")
        catch_up(server, lake.con)
        assert server.rows(COUNT) == [(24,)]
    assert list(empty.iterdir()) == []


def test_while_the_source_is_gone_the_last_state_is_served_and_the_lag_shows(lake):
    fresh = "--service", "lakeflight.Freshness"
    with follow(lake, "--max-lag", "1s") as writer:
        eventually(lambda: is_healthy(writer, *fresh), "a fresh server")
        away = lake.file.rename(lake.directory / "away")
        eventually(lambda: not is_healthy(writer, *fresh), "a stale server")
        eventually(lambda: lag(writer) > 2, "a growing lag")
        assert not is_healthy(writer, *fresh) and is_healthy(writer)
        assert writer.rows(COUNT) == [(39,)]
        assert writer.log().count("cannot sync") == 1
        assert not lake.file.exists()

        away.rename(lake.file)
        lake.con.execute("INSERT INTO t VALUES (40)")
        catch_up(writer, lake.con)
        eventually(lambda: lag(writer) < 1 and is_healthy(writer, *fresh), "a fresh server")
        assert metric(writer.metrics_url, "lakeflight_snapshot") == 4


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
def test_a_fenced_writer_stops_and_says_why(lake, busy):
    with follow(lake) as first, follow(lake) as second:
        if busy:
            lake.con.execute("INSERT INTO t VALUES (40)")
        assert first.process.wait(90) == 1
        last_words = first.log().splitlines()[-1]
        assert last_words.startswith("lakeflight: ") and "fenced" in last_words
        lake.con.execute("INSERT INTO t VALUES (41)")
        catch_up(second, lake.con)
        assert second.rows(COUNT) == [(40 + busy,)]


@pytest.fixture
def duckdb_file(tmp_path):
    """A lake in a DuckDB file, and the statement that attaches it to the connection."""
    file = tmp_path / "lake.ducklake"
    attach = f"ATTACH {duck.quote(f'ducklake:{file}')} AS lake; USE lake;"
    with duck.connect() as con:
        con.execute(f"{attach} CREATE TABLE t AS SELECT 1 AS n; USE memory; DETACH lake")
        yield file, con, attach


def test_a_missing_duckdb_program_is_named(duckdb_file, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    message = failure("import", duckdb_file[0], tmp_path / "catalog", env={"PATH": str(empty)})
    assert "duckdb program" in message and "PATH" in message
    assert not (tmp_path / "catalog").exists()


def test_duckdb_gets_only_options_that_1_4_knows_and_skips_the_users_own(duckdb_file, tmp_path):
    """The real program runs behind a script that refuses any other option, as 1.4 does."""
    known = "-readonly|-batch|-bail|-list|-noheader|-init|-cmd|-csv|-separator|-nullvalue|-safe"
    (script := tmp_path / "duckdb").write_text(f"""#!/bin/sh
        for word; do
            case $word in {known}) ;; -*) echo "unknown option: $word" >&2; exit 1 ;; esac
        done
        exec '{shutil.which("duckdb")}' "$@"
    """)
    script.chmod(0o755)
    (tmp_path / ".duckdbrc").write_text(".mode box\nSELECT 'from the start-up file';\n")
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    program.run("import", duckdb_file[0], tmp_path / "catalog", env=env)
    assert select(tmp_path / "catalog", COUNT) == [(1,)]


def test_a_locked_duckdb_file_is_named_and_followed_once_it_is_free(duckdb_file, tmp_path):
    (file, con, attach), catalog = duckdb_file, tmp_path / "catalog"
    con.execute(attach)
    assert "it is locked" in failure("import", file, catalog)
    assert not catalog.exists()

    con.execute("USE memory; DETACH lake")
    before = file.read_bytes()
    program.run("import", file, catalog)
    assert file.read_bytes() == before

    con.execute(f"{attach} INSERT INTO t VALUES (2)")
    with program.serve(catalog, "--follow", file, *LIVE) as writer:
        assert "it is locked" in writer.log()
        assert writer.rows(COUNT) == [(1,)]
        con.execute("USE memory; DETACH lake")
        eventually(lambda: writer.rows(COUNT) == [(2,)], "the commit made under the lock")


def test_a_replica_stops_when_another_catalog_takes_the_place_of_its_own(lake):
    with program.serve(lake.catalog, *LIVE) as replica:
        await_polls(replica, 1)
        shutil.rmtree(lake.catalog)
        lake.con.execute("INSERT INTO t FROM range(100)")
        program.run("import", lake.source, lake.catalog)
        assert replica.process.wait(60) == 1
        assert "replaced" in replica.log()


def test_commits_in_wal_mode_are_seen_through_a_link(lake, tmp_path):
    link = tmp_path / "link.sqlite"
    link.symlink_to(lake.file)
    count = "SELECT count(*) FROM ducklake_metadata"
    with closing(sqlite3.connect(lake.file, isolation_level=None)) as lite:
        lite.execute("PRAGMA journal_mode = WAL")
        with program.serve(link, "--poll", "5ms") as server:
            for number in range(10):
                lite.execute("INSERT INTO ducklake_metadata (key, value) VALUES (?, '')", [number])
                expected = lite.execute(count).fetchall()
                eventually(lambda rows=expected: server.rows(count) == rows, "the commit")
