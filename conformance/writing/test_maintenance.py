"""Maintenance changes where rows lie, and not what any snapshot holds, nor any row's id."""

import os
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.adbc import rows_of
from harness.contents import Contents

from .targets import KINDS, patiently
from .twins import attached, spread, twins

ROWS = "SELECT rowid AS row_id, * FROM t"


class Timeline:
    """Remembers `t` after each statement, as Lakeflight read it when the twin agreed."""

    def __init__(self, pair):
        self.pair, self.states = pair, {}

    def run(self, *statements):
        for sql in statements:
            self.pair.run(sql)
            self.pair.compare("FROM t")
            self.states[self.pair.lake.head()] = self.pair.lake.sql.query(ROWS)

    def call(self, function, arguments=""):
        """Runs it on the case's schema in both lakes. Gives our counts, and the twin's."""
        scope = "schema_name" if function == "flush_inlined_data" else "schema"
        table = "table_name => 't'" if function == "flush_inlined_data" else "'t'"
        sql = (
            f"CALL ducklake_{function}('lake', {table}, {scope} => '{self.pair.schema}'{arguments})"
        )
        ours, theirs = self.pair.lake.sql.query(sql), self.pair.twin.sql(sql)
        assert ours.column_names == theirs.columns
        return [sorted(row[2:] for row in own) for own in (rows_of(ours), theirs.fetchall())]

    def check(self):
        lake = self.pair.lake
        wanted = {f"{ROWS} AT (VERSION => {at})": rows for at, rows in self.states.items()}
        with self.pair.reader() as con:
            for sql, rows in [*wanted.items(), (ROWS, self.states[max(self.states)])]:
                read = patiently(lambda sql=sql: Contents.of(con, sql))
                assert read.differences(rows) == "", f"DuckDB: {sql}"
                lake.sql.check(sql, read)


@pytest.fixture
def timeline(kind, shared, tmp_path):
    with twins(shared(kind), tmp_path) as pair:
        made = Timeline(pair)
        made.run("CREATE TABLE t (n BIGINT, k BIGINT)")
        yield made
        made.check()


def on(kind):
    return pytest.mark.parametrize("kind", KINDS if os.environ.get("WRITE_EVERYWHERE") else [kind])


def insert(start, count=20):
    return f"INSERT INTO t (n, k) SELECT range, range % 2 FROM range({start}, {start + count})"


@pytest.mark.parametrize("kind", KINDS)
def test_merge(timeline):
    timeline.run(insert(0), insert(20), insert(40), "DELETE FROM t WHERE n BETWEEN 41 AND 55")
    assert timeline.call("merge_adjacent_files") == [[(2, 1)]] * 2
    timeline.run(insert(60))
    assert timeline.call("merge_adjacent_files")[0] == [(2, 1)]
    assert timeline.call("merge_adjacent_files")[0] == []
    assert len(timeline.pair.files()) == 2
    timeline.run("DELETE FROM t WHERE n % 3 = 0", "UPDATE t SET k = 5 WHERE n = 22")


@on("owned")
def test_merge_keeps_to_a_partition_and_to_one_set_of_columns(timeline):
    timeline.run("ALTER TABLE t SET PARTITIONED BY (k)", insert(0), insert(20))
    timeline.run("ALTER TABLE t ADD COLUMN late INTEGER DEFAULT 1")
    timeline.run("ALTER TABLE t ALTER late SET DEFAULT 2", insert(40), insert(60))
    assert timeline.call("merge_adjacent_files") == [[(2, 1)] * 4] * 2
    assert Counter(own.parent.name for own in timeline.pair.files()) == {"k=0": 2, "k=1": 2}


@on("postgres")
def test_merge_sorts_and_keeps_the_ids_of_updated_rows(timeline):
    timeline.run(insert(0), "UPDATE t SET n = n + 100", insert(20), insert(40))
    timeline.run("ALTER TABLE t SET SORTED BY (n DESC)")
    assert timeline.call("merge_adjacent_files")[0] == [(3, 1)]
    (file,) = timeline.pair.files()
    assert pq.read_table(file)["n"].to_pylist() == [*range(119, 99, -1), *range(59, 19, -1)]


@on("sqlite")
def test_merge_keeps_to_its_limits(timeline):
    timeline.run("ALTER TABLE t SET PARTITIONED BY (k)", insert(0), insert(20))
    assert timeline.call("merge_adjacent_files", ", max_file_size => 10") == [[], []]
    assert timeline.call("merge_adjacent_files", ", min_file_size => 100000") == [[], []]
    assert timeline.call("merge_adjacent_files", ", max_compacted_files => 1") == [[(2, 1)]] * 2
    timeline.pair.set_option("auto_compact", "false")
    assert timeline.call("merge_adjacent_files") == [[], []]


