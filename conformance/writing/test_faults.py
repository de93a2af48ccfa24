"""Over a failing store, a cut connection and `kill -9`, each commit is there once and whole, or not
at all, and the client is never told otherwise.

WRITE_FAULTS is how many faults to cause in all. With `-s`, each test prints its counts.
"""

import math
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from threading import Event

import pytest

from harness import duck, program, s3_mock
from harness.observe import eventually
from harness.protocol import Client, refused
from harness.s3 import Access

from . import relays
from .ledger import TABLES, Ledger
from .loading import agreed, failing
from .relays import Fate
from .targets import KINDS, Target

FAULTS = int(os.environ.get("WRITE_FAULTS", "40"))
# What the writer sends, and what may become of it.
STORE_FAULTS = [
    (message, fate)
    for message in (rb"PUT \S*/wal/", rb"PUT \S*parquet", rb"GET ")
    for fate in (Fate.LOSE_REPLY, Fate.LOSE_REQUEST, Fate.REFUSE)
]
DATABASE_FAULTS = [
    (message, fate)
    for message in (rb"COMMIT", rb"INSERT INTO", rb"LOCK TABLE", rb"SELECT", rb"COMMIT")
    for fate in (Fate.LOSE_REPLY, Fate.LOSE_REQUEST)
]


def share(part):
    return math.ceil(FAULTS * part)


def wait(probe, check):
    deadline = time.monotonic() + 120
    while not probe():
        check()
        assert time.monotonic() < deadline, "the writers make no progress"
        time.sleep(0.002)


def wait_for_a_commit(ledger, check):
    """Of an entry that is begun from now on."""
    now = next(ledger.numbers)
    wait(lambda: ledger.newest_acknowledged > now, check)


def strike(ledger, url, relay, kinds, total):
    """Causes faults of each kind in turn. Some hit the recovery from the one before."""
    rng, struck = Random(total), Counter()
    with ledger.writing(url) as check:
        for turn in range(total):
            message, fate = kinds[turn % len(kinds)]
            wait(relay.once(message, lambda fate=fate: fate, rng.randrange(3)).is_set, check)
            struck[f"{fate.name} {message.decode()}"] += 1
            if rng.random() < 0.5:
                wait_for_a_commit(ledger, check)
        wait_for_a_commit(ledger, check)
    return struck


def report(what, struck, ledger, fates):
    print(f"\n{what}: {struck.total()} faults, {dict(struck)}")
    print(f"  entries: {dict(fates)}; errors: {dict(ledger.errors)}")


def check_in_both(ledger, lake):
    fates = ledger.check(lake.sql.rows)
    with lake.duckdb() as con:
        assert ledger.check(lambda sql: con.execute(sql).fetchall()) == fates
    assert lake.verify() == []
    return fates


@pytest.fixture
def relayed(cluster, tmp_path):
    """A lake on PostgreSQL, and the relay through which the server alone reaches it."""
    lake = Target("postgres", tmp_path, cluster)
    with relays.to_postgres(direct := lake.address) as relay, lake.running:
        lake.address = relay.address
        lake.start()
        lake.address = direct
        yield lake, relay


