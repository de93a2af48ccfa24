"""Races against DuckDB on PostgreSQL. One side does its work, the other commits, then the first.

Whatever commits, the lake must equal plain DuckDB's tables after those statements in some order.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event

import duckdb
import pytest

from harness.adbc import FAILURES, refusal_of, rows_of
from harness.observe import eventually

from . import relays
from .loading import new_name
from .targets import Target, execute

# A file with a delete file, two plain files, and inlined rows. `{s}` is the race's own schema.
START = [
    "CREATE SCHEMA {s}",
    "CREATE SCHEMA {s}_empty",
    "CREATE TABLE {s}.t (n INTEGER, v INTEGER)",
    "CREATE VIEW {s}.shown AS SELECT 1 AS n",
    *(f"INSERT INTO {{s}}.t SELECT range, 0 FROM range({n}, {n + 60})" for n in (0, 100, 200)),
]
# The commit that makes a table inlines no rows.
THEN = [
    "INSERT INTO {s}.t SELECT range, 0 FROM range(300, 305)",
    "DELETE FROM {s}.t WHERE n BETWEEN 40 AND 59",
]
NAMES = ["{s}.t", "{s}.u", "{s}.w", "{s}.shown", "{s}_empty.t"]
WORK = {
    "insert": "INSERT INTO {s}.t SELECT range, 0 FROM range(1000, 1020)",
    "insert_inlined": "INSERT INTO {s}.t VALUES (2000, 0)",
    "insert_null": "INSERT INTO {s}.t VALUES (2000, NULL)",
    "delete": "DELETE FROM {s}.t WHERE n BETWEEN 100 AND 119",
    "delete_inlined": "DELETE FROM {s}.t WHERE n = 105",
    "delete_again": "DELETE FROM {s}.t WHERE n < 15",
    "delete_others_again": "DELETE FROM {s}.t WHERE n BETWEEN 20 AND 35",
    "delete_inlined_again": "DELETE FROM {s}.t WHERE n = 5",
    "update": "UPDATE {s}.t SET v = v + 1 WHERE n BETWEEN 100 AND 119",
    "update_one": "UPDATE {s}.t SET v = v + 1 WHERE n = 105",
    "update_inlined": "UPDATE {s}.t SET v = v + 1 WHERE n = 300",
    "upsert": """MERGE INTO {s}.t USING (SELECT 3000 AS n) AS new ON t.n = new.n
        WHEN MATCHED THEN UPDATE SET v = t.v + 1 WHEN NOT MATCHED THEN INSERT VALUES (new.n, 1)""",
    "merge": "CALL ducklake_merge_adjacent_files('lake', 't', schema => '{s}')",
    "rewrite": "CALL ducklake_rewrite_data_files('lake', 't', schema => '{s}',"
    " delete_threshold => 0.1)",
    "flush": "CALL ducklake_flush_inlined_data('lake', schema_name => '{s}')",
    "alter": "ALTER TABLE {s}.t ALTER v TYPE BIGINT",
    "add_column": "ALTER TABLE {s}.t ADD COLUMN more INTEGER DEFAULT 7",
    "not_null": "ALTER TABLE {s}.t ALTER v SET NOT NULL",
    "comment_view": "COMMENT ON VIEW {s}.shown IS 'a view'",
    "rename": "ALTER TABLE {s}.t RENAME TO u",
    "rename_otherwise": "ALTER TABLE {s}.t RENAME TO w",
    "drop": "DROP TABLE {s}.t",
    "create": "CREATE TABLE {s}.u AS SELECT 1 AS n",
    "create_capital": 'CREATE TABLE {s}."U" AS SELECT 2 AS n',
    "create_inside": "CREATE TABLE {s}_empty.t AS SELECT 1 AS n",
    "macro_inside": "CREATE MACRO {s}_empty.m() AS 1",
    "drop_schema": "DROP SCHEMA {s}_empty",
}
PAIRS = """
    insert:insert_inlined insert:drop insert_inlined:alter insert:delete
    insert_inlined:delete_inlined update_inlined:flush
    insert:merge insert_inlined:flush insert_null:not_null upsert:upsert
    delete:drop delete:add_column delete:merge delete_again:rewrite update:update
    delete_again:delete_others_again delete_inlined:delete update_one:update_one
    delete_inlined:merge delete_inlined_again:rewrite update_inlined:update_inlined
    flush:flush flush:drop merge:merge merge:drop rewrite:rewrite
    alter:add_column alter:drop comment_view:comment_view drop:drop
    rename:rename_otherwise rename:drop create:create_capital create_inside:drop_schema
    macro_inside:drop_schema