@pytest.mark.parametrize("kind", KINDS)
def test_rewrite(timeline):
    timeline.run(insert(0, 100), insert(100, 100), "DELETE FROM t WHERE n < 96 OR n > 180")
    timeline.run("DELETE FROM t WHERE n = 150")
    assert timeline.call("rewrite_data_files") == [[(1, 1)]] * 2
    assert timeline.call("rewrite_data_files", ", delete_threshold => 0.5") == [[], []]
    assert timeline.call("rewrite_data_files", ", delete_threshold => 0.1") == [[(1, 1)]] * 2
    assert timeline.pair.files("delete_file") == []
    timeline.pair.compare_all("SELECT min(n) AS low, max(n) AS high FROM t")
    timeline.run(insert(200), "DELETE FROM t WHERE n = 97")


@pytest.mark.parametrize("kind", KINDS)
def test_flush(timeline):
    timeline.run(insert(0, 3), insert(3, 40), insert(43, 3), "UPDATE t SET k = 9 WHERE n = 1")
    timeline.run("DELETE FROM t WHERE n BETWEEN 10 AND 25", "DELETE FROM t WHERE n IN (2, 5)")
    timeline.run("ALTER TABLE t ADD COLUMN late VARCHAR DEFAULT 'x'")
    timeline.run("ALTER TABLE t SET PARTITIONED BY (k)", insert(50, 4), "DELETE FROM t WHERE n = 6")
    assert timeline.call("flush_inlined_data") == [[(11,)]] * 2
    assert timeline.call("flush_inlined_data") == [[], []]
    timeline.check()
    timeline.run(insert(60, 2), "DELETE FROM t WHERE n IN (0, 7, 50)")
    assert timeline.call("flush_inlined_data")[0] == [(2,)]


@on("owned")
def test_add_files(timeline):
    pair = timeline.pair
    directory = pair.lake.data / f"{pair.schema}-outside"

    def file(name, **columns):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), directory / name)
        return f"'{directory / name}'"

    def add(files, arguments=""):
        place = f"'lake', 't', {files}, schema => '{pair.schema}'"
        return f"CALL ducklake_add_data_files({place}{arguments})"

    first = file("first.parquet", k=[1, None], n=pa.array([1, 2], pa.int32()))
    short, wide = file("short.parquet", n=[3]), file("wide.parquet", n=[4], k=[4], more=[4])
    file("k=7/a.parquet", n=[5])
    file("k=8/b.parquet", n=[6])
    timeline.run(insert(10, 2), add(first))
    pair.refuse(add(first), "AlreadyExists")
    pair.refuse(add(short), "InvalidArgument")
    pair.refuse(add(wide), "InvalidArgument")
    pair.refuse(add(file("text.parquet", n=["a"], k=[1])), "InvalidArgument")
    pair.refuse(add(f"'{directory}/absent.parquet'"), "NotFound")
    pq.write_table(pa.table({"n": [1], "k": [1]}), pair.lake.directory / "beyond.parquet")
    pair.refuse(add(f"'{pair.lake.directory}/beyond.parquet'"), "PermissionDenied")
    timeline.run(add(f"[{short}, {wide}]", ", allow_missing => true, ignore_extra_columns => true"))
    timeline.run(add(f"'{directory}/k=*/*.parquet'", ", hive_partitioning => true"))
    pair.compare_all("FROM t WHERE k = 7", "SELECT min(n) AS low, max(k) AS high FROM t")
    timeline.run("ALTER TABLE t RENAME k TO renamed", "DELETE FROM t WHERE n = 1")


def paths(lake, call):
    return {Path(own) for own in lake.sql.values(f"CALL ducklake_{call}")}


def assert_sound(lake, sql, rows):
    with attached("reader", f"ducklake:{lake.source()}") as con:
        assert patiently(lambda: con.execute(sql).fetchall()) == lake.sql.rows(sql) == rows
    assert lake.verify() == []


