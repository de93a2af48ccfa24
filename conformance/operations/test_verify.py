"""`verify`, `repair` and `upgrade`, on RockLake's catalogs and on a lake with damaged files."""

import json
from collections import Counter

import pytest

from harness import duck, onlookers, program, raw_tables
from harness.contents import Contents
from harness.observe import eventually

from .commands import LIVE, copy_fixture, entries, failure, kinds, listing, select, verify

FIELDS = {"severity", "kind", "table", "key", "offset", "message", "remedy"}


def contents_of(tables):
    return {
        name: Contents(dict(table["columns"]), Counter(map(tuple, table["rows"])))
        for name, table in tables.items()
    }


@pytest.mark.parametrize("name", ["basic", "duckdb155"])
def test_what_is_read_correctly_passes_with_warnings(name, tmp_path):
    catalog, flags = copy_fixture(f"rocklake/{name}", tmp_path)
    before, report = listing(tmp_path), verify(catalog, *flags)
    assert report["sound"]
    assert set(kinds(report, "warning")) == {"placeholder", "untrusted_statistics"}
    assert "is sound" in program.run("verify", catalog, *flags).stdout
    assert "files_not_checked" in kinds(verify(catalog), "warning")
    assert "needs no repair" in program.run("repair", catalog, "--yes").stdout
    assert listing(tmp_path) == before


def test_what_rocklake_damaged_fails(tmp_path):
    catalog, flags = copy_fixture("rocklake/basic-damaged", tmp_path)
    before, report = listing(tmp_path), verify(catalog, *flags)
    assert kinds(report, "error") == ["overlapping_versions", "table_without_columns"]
    assert "change_without_rows" in kinds(report, "warning")
    assert all(finding.keys() == FIELDS for finding in report["findings"])

    text = program.run("verify", catalog, *flags, check=False)
    assert text.returncode == 1 and "not sound" in text.stderr
    for finding in report["findings"][: report["errors"]]:
        assert f"({finding['table']}, key {finding['key']})" in text.stdout
        assert bytes.fromhex(finding["key"]) in entries(catalog)
    assert listing(tmp_path) == before


def test_only_a_confirmed_upgrade_writes_to_rocklakes_catalog(lake, tmp_path):
    catalog, _ = copy_fixture("rocklake/basic-damaged", tmp_path)
    before = listing(catalog)
    plan = program.run("repair", catalog).stdout
    assert "measurements" in plan and "--yes" in plan
    assert "lakeflight upgrade" in failure("repair", catalog, "--yes")
    assert "one-way" in failure("upgrade", catalog)
    assert "RockLake" in failure("import", lake.source, catalog)
    assert "RockLake" in failure("serve", catalog, "--follow", lake.source)
    assert listing(catalog) == before


def test_repair_gives_a_renamed_table_its_rows_back(tmp_path):
    catalog, flags = copy_fixture("rocklake/basic-damaged", tmp_path)
    intended = contents_of(json.loads((catalog.parent / "intended.json").read_text())["tables"])
    program.run("upgrade", catalog, "--yes")
    before = listing(catalog)
    program.run("repair", catalog)
    assert listing(catalog) == before

    program.run("repair", catalog, "--yes")
    with program.serve(catalog, *flags) as server:
        assert intended["main.measurements"].rows
        for table, sql in [
            ("main.measurements", "SELECT * FROM measurements"),
            ("main.measurements", "SELECT * FROM readings AT (VERSION => 30)"),
            ("sales.events", "SELECT * FROM sales.events"),
        ]:
            assert intended[table].differences(server.query(sql)) == "", sql
    # Nothing records which table's column RockLake ended in place of the renamed one.
    assert kinds(verify(catalog, *flags), "error") == ["overlapping_versions"]
    before = listing(catalog)
    assert "Nothing can be repaired" in program.run("repair", catalog, "--yes").stdout
    assert listing(catalog) == before