"""
# Lakeflight's work, and DuckDB's.
RACES = sorted(
    {(a, b)[::turn] for a, b in (p.split(":") for p in PAIRS.split()) for turn in (1, -1)}
)
# No list of changes makes DuckDB lose these, as docs/writing.md says.
DUCKDBS_ALONE = {
    ("insert_null", "not_null"),
    ("drop", "rename"),
    ("rename", "rename_otherwise"),
    ("rename_otherwise", "rename"),
}
MAINTENANCE = {"merge", "rewrite", "flush"}
HEAD = "SELECT max(snapshot_id) FROM {}.ducklake_snapshot"
WAITING = (
    "FROM postgres_query('__ducklake_metadata_lake', 'SELECT 1 FROM pg_locks WHERE NOT granted')"
)


class Race:
    def __init__(self, lake, relay, con, watcher):
        self.lake, self.relay, self.con, self.watcher = lake, relay, con, watcher

    def start(self):
        self.schema = new_name()
        self.lake.execute("BEGIN", *map(self.text, START), "COMMIT", *map(self.text, THEN))

    def text(self, work):
        return WORK.get(work, work).format(s=self.schema)

    def ours(self, work):
        """False if it met a conflict."""
        try:
            execute(self.lake.sql, self.text(work))
        except FAILURES as error:
            if refusal_of(error).code != "Aborted":
                raise
            return False
        return True

    def theirs(self, work):
        try:
            self.con.execute(self.text(work)).fetchall()
        except duckdb.TransactionException:
            return False
        return True

    def contents(self, ask):
        found = {}
        for name in map(self.text, NAMES):
            with suppress(duckdb.CatalogException):
                if (rows := ask(f"FROM {name} ORDER BY ALL")) is not None:
                    found[name] = rows
        return found

    def after(self, order):
        """What plain tables hold after this work, or None if it cannot be done in this order."""
        with (
            duckdb.connect() as plain,
            suppress(
                duckdb.CatalogException, duckdb.ConstraintException, duckdb.DependencyException
            ),
        ):
            for work in (*START, *THEN, *order):
                if work not in MAINTENANCE:
                    plain.execute(self.text(work))
            return self.contents(lambda sql: plain.execute(sql).fetchall())

    def read(self, sql):
        answer = self.lake.sql.attempt(sql)
        if not isinstance(answer, str):
            return rows_of(answer)
        assert refusal_of(answer).code == "NotFound", answer

    def check(self, *committed):
        (head,) = self.con.execute(HEAD.format("__ducklake_metadata_lake")).fetchone()
        eventually(lambda: self.lake.head() >= head, "DuckDB's commit")
        found = self.contents(lambda sql: self.con.execute(sql).fetchall())
        assert found == self.contents(self.read)
        # DuckDB drops a table by its id, under whatever name it has by then.
        if committed == ("rename", "drop"):
            committed = ("drop",)
        assert found == self.after(committed) or found == self.after(committed[::-1]), committed


@pytest.fixture(scope="module")
def racers(cluster, tmp_path_factory):
    lake = Target("postgres", tmp_path_factory.mktemp("races"), cluster)
    with ExitStack() as stack:
        con, watcher = (stack.enter_context(lake.duckdb()) for _ in range(2))
        con.execute("SET ducklake_retry_wait_ms = 1")
        relay = stack.enter_context(relays.to_postgres(lake.address))
        stack.enter_context(lake.running)
        lake.address = relay.address
        lake.start("--poll", "50ms")
        yield Race(lake, relay, con, watcher)


@pytest.fixture
def race(racers):
    racers.start()
    yield racers
    racers.relay.heal()
    with suppress(duckdb.TransactionException):
        racers.con.execute("ROLLBACK")
    drops = [f"DROP SCHEMA IF EXISTS {racers.schema}{end} CASCADE" for end in ("", "_empty")]
    racers.lake.execute("ROLLBACK", "BEGIN", *drops, "COMMIT")


def must_commit(ours, theirs):
    """Appends conflict only with a change of their table's definition."""
    return ours.startswith("insert") and theirs not in ("drop", "alter", "not_null")