def test_an_owned_lake_over_a_failing_store(tmp_path):
    ledger, catalog = Ledger(), "s3://lake/catalog"
    with ExitStack() as stack:
        store = stack.enter_context(s3_mock.serve())
        relay, env = stack.enter_context(relays.to_store(store.endpoint)), store.environment()
        program.run("init", catalog, "--data-path", "s3://lake/data/", env=env)
        relayed = env | {"AWS_ENDPOINT": relay.address}
        flags = ["--writable", "--dialect", "duckdb"]
        with program.serve(catalog, *flags, env=relayed) as server, Client(server.url) as own:
            for sql in TABLES:
                own.update(sql)
            struck = strike(ledger, server.url, relay, STORE_FAULTS, share(0.3))
            fates = ledger.check(own.rows)
        # Only what is in the store counts.
        program.run("verify", catalog, env=env)
        program.run("export", catalog, source := f"sqlite:{tmp_path}/lake.sqlite", env=env)
        con = stack.enter_context(duck.connect("sqlite_scanner", "httpfs"))
        Access(store.endpoint, env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"]).grant(con)
        con.execute(f"ATTACH 'ducklake:{source}' AS lake; USE lake")
        assert ledger.check(lambda sql: con.execute(sql).fetchall()) == fates
    report("A failing store", struck, ledger, fates)


def test_postgresql_over_a_connection_that_is_cut(relayed):
    (lake, relay), ledger = relayed, Ledger()
    lake.execute(*TABLES)
    struck = strike(ledger, lake.server.url, relay, DATABASE_FAULTS, share(0.55))
    report("A cut connection", struck, ledger, check_in_both(ledger, lake))


@pytest.mark.parametrize("kind", KINDS)
def test_a_server_that_is_killed(new_lake, kind):
    lake, ledger, rng, kills = new_lake(kind), Ledger(server_dies=True), Random(kind), share(0.05)
    lake.execute(*TABLES)
    for _ in range(kills):
        with ledger.writing(lake.server.url) as check:
            wait_for_a_commit(ledger, check)
            time.sleep(rng.random() * 0.03)
            lake.server.process.kill()
        lake.stop()
        lake.start()
    report(f"kill -9, {kind}", Counter(kills=kills), ledger, check_in_both(ledger, lake))


def test_a_file_that_arrives_after_its_write_was_stopped_is_erased(tmp_path):
    catalog, (is_sent, is_stopped, has_arrived) = tmp_path / "catalog", (Event(), Event(), Event())

    def hold(signer, name, content):
        is_sent.set()
        is_stopped.wait(120)
        store.objects[name] = content
        has_arrived.set()

    with s3_mock.serve() as store, ThreadPoolExecutor() as pool:
        env = store.environment()
        program.run("init", catalog, "--data-path", "s3://lake/data/", env=env)
        with (
            program.serve(catalog, "--writable", env=env) as server,
            Client(server.url) as writer,
            Client(server.url) as admin,
        ):
            store.before_put, store.requests = hold, []
            writing = pool.submit(writer.update, "CREATE TABLE t AS FROM range(100)")
            assert is_sent.wait(120)
            query = admin.value("SELECT query_id FROM ducklake.queries WHERE sql LIKE 'CREATE%'")
            admin.run(f"KILL {query}")
            with refused("CANCELLED"):
                writing.result()
            eventually(lambda: any(own.method != "PUT" for own in store.requests), "a first delete")
            is_stopped.set()
            assert has_arrived.wait(120)
            eventually(lambda: not store.objects, "the file to be erased")


def test_a_start_rolls_back_the_half_commit_of_a_killed_writer(tmp_path):
    lake = Target("sqlite", tmp_path)
    half_commit = """if True:
        import os, sqlite3, sys
        con = sqlite3.connect(sys.argv[1])
        con.execute("PRAGMA cache_size = 1")
        con.execute("INSERT INTO ducklake_metadata VALUES ('half', zeroblob(1000000), NULL, NULL)")
        os._exit(0)"""
    subprocess.run([sys.executable, "-c", half_commit, tmp_path / "lake.sqlite"], check=True)
    assert (tmp_path / "lake.sqlite-journal").exists()
    with lake.running:
        lake.start()
        assert lake.sql.rows("FROM ducklake.ducklake_metadata WHERE key = 'half'") == []


def lose_commit(relay, fate, meanwhile):
    """Calls `meanwhile` before the server has the lock again, and can look for its snapshot."""

    def at_lock():
        meanwhile()
        return Fate.PASS

    def at_commit():
        relay.once(b"LOCK TABLE", at_lock)
        return fate

    def at_rows():
        relay.once(b"COMMIT", at_commit)
        return Fate.PASS

    relay.once(b"INSERT INTO", at_rows)


@pytest.mark.parametrize("fate", [Fate.LOSE_REPLY, Fate.LOSE_REQUEST])
def test_a_lost_commit_is_settled_though_duckdb_has_committed_since(relayed, fate):
    lake, relay = relayed
    lake.execute("CREATE TABLE t (n INTEGER)")
    with lake.duckdb() as con:
        lose_commit(relay, fate, lambda: con.execute("INSERT INTO t VALUES (-1)"))
        assert lake.execute("INSERT INTO t FROM range(20)") == 20
    assert agreed(lake, "FROM t ORDER BY n") == [(n,) for n in range(-1, 20)]


def test_a_commit_that_cannot_be_settled_is_unknown_and_keeps_its_files(relayed):
    lake, relay = relayed
    lake.execute("CREATE TABLE t (n INTEGER)")
    expire = f"CALL ducklake_expire_snapshots('lake', versions => [{lake.head() + 1}])"
    with lake.duckdb() as con:
        lose_commit(
            relay,
            Fate.LOSE_REPLY,
            lambda: con.execute(f"INSERT INTO t VALUES (-1); {expire}").fetchall(),
        )
        with failing("Unknown", naming="may or may not"):
            lake.execute("INSERT INTO t FROM range(20)")
        assert con.execute("SELECT count(n), sum(n) FROM t").fetchall() == [(21, 189)]
