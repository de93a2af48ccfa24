"""Who may write a catalog, and how a lake passes between Lakeflight and a database."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest
from operations.commands import copy_fixture, entries, failure, listing, select, verify

from harness import duck, program, raw_tables, s3_mock
from harness.contents import Contents
from harness.observe import eventually

from .targets import Target, attach, execute, new_database

FILL = """
    CREATE TABLE t AS SELECT range AS n, 'v' || range AS v FROM range(40);
    INSERT INTO t VALUES (40, 'it''s inlined'), (41, NULL);
    DELETE FROM t WHERE n < 15;
    DELETE FROM t WHERE n IN (20, 41);
    ALTER TABLE t ADD COLUMN d DATE DEFAULT '2024-02-29';
    INSERT INTO t VALUES (42, 'é', '1969-12-31');
    COMMENT ON TABLE t IS 'filled';
    CREATE VIEW v AS SELECT count(*) AS n FROM t"""
WRITE = ("--writable", "--dialect", "duckdb")


@pytest.fixture(scope="module")
def owned(tmp_path_factory):
    """An owned lake that nobody serves. Tests leave it as it is."""
    lake = Target("owned", tmp_path_factory.mktemp("owned"))
    program.run("sql", lake.address, *WRITE, stdin=FILL)
    return lake


@pytest.fixture
def copy(tmp_path):
    """A catalog that is a copy of DuckDB's lake.sqlite beside it."""
    with duck.sqlite_lake(tmp_path) as con:
        con.execute(FILL)
    program.run("import", tmp_path / "lake.sqlite", tmp_path / "catalog")
    return tmp_path / "catalog"