def test_a_reader_stays_right_during_an_upgrade(tmp_path):
    catalog, flags = copy_fixture("rocklake/basic", tmp_path)
    last = json.loads((catalog.parent / "stored.json").read_text())["snapshots"][-1]
    tables = {f"SELECT * FROM {t}": rows for t, rows in contents_of(last["tables"]).items()}
    # Without a cache, each answer comes from the store as the upgrade has left it so far.
    with (
        program.serve(catalog, *flags, *LIVE, "--cache-size", "0") as uncached,
        program.serve(catalog, *flags, *LIVE) as cached,
    ):
        raw = raw_tables.of_server(cached)
        joined = raw_tables.rows_of(cached.query(raw_tables.SERVED_JOIN))

        def look(ask):
            return [(sql, ask(sql)) for sql in (*tables, raw_tables.SERVED_JOIN)]

        with (
            onlookers.looking(uncached, look) as first,
            onlookers.looking(cached, look) as second,
        ):
            eventually(lambda: first and second, "the first answers")
            program.run("upgrade", catalog, "--yes")
            enough = len(first) + 2
            eventually(lambda: len(first) >= enough, "answers after the upgrade")
        assert raw_tables.of_server(cached) == raw_tables.of_server(uncached) == raw

    answers = [answer for round in first + second for answer in round]
    print(f"\n{len(answers)} answers around an upgrade")
    for sql, answer in answers:
        assert not isinstance(answer, str), (sql, answer)
        if sql in tables:
            assert tables[sql].differences(answer) == "", sql
        else:
            assert raw_tables.rows_of(answer) == joined
    assert "untrusted_statistics" in kinds(verify(catalog, *flags), "warning")
    before = listing(catalog)
    assert "already" in program.run("upgrade", catalog, "--yes").stdout
    assert listing(catalog) == before


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (lambda file: file.unlink(), "missing_file"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "wrong_file_size"),
        (lambda file: file.write_bytes(file.read_bytes() + b"!"), "wrong_file_size"),
    ],
    ids=["missing", "shorter", "longer"],
)
def test_each_damaged_file_is_named(damage, kind, lake):
    # Some of the data and delete files are now needed only by older snapshots.
    lake.con.execute("DELETE FROM t WHERE n < 15; DELETE FROM t WHERE n >= 20")
    program.run("import", lake.source, lake.catalog)
    assert verify(lake.catalog)["findings"] == []
    files = list((lake.directory / "data").rglob("*.parquet"))
    assert len(files) == 4
    for file in files:
        damage(file)
    report = verify(lake.catalog)
    assert kinds(report, "error") == [kind] * 4
    for file in files:
        assert any(file.name in finding["message"] for finding in report["findings"])


def test_moved_files_are_found_by_the_data_path(lake, tmp_path):
    moved = (lake.directory / "data").rename(tmp_path / "moved")
    assert kinds(verify(lake.catalog), "error") == ["missing_file"] * 2
    assert verify(lake.catalog, "--data-path", f"{moved}/")["findings"] == []


@pytest.mark.parametrize("command", [["verify"], ["repair", "--yes"], ["upgrade", "--yes"]])
def test_a_mistyped_catalog_is_not_created(command, tmp_path):
    assert "absent" in failure(*command, tmp_path / "absent")
    assert list(tmp_path.iterdir()) == []


def test_a_flipped_bit_in_the_store_is_reported(lake):
    table = max((lake.catalog / "compacted").iterdir(), key=lambda file: file.stat().st_size)
    content = bytearray(table.read_bytes())
    content[100] ^= 1
    table.write_bytes(content)
    assert kinds(verify(lake.catalog), "error") == ["damaged_store"]


def test_views_and_macros_of_a_lost_schema_are_reported(lake, tmp_path):
    lake.con.execute("CREATE SCHEMA s; CREATE VIEW s.v AS SELECT 1; CREATE MACRO s.m() AS 1")
    lake.con.execute("CREATE VIEW kept AS SELECT 1; CREATE MACRO kept() AS 1")
    duck.edit(lake.file, "DELETE FROM ducklake_schema WHERE schema_name = 's'")
    program.run("import", lake.source, tmp_path / "copy")
    findings = verify(tmp_path / "copy")["findings"]
    assert [(own["kind"], own["table"], own["message"].split()[0]) for own in findings] == [
        ("dangling_row", "ducklake_macro", "1"),
        ("dangling_row", "ducklake_view", "1"),
    ]
    for kind in ("view", "macro"):
        assert select(tmp_path / "copy", f"SELECT {kind}_name FROM ducklake.{kind}s") == [("kept",)]