@pytest.mark.parametrize(("ours", "theirs"), RACES)
def test_duckdb_commits_while_lakeflight_is_at_work(race, ours, theirs):
    if ours in MAINTENANCE:
        # It cannot be held in a transaction, so DuckDB goes just before it takes the lock.
        rival = []
        race.relay.once(
            b"LOCK TABLE", lambda: rival.append(race.theirs(theirs)) or relays.Fate.PASS
        )
        answer = race.lake.sql.attempt(race.text(ours))
        assert rival == [True]
        assert not isinstance(answer, str) or theirs == "drop" and "NotFound" in answer, answer
        has_committed = True
    else:
        assert race.ours("BEGIN") and race.ours(ours) and race.theirs(theirs)
        has_committed = race.ours("COMMIT")
    assert has_committed or not must_commit(ours, theirs)
    race.check(theirs, *[ours] * has_committed)


@pytest.mark.parametrize(("ours", "theirs"), [own for own in RACES if own not in DUCKDBS_ALONE])
def test_lakeflight_commits_while_duckdb_is_at_work(race, ours, theirs):
    assert race.theirs("BEGIN") and race.theirs(theirs)
    with ThreadPoolExecutor(1) as pool:
        rival = pool.submit(race.ours, ours)
        if theirs == "flush":
            # It has locked the inlined rows, for which Lakeflight may have to wait.
            eventually(lambda: rival.done() or race.watcher.execute(WAITING).fetchall(), "a lock")
        else:
            rival.result()
        has_committed = race.theirs("COMMIT")
        assert rival.result()
    if ours in MAINTENANCE and theirs.startswith("insert"):
        assert has_committed, "maintenance has failed an append"
    race.check(ours, *[theirs] * has_committed)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("update", "update"), ("update_one", "merge"), ("upsert", "upsert"), ("insert", "alter")],
)
def test_a_statement_outside_a_transaction_is_planned_again(race, ours, theirs):
    rival = []
    race.relay.once(b"LOCK TABLE", lambda: rival.append(race.theirs(theirs)) or relays.Fate.PASS)
    assert race.ours(ours) and rival == [True]
    race.check(theirs, ours)


@pytest.mark.parametrize("theirs", ["delete_others_again", "rewrite"])
def test_a_rival_whose_snapshot_has_expired_is_still_seen(race, theirs):
    assert race.ours("BEGIN") and race.ours("delete_again") and race.theirs(theirs)
    (rival,) = race.con.execute(HEAD.format("__ducklake_metadata_lake")).fetchone()
    assert race.theirs("CREATE TABLE {s}.later (n INTEGER)")
    assert race.theirs(f"CALL ducklake_expire_snapshots('lake', versions => [{rival}])")
    assert not race.ours("COMMIT")
    race.check(theirs)


def test_maintenance_tells_its_progress_while_it_waits_for_the_lock(race):
    seen = []

    def look():
        query = "SELECT progress FROM ducklake.queries WHERE sql LIKE 'CALL%' AND progress >= 0"
        seen.extend(race.lake.server.rows(query))
        return relays.Fate.PASS

    assert race.ours("CREATE TABLE {s}.u (n INTEGER)") and race.ours("INSERT INTO {s}.u VALUES (1)")
    race.relay.once(b"LOCK TABLE", look, skip=1)
    assert race.ours("flush") and seen == [(0.5,)]


@pytest.mark.parametrize("kind", ["owned", "postgres"])
def test_an_upsert_and_a_flush_get_through_a_stream_of_inserts(new_lake, kind):
    lake, stop = new_lake(kind), Event()
    lake.execute("CREATE TABLE t (k INTEGER, n INTEGER)", "INSERT INTO t VALUES (0, 0)")

    def insert():
        with lake.server.session() as own:
            return sum(
                execute(own, "INSERT INTO t VALUES (-1, 1)") for _ in iter(stop.is_set, True)
            )

    with ThreadPoolExecutor() as pool:
        inserting = [pool.submit(insert) for _ in range(3)]
        try:
            upserted = lake.execute(
                "MERGE INTO t USING (FROM range(2) r(k)) s USING (k) WHEN MATCHED THEN UPDATE"
                " SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1)"
            )
            lake.execute("CALL lake.flush_inlined_data()")
        finally:
            stop.set()
    assert upserted == 2
    assert lake.value("SELECT sum(n) FROM t") == 2 + sum(own.result() for own in inserting)
