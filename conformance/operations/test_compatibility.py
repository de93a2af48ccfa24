"""Catalogs and backups that an earlier Lakeflight wrote, and sources of each DuckLake version."""

import json
import shutil
from collections import Counter

import pytest

from harness import duck, program, raw_tables
from harness.contents import Contents

from .commands import copy_fixture, entries, failure, listing, select, served_tables, verify

SET_VERSION = "UPDATE ducklake_metadata SET value = '{}' WHERE key = 'version';"


def assert_expected_answers(name, catalog, *flags):
    expected = json.loads((program.FIXTURES / name / "expected.json").read_text())
    assert any(answer["rows"] for answer in expected.values())
    with program.serve(catalog, *flags) as server:
        for sql, answer in expected.items():
            contents = Contents(answer["columns"], Counter(map(tuple, answer["rows"])))
            assert contents.differences(server.query(sql)) == "", sql
    assert verify(catalog, *flags)["findings"] == []


def test_a_catalog_in_format_100_is_read_as_it_is(tmp_path):
    catalog, flags = copy_fixture("format-100", tmp_path)
    before = listing(tmp_path)
    assert_expected_answers("format-100", catalog, *flags)
    assert listing(tmp_path) == before


def test_a_backup_in_format_100_is_restored(tmp_path):
    catalog, flags = copy_fixture("format-100", tmp_path)
    program.run("restore", catalog.with_suffix(".backup"), tmp_path / "restored")
    assert_expected_answers("format-100", tmp_path / "restored", *flags)
    assert entries(tmp_path / "restored") == entries(catalog)


def test_a_lake_of_version_0_3_is_read_and_followed_through_its_migration(tmp_path):
    lake = shutil.copytree(program.FIXTURES / "ducklake-0.3", tmp_path / "lake")
    program.run("import", lake / "lake.sqlite", tmp_path / "catalog")
    assert_expected_answers("ducklake-0.3", tmp_path / "catalog")

    with duck.sqlite_lake(lake, "AUTOMATIC_MIGRATION true, OVERRIDE_DATA_PATH true") as con:
        con.execute("INSERT INTO t VALUES (9, 'migrated', 2)")
        wanted, contents = raw_tables.of_source(con), Contents.of(con, "FROM t")
    assert ("version", "1.0", None, None) in wanted["ducklake_metadata"]
    program.run("import", lake / "lake.sqlite", tmp_path / "catalog")
    with program.serve(tmp_path / "catalog") as server:
        assert raw_tables.of_server(server) == wanted
        assert contents.differences(server.query("SELECT * FROM t")) == ""


def as_version_1_1(lake):
    """Its new columns and table, and its names for the first columns of inlined rows."""
    listed = f"SELECT table_name FROM {raw_tables.METADATA}.ducklake_inlined_data_tables"
    return "".join(
        [
            "ALTER TABLE ducklake_data_file ADD COLUMN row_group_count BIGINT DEFAULT 1;",
            "ALTER TABLE ducklake_delete_file ADD COLUMN row_group_count BIGINT DEFAULT 1;",
            "CREATE TABLE ducklake_view_column_tag (view_id BIGINT, column_name VARCHAR);",
            *(
                f"ALTER TABLE {table} RENAME COLUMN {column} TO _ducklake_{column};"
                for (table,) in lake.con.execute(listed).fetchall()
                for column in ("row_id", "begin_snapshot", "end_snapshot")
            ),
        ]
    )


@pytest.mark.parametrize("version", ["0.4", "0.4-dev1", "1.1", "1.1-dev1"])
def test_the_versions_around_1_0(version, lake, tmp_path):
    """These are a 1.0 lake, edited by DuckLake's migrations. Version 0.4 has the same tables."""
    lake.con.execute("INSERT INTO t VALUES (40), (41); DELETE FROM t WHERE n = 41")
    wanted, source = raw_tables.of_source(lake.con), shutil.copy(lake.file, tmp_path)
    duck.edit(source, SET_VERSION.format(version) + (as_version_1_1(lake) if version > "1" else ""))
    wanted["ducklake_metadata"] -= Counter([("version", "1.0", None, None)])
    wanted["ducklake_metadata"] += Counter([("version", version, None, None)])

    program.run("import", source, tmp_path / "catalog")
    assert served_tables(tmp_path / "catalog") == wanted
    rows = select(tmp_path / "catalog", "SELECT n FROM t ORDER BY n")
    assert rows == [(n,) for n in range(41) if n != 20]


def test_any_other_version_is_refused_by_name(lake, tmp_path):
    before, source = listing(lake.catalog), shutil.copy(lake.file, tmp_path)
    for version in "0.2", "1.2", "1.10", "2.0-dev1":
        duck.edit(source, SET_VERSION.format(version))
        for catalog in lake.catalog, tmp_path / "new":
            assert f"DuckLake {version}," in failure("import", source, catalog)
    assert listing(lake.catalog) == before and not (tmp_path / "new").exists()