@pytest.mark.parametrize("kind", KINDS)
def test_expire_and_clean_up(kind, new_lake):
    lake = new_lake(kind)
    lake.execute("CREATE TABLE gone AS FROM range(20)", "INSERT INTO gone VALUES (1)")
    lake.execute("CREATE VIEW v AS FROM gone", "DROP VIEW v", "DROP TABLE gone")
    of_gone = lake.files()
    lake.execute("CREATE TABLE t AS SELECT range AS n FROM range(20)", "TRUNCATE t")
    of_truncated = lake.files() - of_gone
    lake.execute("INSERT INTO t FROM range(30)")
    snapshots = "SELECT snapshot_id FROM snapshots()"

    call = "CALL ducklake_expire_snapshots('lake', versions => [1, 2, 3, 4, 8]"
    listed = lake.sql.rows("FROM snapshots() WHERE snapshot_id BETWEEN 1 AND 4 ORDER BY 1")
    assert lake.sql.rows(f"{call}, dry_run => true)") == listed
    assert lake.sql.rows("CALL ducklake_expire_snapshots('lake')") == []
    assert lake.sql.values(snapshots) == [*range(9)]
    assert lake.sql.rows(f"{call})") == listed
    assert lake.sql.values(snapshots) == [0, 5, 6, 7, 8]
    assert lake.sql.refusal("FROM gone AT (VERSION => 2)").code == "OutOfRange"
    for table in "table", "column", "table_stats", "inlined_data_tables":
        assert lake.value(f"SELECT count(*) FROM ducklake.ducklake_{table}") == 1, table
    assert lake.value("SELECT count(*) FROM ducklake.ducklake_view") == 0

    before = lake.files()
    assert paths(lake, "cleanup_old_files('lake')") == set()
    assert paths(lake, "cleanup_old_files('lake', older_than => now() - INTERVAL 1 HOUR)") == set()
    assert paths(lake, "cleanup_old_files('lake', cleanup_all => true, dry_run => true)") == of_gone
    assert lake.files() == before
    assert paths(lake, "cleanup_old_files('lake', cleanup_all => true)") == of_gone
    assert lake.files() == before - of_gone
    assert_sound(lake, "SELECT sum(n) FROM t AT (VERSION => 6)", [(190,)])

    # DuckDB compares these times as text on SQLite, and would take the whole day.
    time = lake.value("SELECT snapshot_time::VARCHAR FROM snapshots() WHERE snapshot_id = 7")
    expire = "CALL ducklake_expire_snapshots('lake', older_than => {})"
    assert lake.sql.values(expire.format(f"'{time}'")) == [0, 5, 6]
    assert lake.sql.values(expire.format("now() + INTERVAL 1 DAY")) == [7]
    later = "older_than => now() + INTERVAL 1 DAY"
    assert paths(lake, f"cleanup_old_files('lake', {later})") == of_truncated
    assert_sound(lake, "SELECT sum(n) FROM t", [(435,)])
    assert lake.head() == 8


def test_orphans_are_only_the_old_parquet_files_that_nothing_names(new_lake):
    lake = new_lake("owned")
    lake.execute("CREATE TABLE t AS SELECT range AS n FROM range(40)", "INSERT INTO t FROM t")
    lake.execute("CALL ducklake_merge_adjacent_files('lake')", "DELETE FROM t WHERE n < 20")
    with lake.server.session() as pending:
        pending.query("BEGIN")
        pending.query("INSERT INTO t FROM range(100, 120)")
        old, young, notes = (
            lake.data / own for own in ("old.parquet", "main/new.parquet", "a.txt")
        )
        for file in old, young, notes:
            file.write_bytes(b"stray")
        for file in lake.files() - {young}:
            os.utime(file, (0, 0))
        before = lake.files()
        assert paths(lake, "delete_orphaned_files('lake', dry_run => true)") == {old}
        assert lake.files() == before
        assert paths(lake, "delete_orphaned_files('lake')") == {old}
        assert paths(lake, "delete_orphaned_files('lake', cleanup_all => true)") == {young}
        assert lake.files() == before - {old, young}
        pending.query("COMMIT")
    assert_sound(lake, "SELECT count(n) FROM t", [(60,)])


@pytest.mark.parametrize(("statement", "kind"), spread(["CHECKPOINT", "CHECKPOINT lake"], 1))
def test_checkpoint(statement, kind, new_lake):
    lake = new_lake(kind)
    lake.execute("CREATE TABLE t (n BIGINT, k BIGINT)", insert(0), insert(20, 2), insert(22))
    lake.execute(insert(100, 100), "DELETE FROM t WHERE n > 101")
    rows = lake.sql.rows(f"{ROWS} ORDER BY n")
    lake.execute(statement)
    assert lake.value("SELECT count(*) FROM ducklake_list_files('lake', 't')") == 2
    assert_sound(lake, "SELECT count(n) FROM t AT (VERSION => 3)", [(22,)])
    for option in "expire_older_than", "delete_older_than":
        lake.execute(f"CALL lake.set_option('{option}', '0 seconds')")
    lake.execute(statement, statement)
    assert len(lake.files()) == 1 and lake.value("SELECT count(*) FROM snapshots()") == 1
    assert_sound(lake, f"{ROWS} ORDER BY n", rows)