def test_init_makes_the_lake_that_duckdb_makes(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    program.run("init", "catalog", "--data-path", "data", cwd=tmp_path)
    program.run("export", tmp_path / "catalog", f"sqlite:{tmp_path}/ours.sqlite")
    with attach(f"sqlite:{tmp_path}/ours.sqlite") as con, duck.sqlite_lake(tmp_path) as twin:
        ours, theirs = raw_tables.of_source(con), raw_tables.of_source(twin)
    for tables in ours, theirs:
        for name, drawn in ("ducklake_snapshot", 1), ("ducklake_schema", 1):
            tables[name] = [row[:drawn] + row[drawn + 1 :] for row in tables[name]]
        tables["ducklake_metadata"] = {
            r for r in tables["ducklake_metadata"] if r[0] != "created_by"
        }
    assert ours == theirs

    create = "CREATE TABLE t AS FROM range(20)"
    program.run("sql", tmp_path / "catalog", create, *WRITE, cwd=tmp_path / "elsewhere")
    assert len(list(tmp_path.glob("data/main/t/*.parquet"))) == 1
    assert verify(tmp_path / "catalog")["findings"] == []


def test_init_overwrites_nothing(owned, copy):
    for catalog in Path(owned.address), copy:
        before = listing(catalog)
        assert "already" in failure("init", catalog, "--data-path", copy.parent / "other")
        assert listing(catalog) == before


def test_promote_asks_first_and_cuts_the_copy_from_its_source(copy):
    source, before = copy.with_name("lake.sqlite"), listing(copy)
    assert "--yes" in failure("promote", copy) and listing(copy) == before
    rows, bytes_before = entries(copy), source.read_bytes()
    program.run("promote", copy, "--yes")
    assert "already" in program.run("promote", copy, "--yes").stdout
    assert entries(copy).items() >= rows.items()
    program.run(
        "sql", copy, *WRITE, stdin="INSERT INTO t (n) VALUES (50); DELETE FROM t WHERE n < 40"
    )
    assert select(copy, "SELECT n, rowid FROM t ORDER BY n") == [(40, 40), (42, 42), (50, 43)]
    assert source.read_bytes() == bytes_before and verify(copy)["findings"] == []

    before = listing(copy)
    assert "owns" in failure("import", source, copy)
    assert "owns" in failure("serve", copy, "--follow", source)
    assert "owns" in failure("serve", copy, "--follow", source, "--writable")
    assert listing(copy) == before


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_export_gives_duckdb_the_whole_lake(kind, owned, tmp_path, request):
    place = tmp_path / "lake.sqlite"
    if kind == "postgres":
        place = new_database(request.getfixturevalue("cluster"))
    source, before = f"{kind}:{place}", listing(Path(owned.address))
    program.run("export", owned.address, source)
    assert ("exists" if kind == "sqlite" else "already") in failure("export", owned.address, source)
    assert listing(Path(owned.address)) == before
    with attach(source) as con, program.serve(owned.address) as server, server.session() as sql:
        assert raw_tables.of_source(con) == raw_tables.of_server(server)
        for query in "FROM v", *(f"FROM t AT (VERSION => {at})" for at in range(1, 9)):
            sql.check(query, Contents.of(con, query))
        con.execute("INSERT INTO t (n) VALUES (43); DELETE FROM t WHERE n IN (21, 40)")
        assert con.execute("FROM v").fetchall() == [(25,)]


def test_an_export_that_is_refused_leaves_the_database_alone(owned, copy):
    source = copy.with_name("lake.sqlite")
    before = source.read_bytes()
    assert "exists" in failure("export", owned.address, f"sqlite:{source}")
    assert source.read_bytes() == before
    failure("export", owned.address, copy.with_name("lake.ducklake"))
    failure("export", copy.with_name("absent"), f"sqlite:{copy.with_name('new.sqlite')}")
    assert not copy.with_name("new.sqlite").exists()


def test_a_copy_that_does_not_follow_is_not_writable(copy):
    before = listing(copy)
    complaint = failure("serve", copy, "--writable")
    assert "--follow" in complaint and "promote" in complaint
    assert listing(copy) == before


def test_a_copy_that_follows_writes_to_its_source_and_stays_a_copy(copy):
    source = copy.with_name("lake.sqlite")
    with program.serve(copy, "--follow", source, *WRITE) as server:
        server.query("DELETE FROM t WHERE n < 40")
    with attach(f"sqlite:{source}") as con:
        assert con.execute("FROM v").fetchall() == select(copy, "FROM v") == [(2,)]
    program.run("import", source, copy)


def test_a_duckdb_file_is_not_writable(tmp_path):
    file = tmp_path / "lake.ducklake"
    with duck.connect() as con:
        con.execute(f"ATTACH 'ducklake:{file}' AS lake")
    for arguments in [file], [tmp_path / "catalog", "--follow", file]:
        complaint = failure("serve", *arguments, "--writable")
        assert "DuckDB file" in complaint and "promote" in complaint


@pytest.mark.parametrize(
    ("key", "value", "reason"), [("encrypted", "true", "encrypted"), ("version", "0.4", "0.4")]
)
def test_a_lake_that_only_duckdb_can_write(key, value, reason, tmp_path):
    duck.sqlite_lake(tmp_path).close()
    source, catalog = tmp_path / "lake.sqlite", tmp_path / "catalog"
    with closing(sqlite3.connect(source)) as con, con:
        con.execute("UPDATE ducklake_metadata SET value = ? WHERE key = ?", (value, key))
    program.run("import", source, catalog)
    for command in ["serve", source, "--writable"], ["promote", catalog, "--yes"]:
        complaint = failure(*command)
        assert reason in complaint and "DuckDB" in complaint


def test_rocklakes_catalog_is_not_writable(tmp_path):
    catalog, flags = copy_fixture("rocklake/basic", tmp_path)
    before = listing(catalog)
    for command in ["serve", catalog, "--writable", *flags], ["promote", catalog, "--yes"]:
        complaint = failure(*command)
        assert "RockLake" in complaint and "init" in complaint
    assert listing(catalog) == before


def test_a_replica_follows_the_writer_and_refuses_writes(new_lake):
    lake = new_lake("owned")
    with program.serve(lake.address, "--poll", "50ms") as replica, replica.session() as sql:
        lake.execute(*FILL.split(";"))
        eventually(lambda: not isinstance(sql.attempt("FROM v"), str), "the replica")
        assert raw_tables.of_server(replica) == raw_tables.of_server(lake.server)
        before = lake.head(), lake.files()
        for write in "INSERT INTO t FROM t", "DELETE FROM t", "DROP VIEW v", "CHECKPOINT":
            refusal = sql.refusal(write)
            assert refusal.code == "PermissionDenied" and "--writable" in refusal.message
        assert (lake.head(), lake.files()) == before


def test_a_restored_catalog_is_still_owned(owned, copy, tmp_path):
    program.run("backup", owned.address, tmp_path / "backup")
    restored = tmp_path / "restored"
    program.run("restore", tmp_path / "backup", restored)
    assert entries(restored) == entries(Path(owned.address))
    assert "owns" in failure("import", copy.with_name("lake.sqlite"), restored)
    program.run("sql", restored, "INSERT INTO t (n) VALUES (43)", *WRITE)
    assert select(restored, "FROM v") == [(27,)] and verify(restored)["findings"] == []


@pytest.mark.parametrize("start", ["catalog", "backup"])
def test_format_101_is_read_and_written(start, tmp_path):
    catalog, flags = copy_fixture("format-101", tmp_path)
    if start == "backup":
        shutil.rmtree(catalog)
        program.run("restore", catalog.with_suffix(".backup"), catalog)
    expected = json.loads((program.FIXTURES / "format-101" / "expected.json").read_text())
    before = listing(tmp_path)
    with program.serve(catalog, *flags) as server, server.session() as sql:
        for query, answer in expected.items():
            sql.check(query, Contents(answer["columns"], Counter(map(tuple, answer["rows"]))))
    assert verify(catalog, *flags)["findings"] == [] and listing(tmp_path) == before

    script = "INSERT INTO sales.items FROM sales.items; CHECKPOINT"
    [(count,)] = select(catalog, "SELECT count(id) FROM sales.items", *flags)
    program.run("sql", catalog, *flags, *WRITE, stdin=script)
    assert select(catalog, "SELECT count(id) FROM sales.items", *flags) == [(2 * count,)]
    assert verify(catalog, *flags)["findings"] == []


def test_a_writer_that_takes_the_catalog_back_keeps_what_the_other_committed():
    """The first is fenced, looks before the second has claimed its epoch, and so opens anew."""
    catalog, reopens, other_has_ended = "s3://lake/catalog", Event(), Event()

    def hold(signer, name, content):
        if signer == "other" and "/wal/" in name and content:
            reopens.wait(120)
        elif signer != "other" and "probe" in name:
            reopens.set()
            other_has_ended.wait(120)

    with s3_mock.serve() as store:
        env = store.environment()
        program.run("init", catalog, "--data-path", "s3://lake/data/", env=env)
        with program.serve(catalog, *WRITE, env=env) as first, first.session() as session:
            for sql in "CREATE TABLE t (n INT)", *(f"INSERT INTO t VALUES ({n})" for n in (1, 2)):
                execute(session, sql)
            store.before_put, other = hold, env | {"AWS_ACCESS_KEY_ID": "other"}
            program.run("sql", catalog, *WRITE, "INSERT INTO t VALUES (3)", env=other)
            other_has_ended.set()
            assert reopens.is_set()
            execute(session, "INSERT INTO t VALUES (4)")
            assert session.rows("FROM t ORDER BY n") == [(1,), (2,), (3,), (4,)]
        program.run("verify", catalog, env=env)


def test_a_writer_ends_with_no_failure_of_its_store(tmp_path):
    lake = Target("owned", tmp_path)
    for n in range(5):
        sql = f"CREATE TABLE t{n} (n INTEGER)"
        done = program.run("sql", lake.address, "--writable", sql, env={"RUST_LOG": "warn"})
        assert "background task failed" not in done.stderr