def test_a_wrong_call_changes_nothing(shared, tmp_path):
    with twins(shared("owned"), tmp_path) as pair:
        pair.run("CREATE TABLE t (n BIGINT, k BIGINT)", insert(0), insert(20))
        for call, code in {
            "unheard_of('lake')": "NotFound",
            "merge_adjacent_files('elsewhere')": "NotFound",
            "merge_adjacent_files('lake', 'absent')": "NotFound",
            "merge_adjacent_files()": "InvalidArgument",
            "merge_adjacent_files('lake', unheard_of => 1)": "InvalidArgument",
            "rewrite_data_files('lake', delete_threshold => 2)": "InvalidArgument",
            "expire_snapshots('lake', versions => [1], older_than => now())": "InvalidArgument",
            "cleanup_old_files('lake', cleanup_all => true, older_than=>now())": "InvalidArgument",
        }.items():
            pair.refuse(f"CALL ducklake_{call}", code)
        pair.lake.execute("BEGIN", insert(40))
        pair.refuse("CALL lake.merge_adjacent_files()", "FailedPrecondition")
        pair.lake.execute("ROLLBACK")
        assert pair.lake.sql.rows("CALL lake.merge_adjacent_files()") == [(pair.schema, "t", 2, 1)]


def test_a_long_flush_commits_as_it_goes(new_lake):
    lake = new_lake("owned")
    lake.execute(
        "CREATE TABLE t (n INTEGER)",
        "CALL lake.set_option('data_inlining_row_limit', 60000)",
        "INSERT INTO t FROM range(50100)",
        "DELETE FROM t WHERE n IN (7, 50000, 50001)",
    )
    before = lake.head()
    assert lake.sql.rows("CALL lake.flush_inlined_data()") == [("main", "t", 50100)]
    assert lake.head() == before + 2
    counts = "SELECT count(n), count(*) FILTER (n = rowid) FROM t AT (VERSION => {})"
    for snapshot, rows in (before - 1, 50100), (before, 50097), (before + 2, 50097):
        assert lake.sql.rows(counts.format(snapshot)) == [(rows, rows)]


def test_a_long_merge_commits_as_it_goes(new_lake):
    lake, digest = new_lake("owned"), "SELECT count(*), sum(n), sum(n * rowid) FROM t"
    lake.execute("CREATE TABLE t (n BIGINT, k BIGINT)", "ALTER TABLE t SET PARTITIONED BY (k)")
    lake.execute(*["INSERT INTO t SELECT range, range % 210 FROM range(420)"] * 10)
    before, head = lake.sql.rows(digest), lake.head()
    merged = lake.sql.rows("CALL lake.merge_adjacent_files('t')")
    assert Counter(merged) == {("main", "t", 10, 1): 210} and lake.head() == head + 2
    assert lake.sql.rows(digest) == before


def test_a_commit_message_ends_with_the_call_that_it_signs(new_lake):
    lake = new_lake("owned")
    lake.execute("CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (1)")
    lake.execute("CALL lake.set_commit_message('ada', 'tidy')", "CALL lake.flush_inlined_data()")
    lake.execute("INSERT INTO t VALUES (2)")
    messages = "SELECT commit_message FROM snapshots() WHERE snapshot_id > 1 ORDER BY snapshot_id"
    assert lake.sql.rows(messages) == [(None,), ("tidy",), (None,)]


@pytest.mark.parametrize("word", ["é", "a\\b"])
@pytest.mark.parametrize(("is_ours", "left"), [(True, [0]), (False, [0, 1])])
def test_only_duckdbs_flush_on_postgres_loses_a_delete_in_a_text_partition(
    new_lake, is_ours, left, word
):
    lake = new_lake("postgres")
    with lake.duckdb() as con:
        con.execute(f"""
            CREATE TABLE t (id INT, word VARCHAR); ALTER TABLE t SET PARTITIONED BY (word);
            INSERT INTO t VALUES (0, '{word}'), (1, '{word}'); DELETE FROM t WHERE id = 1""")
        (lake.execute if is_ours else con.execute)("CALL ducklake_flush_inlined_data('lake')")
        assert con.execute("SELECT list(id ORDER BY id) FROM t").fetchall() == [(left,)]
